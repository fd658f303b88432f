package cache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// Reader reads one log from the bucket, for any number of consumers at once.
// While nobody reads, it has no goroutine and no timer.
type Reader struct {
	cache  *Cache
	dir    string
	wake   func()
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	claims  map[request]*claim
	fault   error
	faultAt time.Time
}

// NewReader returns a Reader for the objects under dir. It calls wake, with no
// lock held, whenever a download that a Read missed has ended, well or badly, and
// now and then while one waits for its Allowance.
func (c *Cache) NewReader(dir string, wake func()) *Reader {
	ctx, cancel := context.WithCancelCause(c.crew.ctx)
	return &Reader{cache: c, dir: dir, wake: wake, ctx: ctx, cancel: cancel, claims: make(map[request]*claim)}
}

// Close gives up the Reader's claims and read-ahead. Its spans stay valid. It
// does not wait for a call to wake, so it may be called under wake's locks.
func (r *Reader) Close() {
	r.cancel(ErrClosed)
	r.cache.ahead.leave(r)
}

// closed asks the crew too: a cancellation reaches its downloads and its Readers
// one by one, so a download can fail of it while r.ctx still looks alive.
func (r *Reader) closed() bool {
	return r.ctx.Err() != nil || r.cache.crew.ctx.Err() != nil
}

// LastError returns the latest fault that a read or lookup met and when, or
// nil if a read has since got the block that it waited for.
func (r *Reader) LastError() (at time.Time, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.faultAt, r.fault
}

// note records how a wait for the store ended, unless the caller cut it short.
func (r *Reader) note(ctx context.Context, err error) {
	if ctx.Err() != nil || r.closed() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault, r.faultAt = err, time.Time{}
	if err != nil {
		r.faultAt = time.Now()
	}
}

// Found is the outcome of a Read.
type Found struct {
	record.Span
	// Aborts are those that overlap the span.
	Aborts segment.Aborts
}

// Read returns whole batches from the one that holds offset, or the next after
// a gap: as many as are in memory and fit in maxBytes or, with atLeastOne, the
// first whatever its size. The span is empty if none fits or none follows.
//
// Read never waits. It returns ErrPending while the first batch is on its way.
// Any other error is the store's latest fault, and a later Read tries again.
// What it has downloaded counts against own.
func (r *Reader) Read(m *manifest.Manifest, own *Allowance, offset int64, maxBytes int, atLeastOne bool) (Found, error) {
	if r.closed() {
		return Found{}, ErrClosed
	}
	req := request{offset, own}
	g := gathering{pool: r.cache.pool, next: offset, room: maxBytes, atLeastOne: atLeastOne}
	err := r.gather(&g, m)
	if err != nil {
		// The claim finds its block even if the way there has left the index.
		var b *block
		if b, err = r.redeem(req); b != nil && g.add(b) {
			_ = r.gather(&g, m) // What is missing now is the next Read's concern.
		}
	}
	missed := errors.Is(err, ErrPending)
	if err != nil && !missed {
		r.cache.ahead.setBack(r, offset)
		return Found{}, err
	}

	// Read-ahead goes first, so that a missed block can lead a larger GET.
	r.cache.ahead.follow(r, m, own, progress{from: offset, next: g.next, bytes: g.weight(), missed: missed})
	if missed {
		return Found{}, r.claim(m, req)
	}
	if g.bytes == 0 {
		return Found{}, nil
	}
	if !r.collect(req, g.next >= g.blocks[0].end) {
		r.cache.hits.Add(1)
	}
	return Found{g.span(), g.aborts(offset)}, nil
}

// gather adds the blocks that are ready. It returns ErrPending if that yields
// nothing because one is not.
func (r *Reader) gather(g *gathering, m *manifest.Manifest) error {
	for at, err := range opener(r.peek).places(m.Entries, g.next) {
		var b *block
		if err == nil {
			b = r.cache.pool.peek(at)
		}
		if b == nil && g.bytes == 0 {
			return ErrPending
		}
		if b == nil || !g.add(b) {
			break
		}
	}
	return nil
}

func (r *Reader) peek(e manifest.Entry) (*node, error) {
	return r.cache.index.peek(r.dir, e)
}

func (r *Reader) prefetch(e manifest.Entry) (*node, error) {
	return r.cache.index.prefetch(r.dir, e)
}

// gathering is a span in the making.
type gathering struct {
	pool       *pool
	next       int64 // the first offset that it lacks
	room       int
	atLeastOne bool

	blocks []*block // pinned
	data   chunks
	bytes  int
}

// add takes over the pin on b, takes b's batches from next on, and reports
// whether there may be room for more.
func (g *gathering) add(b *block) (more bool) {
	start, size := 0, 0
	more = true
	for position, header := range b.data.batches() {
		if header.NextOffset() <= g.next {
			continue
		}
		taken := g.bytes + size
		if taken+header.Size() > g.room && (taken > 0 || !g.atLeastOne) {
			more = false
			break
		}
		if size == 0 {
			start = position
		}
		size, g.next = size+header.Size(), header.NextOffset()
	}
	if size == 0 {
		g.pool.unpin(b)
		return more
	}
	g.blocks = append(g.blocks, b)
	g.data = b.data.appendRange(g.data, start, size)
	g.bytes += size
	return more
}

// weight is the bytes gathered, but counts a small block as the frame that it
// takes. Otherwise tiny segments would never earn a window that holds one.
func (g *gathering) weight() int64 {
	return int64(max(g.bytes, len(g.blocks)*frameBytes))
}

func (g *gathering) span() record.Span {
	pool, blocks := g.pool, g.blocks
	return record.MemorySpan(g.data, func() { pool.unpin(blocks...) })
}

// aborts returns those that overlap what was gathered from offset on, each once. Two
// leaders may have recorded one differently: with a later first offset, if one began at
// the log start, or with another marker, if the first was lost.
func (g *gathering) aborts(offset int64) (found segment.Aborts) {
	var crossing segment.Aborts // those that the last block has left open
	for _, b := range g.blocks {
		own := b.aborts.Overlapping(max(offset, b.Base), min(g.next, b.limit))
		for _, a := range own {
			same := func(c segment.Abort) bool {
				return c.ProducerID == a.ProducerID && (c.First == a.First || c.Marker == a.Marker)
			}
			if !slices.ContainsFunc(crossing, same) {
				found = append(found, a)
			}
		}
		crossing = own.From(b.limit)
	}
	return found
}
