package cache

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

const (
	// cursorLife is how long a cursor outlasts its latest read.
	cursorLife = 15 * time.Second
	// maxCursors bounds the cursors on one log. The stalest makes way.
	maxCursors = 512
)

// cursor follows one consumer through a log. Reads do not say who makes
// them, so a consumer is known only by going on where a read ended.
type cursor struct {
	reader *Reader
	// from and next bound its latest read. Any read that starts in [from, next]
	// is taken for its own, since fetches get repeated.
	from, next int64
	moved      time.Time
	waited     bool // since it last moved
	expiry     *time.Timer

	reach    int64    // the read-ahead that it has earned, in bytes
	blocks   []*block // what it wants, in order; some may have failed or been evicted
	held     int64    // their footprint
	frontier int64    // the offset at which read-ahead goes on
	gets     atomic.Int32
}

// readAhead tracks the cursors of all logs, and divides a budget between them.
type readAhead struct {
	pool   *pool
	budget int64

	mu         sync.Mutex // also guards each cursor but for gets
	closed     bool
	cursors    map[*Reader][]*cursor
	sequential map[*cursor]struct{} // those that have gone on at least once
	held       int64
	trimmed    time.Time
}

func newReadAhead(p *pool, budget int64) *readAhead {
	return &readAhead{
		pool: p, budget: budget,
		cursors:    make(map[*Reader][]*cursor),
		sequential: make(map[*cursor]struct{}),
	}
}

// progress is the outcome of one Read.
type progress struct {
	from, next int64 // equal if it returned nothing
	bytes      int64
	missed     bool
}

// follow notes a Read, and reads ahead at its expense if it continues another.
func (a *readAhead) follow(r *Reader, m *manifest.Manifest, own *Allowance, p progress) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || r.closed() {
		return
	}
	c, twins := a.match(r, p.from)
	switch {
	case c == nil && p.next == p.from:
		return
	case c == nil:
		c = a.add(r, p.from)
	case p.from > c.from:
		a.sequential[c] = struct{}{}
	}
	c.expiry.Reset(cursorLife)
	c.waited = c.waited || p.missed
	if p.next > c.next {
		a.advance(c, p)
	}
	if _, ok := a.sequential[c]; ok {
		a.extend(c, m, own)
	}
	// Only now, so that downloads which c has taken over are not abandoned.
	for _, twin := range twins {
		a.drop(twin)
	}
	if c.next >= m.End {
		a.drop(c) // It has left for the hot tier.
	}
}

// match returns the cursor that a read at offset belongs to, and any others
// that have come to the same place.
func (a *readAhead) match(r *Reader, offset int64) (best *cursor, twins []*cursor) {
	for _, c := range a.cursors[r] {
		switch {
		case offset < c.from || offset > c.next:
		case best == nil:
			best = c
		case c.reach > best.reach:
			best, twins = c, append(twins, best)
		default:
			twins = append(twins, c)
		}
	}
	return best, twins
}

func (a *readAhead) add(r *Reader, offset int64) *cursor {
	if all := a.cursors[r]; len(all) >= maxCursors {
		a.drop(slices.MinFunc(all, func(x, y *cursor) int { return x.moved.Compare(y.moved) }))
	}
	c := &cursor{reader: r, from: offset, next: offset}
	c.expiry = time.AfterFunc(cursorLife, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.drop(c)
	})
	a.cursors[r] = append(a.cursors[r], c)
	return c
}

// advance moves c to the end of a read, and lets go of the blocks that it has passed.
func (a *readAhead) advance(c *cursor, p progress) {
	c.reach = grow(c.reach, p.bytes, c.waited)
	c.from, c.next, c.frontier = p.from, p.next, max(c.frontier, p.next)
	c.moved, c.waited = time.Now(), false

	passed, _ := slices.BinarySearchFunc(c.blocks, c.next+1, func(b *block, offset int64) int {
		return cmp.Compare(b.limit, offset)
	})
	a.release(c, 0, passed)
}

// release takes c.blocks[from:to] out of c's window.
func (a *readAhead) release(c *cursor, from, to int) {
	for _, b := range c.blocks[from:to] {
		c.held -= b.footprint()
		a.held -= b.footprint()
	}
	a.pool.unwant(c.blocks[from:to])
	c.blocks = slices.Delete(c.blocks, from, to)
}

// drop forgets c. It may have been dropped before.
func (a *readAhead) drop(c *cursor) {
	c.expiry.Stop()
	a.release(c, 0, len(c.blocks))
	delete(a.sequential, c)
	rest := slices.DeleteFunc(a.cursors[c.reader], func(other *cursor) bool { return other == c })
	if len(rest) == 0 {
		delete(a.cursors, c.reader)
	} else {
		a.cursors[c.reader] = rest
	}
}

// setBack makes the reader at offset earn its reach again after a fault, so
// that a store which throttles gets fewer requests.
func (a *readAhead) setBack(r *Reader, offset int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c, _ := a.match(r, offset); c != nil {
		c.reach = 0
	}
}

// leave drops the cursors of a Reader that has been closed.
func (a *readAhead) leave(r *Reader) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.cursors[r]) > 0 {
		a.drop(a.cursors[r][0])
	}
}

func (a *readAhead) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	for r := range a.cursors {
		for len(a.cursors[r]) > 0 {
			a.drop(a.cursors[r][0])
		}
	}
}
