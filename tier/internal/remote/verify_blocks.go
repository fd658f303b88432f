package remote

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

var errSurplus = errors.New("there are bytes after the last block")

// proof holds the bytes of a segment that are written to it against its index, wherever
// they come from. It keeps one block in memory, and goes on past one that is damaged.
type proof struct {
	key   string
	entry manifest.Entry
	meta  *segment.Meta

	position int64  // in the object, of the next byte to be written
	block    int    // the one that holds it
	held     []byte // what has come of that block
	surplus  bool
	// found spans the damaged blocks so far, and has the first one's error.
	found *Finding
}

// newProof expects the bytes from a block on.
func (in Inspector) newProof(e manifest.Entry, meta *segment.Meta, block int) *proof {
	return &proof{key: in.dir + e.Log(), entry: e, meta: meta, position: meta.Blocks[block].Position, block: block}
}

// start returns a block's position, and base its first offset. Both take the block after the last.
func (p *proof) start(block int) int64 {
	if block == len(p.meta.Blocks) {
		return p.entry.Bytes
	}
	return p.meta.Blocks[block].Position
}

func (p *proof) base(block int) int64 {
	if block == len(p.meta.Blocks) {
		return p.entry.End
	}
	return p.meta.Blocks[block].Base
}

func (p *proof) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if p.surplus = p.block == len(p.meta.Blocks); p.surplus {
			return len(data) - len(rest), errSurplus
		}
		lacking := int(p.start(p.block+1) - p.position)
		n := min(lacking, len(rest))
		p.held = append(slices.Grow(p.held, min(lacking, segment.BlockBytes)), rest[:n]...)
		rest, p.position = rest[n:], p.position+int64(n)
		if n < lacking {
			break
		}
		if err := p.checkHeld(); err != nil {
			p.blame(p.block, p.block+1, p.start(p.block), err)
		}
		p.block, p.held = p.block+1, p.held[:0]
	}
	return len(data), nil
}

// checkHeld reads the batches too: a block's checksum shows only that it is as it was written.
func (p *proof) checkHeld() error {
	block := p.meta.Blocks[p.block]
	if sum := crc32.Checksum(p.held, segment.Castagnoli); sum != block.Checksum {
		return fmt.Errorf("the block has checksum %08x, and its index says %08x", sum, block.Checksum)
	}
	for rest, next := p.held, block.Base; len(rest) > 0; {
		header, err := record.ParseHeader(rest)
		if err != nil {
			return err
		}
		batch := record.Batch(rest[:min(header.Size(), len(rest))])
		if err := batch.Verify(); err != nil {
			return err
		}
		if batch.BaseOffset() < next || batch.NextOffset() > p.base(p.block+1) {
			return fmt.Errorf("a batch of offsets [%d, %d) stands in [%d, %d)", batch.BaseOffset(), batch.NextOffset(), next, p.base(p.block+1))
		}
		rest, next = rest[len(batch):], batch.NextOffset()
	}
	return nil
}

// blame notes damage to the blocks in [from, to).
func (p *proof) blame(from, to int, position int64, err error) {
	if p.found == nil {
		// The cause is flattened, or it would carry an error code that is meant for a producer.
		damage := &segment.CorruptError{Name: p.key, Position: position, Err: errors.New(err.Error())}
		p.found = &Finding{Key: p.key, Entry: p.entry, From: p.base(from), Err: damage}
	}
	p.found.To = p.base(to)
}

// conclude returns what is wrong, given that all the blocks below end should have come.
func (p *proof) conclude(end int) *Finding {
	switch {
	case p.block < end && p.position == p.start(p.block) && p.block > 0:
		p.blame(p.block, len(p.meta.Blocks), p.position, fmt.Errorf("it ends there or before, and should have %d bytes", p.entry.Bytes))
	case p.block < end:
		return p.sized(p.position)
	case p.surplus && p.found == nil:
		p.blame(p.block, p.block, p.position, errSurplus)
	}
	return p.found
}

// sized returns what is wrong, given the object's size.
func (p *proof) sized(size int64) *Finding {
	if blocks := len(p.meta.Blocks); size != p.entry.Bytes {
		cut := sort.Search(blocks, func(i int) bool { return p.start(i+1) > size })
		p.blame(cut, blocks, min(size, p.entry.Bytes), fmt.Errorf("it has %d bytes, and should have %d", size, p.entry.Bytes))
	}
	return p.found
}
