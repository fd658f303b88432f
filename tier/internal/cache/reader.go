package cache

import (
	"context"
	"errors"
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
// now and then until it has.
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
	// Spent is set by a ReadSolid that found no record at all: there is none below it.
	Spent int64
}

// Read returns whole batches from the one that holds offset, or the next after
// a gap: as many as are in memory and fit in maxBytes or, with atLeastOne, the
// first whatever its size. The span is empty if none fits or none follows.
//
// Read never waits. It returns ErrPending while the first batch is on its way.
// Any other error is the store's latest fault, and a later Read tries again.
// What it has downloaded counts against own.
func (r *Reader) Read(m *manifest.Manifest, own *Allowance, offset int64, maxBytes int, atLeastOne bool) (Found, error) {
	return r.read(m, request{offset: offset, own: own}, maxBytes, atLeastOne)
}

// ReadSolid is Read for a consumer. As on disk, it begins at the first batch that has
// a record from offset on, and never returns two empty ones in a row.
func (r *Reader) ReadSolid(m *manifest.Manifest, own *Allowance, offset int64, maxBytes int, atLeastOne bool) (Found, error) {
	return r.read(m, request{offset: offset, own: own, solid: true}, maxBytes, atLeastOne)
}

func (r *Reader) read(m *manifest.Manifest, req request, maxBytes int, atLeastOne bool) (Found, error) {
	if r.closed() {
		return Found{}, ErrClosed
	}
	if i := m.Entries.Find(req.offset); i < len(m.Entries) {
		req.via = m.Entries[i].Name
	}
	g := gathering{pool: r.cache.pool, solid: req.solid, from: req.offset, next: req.offset, room: maxBytes, atLeastOne: atLeastOne}
	err := r.gather(&g, m)
	if err != nil {
		// The claim finds its block even if the way there has left the index.
		var got outcome
		switch got, err = r.redeem(req); {
		case err != nil:
		case got.block == nil:
			g.spend(got.manifest.End)
		case g.add(got.block):
			// A span comes from one manifest. What is missing now is the next Read's concern.
			_ = r.gather(&g, got.manifest)
		}
	}
	missed := errors.Is(err, ErrPending)
	if err != nil && !missed {
		r.cache.ahead.setBack(r, req.offset)
		return Found{}, err
	}

	// Read-ahead goes first, so that a missed block can lead a larger GET.
	r.cache.ahead.follow(r, m, req.own, progress{from: req.offset, next: g.next, bytes: g.weight(), missed: missed})
	if missed {
		return Found{}, r.claim(m, req)
	}
	if g.bytes == 0 {
		return Found{Spent: g.spent}, nil
	}
	if !r.collect(req, g.next >= g.blocks[0].end) {
		r.cache.hits.Add(1)
	}
	return Found{Span: g.span(), Aborts: g.aborts()}, nil
}

// gather adds the blocks that are ready. It returns ErrPending if that yields
// nothing because one is not.
func (r *Reader) gather(g *gathering, m *manifest.Manifest) error {
	for at, err := range opener(r.peek).places(m.Entries, g.next, g.solid) {
		var b *block
		if err == nil {
			b = r.cache.pool.peek(at)
		}
		if b == nil && g.bytes == 0 {
			return ErrPending
		}
		if b == nil || !g.add(b) {
			return nil
		}
	}
	g.spend(m.End)
	return nil
}

func (r *Reader) peek(e manifest.Entry) (*node, error) {
	return r.cache.index.peek(r.dir, e)
}

func (r *Reader) prefetch(e manifest.Entry) (*node, error) {
	return r.cache.index.prefetch(r.dir, e)
}
