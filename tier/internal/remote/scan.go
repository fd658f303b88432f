package remote

import (
	"context"
	"fmt"
	"iter"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// Scan is a part of a partition's batches, to be read once through with no cache.
type Scan struct {
	Dir     string
	Entries manifest.Entries
	// From and To, which is exclusive, leave out the batches that have no offset between them.
	From, To int64
	// Since leaves out the pages, segments and blocks whose timestamps are all below it.
	Since int64
}

// wants reports whether s may have anything in offsets whose largest timestamp is newest.
func (s Scan) wants(base, end, newest int64) bool {
	return max(base, s.From) < min(end, s.To) && newest >= s.Since
}

// window is the blocks that one GET brings.
type window struct {
	*Stored
	blocks []segment.Block
	end    int64 // exclusive; the offset at which the next block begins
	data   []byte
}

// Scan calls visit with each batch, verified, and with the aborts that overlap its segment.
// It downloads ahead of visit, across the ends of segments, in maxAhead windows at most.
func (b *Bucket) Scan(ctx context.Context, s Scan, visit func(record.Batch, segment.Aborts) error) error {
	segments := ahead(ctx, s.segments(b.Pages(ctx, s.Dir)), func(ctx context.Context, e manifest.Entry) (*Stored, error) {
		stored, err := OpenStored(ctx, b.cfg.Store, s.Dir, e)
		return stored, unreadable(e.Base, e.End, err)
	})
	windows := ahead(ctx, s.windows(segments), func(ctx context.Context, w window) (window, error) {
		first, last := w.blocks[0], w.blocks[len(w.blocks)-1]
		w.data = make([]byte, last.Position+int64(last.Length)-first.Position)
		return w, unreadable(first.Base, w.end, w.download(ctx, nil, first.Position, w.data))
	})
	var next int64
	for w, err := range windows {
		if err == nil {
			err = s.visit(w, &next, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unreadable says which offsets err keeps from a reader, if it is not nil.
func unreadable(from, to int64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("offsets %d to %d: %w", from, to-1, err)
}

func (s Scan) segments(read manifest.PageReader) iter.Seq2[manifest.Entry, error] {
	return func(yield func(manifest.Entry, error) bool) { s.descend(s.Entries, read, yield) }
}

func (s Scan) descend(entries manifest.Entries, read manifest.PageReader, yield func(manifest.Entry, error) bool) bool {
	for _, e := range entries {
		switch {
		case !s.wants(e.Base, e.End, e.Newest):
		case e.IsPage():
			listed, err := read(e)
			if err != nil {
				yield(e, unreadable(e.Base, e.End, err))
			}
			if err != nil || !s.descend(listed, read, yield) {
				return false
			}
		case !yield(e, nil):
			return false
		}
	}
	return true
}

// windows joins neighbouring blocks. The first has only one, which is all that a seek needs.
func (s Scan) windows(segments iter.Seq2[*Stored, error]) iter.Seq2[window, error] {
	return func(yield func(window, error) bool) {
		var most int64
		for stored, err := range segments {
			if err != nil {
				yield(window{}, err)
				return
			}
			blocks := stored.Meta.Blocks
			wanted := func(i int) bool { return s.wants(blocks[i].Base, stored.blockEnd(i), blocks[i].Newest) }
			for i := 0; i < len(blocks); {
				if !wanted(i) {
					i++
					continue
				}
				n := 1
				for i+n < len(blocks) && wanted(i+n) && blocks[i+n].Position+int64(blocks[i+n].Length)-blocks[i].Position <= most {
					n++
				}
				if most = windowBytes; !yield(window{Stored: stored, blocks: blocks[i : i+n], end: stored.blockEnd(i + n - 1)}, nil) {
					return
				}
				i += n
			}
		}
	}
}

// blockEnd returns the offset at which block i ends, exclusive.
func (s *Stored) blockEnd(i int) int64 {
	if i+1 < len(s.Meta.Blocks) {
		return s.Meta.Blocks[i+1].Base
	}
	return s.Meta.End
}

// visit passes on the batches of a window, which must not begin below *next.
func (s Scan) visit(w window, next *int64, visit func(record.Batch, segment.Aborts) error) error {
	for _, b := range w.blocks {
		var stopped error
		err := w.split(b, w.data[b.Position-w.blocks[0].Position:][:b.Length], next, func(batch record.Batch) error {
			if s.wants(batch.BaseOffset(), batch.NextOffset(), s.Since) {
				stopped = visit(batch, w.Meta.Aborts)
			}
			return stopped
		})
		if stopped != nil {
			return stopped
		}
		if err != nil {
			return unreadable(b.Base, w.blockEnd(w.Meta.Find(b.Base)), err)
		}
	}
	return nil
}
