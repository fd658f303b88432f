package cache

import (
	"iter"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
)

// opener returns the node that an entry leads to. Whether it waits for the
// store is the only difference between a Read's walk and a claim's.
type opener func(manifest.Entry) (*node, error)

// segments yields the segments that end above offset. An error ends the sequence.
func (open opener) segments(entries manifest.Entries, offset int64) iter.Seq2[manifest.Entry, error] {
	return entries.Segments(offset, func(e manifest.Entry) (manifest.Entries, error) {
		page, err := open(e)
		if err != nil {
			return nil, err
		}
		return page.entries, nil
	})
}

// places yields the blocks from the one that covers offset on: if solid, without the
// segments that have room for no record. An error ends the sequence.
func (open opener) places(entries manifest.Entries, offset int64, solid bool) iter.Seq2[place, error] {
	return func(yield func(place, error) bool) {
		for e, err := range open.segments(entries, offset) {
			if solid && err == nil && e.Bytes == record.HeaderSize {
				continue
			}
			var n *node
			if err == nil {
				n, err = open(e)
			}
			if err != nil {
				yield(place{}, err)
				return
			}
			for i := n.meta.Find(offset); i < len(n.meta.Blocks); i++ {
				if !yield(n.place(i), nil) {
					return
				}
			}
		}
	}
}
