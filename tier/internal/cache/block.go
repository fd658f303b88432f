package cache

import (
	"container/list"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// place says where in the bucket a block lies.
type place struct {
	segment.Block
	key   string
	limit int64 // exclusive; the offset at which the next block takes over
	// aborts are the segment's. They go with the block, which may outlast its node.
	aborts segment.Aborts
}

func (p place) address() address { return address{p.key, p.Position} }
func (p place) footprint() int64 { return footprint(int64(p.Length)) }

// block is a block that is in memory or on its way there.
type block struct {
	place

	// These are fixed once done is closed. Data is valid only under a pin.
	done chan struct{}
	err  error
	data chunks
	end  int64 // exclusive; below limit if compaction has left a gap

	// The pool's lock guards the rest.
	download *download // nil once done
	extents  []extent  // nil if data is too large for the arena
	pins     int       // spans, claims and lookups: these forbid eviction
	wants    int       // cursors that have yet to pass it: these only defer it
	read     bool      // it has been pinned at some time
	shelf    *list.List
	slot     *list.Element // its place on shelf; nil unless it can be evicted
}

// verify checks the downloaded bytes, so that nothing else has to, and sets end.
func (b *block) verify() error {
	var sum uint32
	for _, chunk := range b.data {
		sum = crc32.Update(sum, segment.Castagnoli, chunk)
	}
	if sum != b.Checksum {
		return b.corrupt(fmt.Errorf("the block has checksum %08x, and its index says %08x", sum, b.Checksum))
	}
	size := 0
	for position, header := range b.data.batches() {
		size, b.end = position+header.Size(), header.NextOffset()
	}
	if size != int(b.Length) {
		return b.corrupt(errors.New("the block does not consist of whole batches"))
	}
	return nil
}

// spent reports whether the batch at position has no record from offset on.
func (b *block) spent(position int, header record.Batch, offset int64) bool {
	base, count := header.BaseOffset(), int64(header.Count())
	if count == 0 || base >= offset || count == header.NextOffset()-base {
		return count == 0
	}
	found, _, err := record.Batch(b.data.join(position, header.Size())).FindNewest(offset)
	return found < 0 && err == nil
}

// serves reports whether b has a batch for req.
func (b *block) serves(req request) bool {
	if !req.solid {
		return b.end > req.offset
	}
	for position, header := range b.data.batches() {
		if header.NextOffset() > req.offset && !b.spent(position, header, req.offset) {
			return true
		}
	}
	return false
}

func (b *block) corrupt(err error) error {
	return &segment.CorruptError{Name: b.key, Position: b.Position, Err: err}
}

// chunks is a run of bytes that lies in several pieces of memory.
type chunks [][]byte

// batches yields the position and header of each batch, and stops at a
// malformed one. A header is valid until the next is yielded.
func (c chunks) batches() iter.Seq2[int, record.Batch] {
	return func(yield func(int, record.Batch) bool) {
		position, start := 0, 0 // start is the position of chunk
		for i, chunk := range c {
			for position < start+len(chunk) {
				raw := chunk[position-start:]
				if len(raw) < record.HeaderSize {
					raw = c[i:].join(position-start, record.HeaderSize)
				}
				header, err := record.ParseHeader(raw)
				if err != nil || !yield(position, header) {
					return
				}
				position += header.Size()
			}
			start += len(chunk)
		}
	}
}

// appendRange appends to dst the pieces that hold up to n bytes from position on.
func (c chunks) appendRange(dst chunks, position, n int) chunks {
	for _, chunk := range c {
		if position < len(chunk) && n > 0 {
			piece := chunk[position:min(position+n, len(chunk))]
			dst, n = append(dst, piece), n-len(piece)
		}
		position = max(0, position-len(chunk))
	}
	return dst
}

// join returns up to n bytes from position on in one piece, copied only if need be.
func (c chunks) join(position, n int) []byte {
	pieces := c.appendRange(nil, position, n)
	if len(pieces) == 1 {
		return pieces[0]
	}
	return slices.Concat(pieces...)
}
