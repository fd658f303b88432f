package cache

import (
	"slices"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// gathering is a span in the making.
type gathering struct {
	pool       *pool
	solid      bool
	from       int64 // where it begins, past any batches that are spent
	next       int64 // the first offset that it lacks
	room       int
	atLeastOne bool

	blocks []*block // pinned
	data   chunks
	bytes  int
	empty  bool  // its last batch is
	spent  int64 // as in Found
}

// spend notes that no batch is left to add below end.
func (g *gathering) spend(end int64) {
	if g.solid && g.bytes == 0 {
		g.spent = end
	}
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
		if g.solid && taken == 0 && b.spent(position, header, g.next) {
			g.from, g.next = header.NextOffset(), header.NextOffset()
			continue
		}
		empty := header.Count() == 0
		if g.solid && empty && g.empty || taken+header.Size() > g.room && (taken > 0 || !g.atLeastOne) {
			more = false
			break
		}
		if size == 0 {
			start = position
		}
		size, g.next, g.empty = size+header.Size(), header.NextOffset(), empty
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

// aborts returns those that overlap what was gathered, each once. Two
// leaders may have recorded one differently: with a later first offset, if one began at
// the log start, or with another marker, if the first was lost.
func (g *gathering) aborts() (found segment.Aborts) {
	var crossing segment.Aborts // those that the last block has left open
	for _, b := range g.blocks {
		own := b.aborts.Overlapping(max(g.from, b.Base), min(g.next, b.limit))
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
