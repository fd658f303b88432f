package cache

import (
	"strings"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

// patience is how long a cursor may stand still with more than its share while
// others go short. One that moves gives the excess back by reading it.
const patience = 250 * time.Millisecond

func (a *readAhead) contest(c *cursor) contest {
	return contest{budget: a.budget, others: a.held - c.held, readers: len(a.sequential)}
}

// extend fills c's window, as far as that takes no wait.
func (a *readAhead) extend(c *cursor, m *manifest.Manifest, own *Allowance) {
	if len(c.blocks) > 0 && (a.pool.lost(c.blocks[0]) || c.replaced(m)) {
		// The reader has come to a hole, or to an object that has been replaced, which
		// it would cross at one block a round trip. So the window is laid anew, and the
		// old one given up afterwards, so that the downloads in both go on.
		defer a.pool.unwant(c.blocks)
		a.held -= c.held
		c.blocks, c.held, c.frontier = nil, 0, c.next
	}
	w := a.contest(c).window(c.reach)
	if w.bytes-c.held > a.budget-a.held {
		a.trim()
	}
	for {
		places := c.nextGet(m, w, min(w.bytes-c.held, a.budget-a.held))
		blocks := a.pool.want(places, own, &c.gets, w.gets)
		if len(blocks) == 0 {
			break
		}
		for _, b := range blocks {
			c.blocks, c.frontier = append(c.blocks, b), b.limit
			c.held += b.footprint()
			a.held += b.footprint()
		}
	}
	c.scout(m, w)
}

// replaced reports whether m is known to have another object where c's window begins.
func (c *cursor) replaced(m *manifest.Manifest) bool {
	first := c.blocks[0]
	for e, err := range opener(c.reader.peek).segments(m.Entries, first.limit-1) {
		return err == nil && !strings.HasSuffix(first.key, e.Log())
	}
	return false
}

// nextGet returns the places at the frontier that are due for download, if any.
func (c *cursor) nextGet(m *manifest.Manifest, w window, room int64) []place {
	open := opener(c.reader.peek)
	for e, err := range open.segments(m.Entries, c.frontier) {
		if err != nil {
			break
		}
		n, err := open(e)
		if err != nil {
			break
		}
		first := n.meta.Find(c.frontier)
		places := make([]place, w.cut(n.meta.Blocks[first:], room, len(c.blocks) == 0))
		for i := range places {
			places[i] = n.place(first + i)
		}
		return places
	}
	return nil
}

// scout fetches the pages and .meta objects for another window past the
// frontier, so that read-ahead does not pause where a segment ends.
func (c *cursor) scout(m *manifest.Manifest, w window) {
	open := opener(c.reader.prefetch)
	bytes, segments := w.bytes, 2*w.gets
	for e, err := range open.segments(m.Entries, c.frontier) {
		if err != nil || bytes <= 0 || segments == 0 {
			return
		}
		_, _ = open(e) // Pending or not, the next one can be asked for.
		if e.Base >= c.frontier {
			bytes, segments = bytes-footprint(e.Bytes), segments-1
		}
	}
}

// trim takes from the far end of each window that stands still above an equal
// share. The blocks stay in memory until that is needed.
func (a *readAhead) trim() {
	now := time.Now()
	if now.Sub(a.trimmed) < patience/4 {
		return
	}
	a.trimmed = now
	share := a.budget / int64(len(a.sequential))
	for c := range a.sequential {
		for c.held > share && now.Sub(c.moved) >= patience {
			last := len(c.blocks) - 1
			c.frontier = max(c.next, c.blocks[last].Base)
			a.release(c, last, last+1)
		}
	}
}
