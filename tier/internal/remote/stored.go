package remote

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// windowBytes is the most that one GET of a Stored brings, unless a block is larger.
// It is also the memory that reading one takes.
const windowBytes = 4 * segment.BlockBytes

// Stored is a segment in the bucket, to be read once through. That goes past the
// consumers' cache, and takes none of the slots that commits need.
type Stored struct {
	Entry manifest.Entry
	Meta  *segment.Meta

	store store.Store
	key   string
}

// Reading says how to read a Stored. The zero value downloads all of it at full speed.
type Reading struct {
	// From skips the blocks before the one that holds this offset.
	From int64
	// Pace is called before each GET of batches.
	Pace store.Pace
	// Local tries to fill block with the batches from an offset on, from another copy.
	// They are used only if they prove to be the stored bytes.
	Local func(block []byte, offset int64) bool
}

// OpenStored reads and verifies the .meta object of a segment in dir.
func OpenStored(ctx context.Context, s store.Store, dir string, e manifest.Entry) (*Stored, error) {
	data, err := Download(ctx, s, dir+e.Meta())
	if err != nil {
		return nil, err
	}
	meta, err := manifest.DecodeMeta(dir+e.Meta(), e, data)
	if err != nil {
		return nil, err
	}
	return &Stored{Entry: e, Meta: meta, store: s, key: dir + e.Log()}, nil
}

// Download returns the whole of a small object.
func Download(ctx context.Context, s store.Store, key string) (data []byte, err error) {
	body, err := s.Get(ctx, key, 0, -1)
	if err == nil {
		defer body.Close()
		data, err = io.ReadAll(body)
	}
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", key, err)
	}
	return data, nil
}

// Batches calls visit with each batch, which is valid only during the call. It returns
// nil only if it has verified and visited all. No request is open while visit runs.
func (s *Stored) Batches(ctx context.Context, r Reading, visit func(record.Batch) error) error {
	var data []byte
	blocks := s.Meta.Blocks[s.Meta.Find(r.From):]
	next := blocks[0].Base
	for len(blocks) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, size := 1, int(blocks[0].Length)
		data = slices.Grow(data[:0], size)[:size]
		if r.Local == nil || !r.Local(data, blocks[0].Base) || crc32.Checksum(data, segment.Castagnoli) != blocks[0].Checksum {
			for ; n < len(blocks) && size+int(blocks[n].Length) <= windowBytes; n++ {
				size += int(blocks[n].Length)
			}
			data = slices.Grow(data[:0], size)[:size]
			if err := s.download(ctx, r.Pace, blocks[0].Position, data); err != nil {
				return fmt.Errorf("download %s from position %d: %w", s.key, blocks[0].Position, err)
			}
		}
		for _, b := range blocks[:n] {
			if err := s.split(b, data[b.Position-blocks[0].Position:][:b.Length], &next, visit); err != nil {
				return err
			}
		}
		blocks = blocks[n:]
	}
	if next != s.Meta.End {
		return &segment.CorruptError{Name: s.key, Err: fmt.Errorf("its batches end at offset %d, and should at %d", next, s.Meta.End)}
	}
	return nil
}

func (s *Stored) download(ctx context.Context, pace store.Pace, position int64, data []byte) error {
	if pace != nil {
		if err := pace(ctx, int64(len(data))); err != nil {
			return err
		}
	}
	body, err := s.store.Get(ctx, s.key, position, int64(len(data)))
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err = io.ReadFull(body, data); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// split visits the batches of a block, which must not begin below *next, and moves that past them.
func (s *Stored) split(b segment.Block, data []byte, next *int64, visit func(record.Batch) error) error {
	damaged := func(err error) error {
		return &segment.CorruptError{Name: s.key, Position: b.Position + int64(int(b.Length)-len(data)), Err: err}
	}
	if sum := crc32.Checksum(data, segment.Castagnoli); sum != b.Checksum {
		return damaged(fmt.Errorf("the block has checksum %08x, and its index says %08x", sum, b.Checksum))
	}
	for len(data) > 0 {
		header, err := record.ParseHeader(data)
		if err != nil {
			return damaged(err)
		}
		size := min(header.Size(), len(data))
		batch := record.Batch(data[:size:size])
		if err := batch.Verify(); err != nil {
			return damaged(err)
		}
		if batch.BaseOffset() < *next {
			return damaged(fmt.Errorf("offset %d follows offset %d", batch.BaseOffset(), *next-1))
		}
		*next, data = batch.NextOffset(), data[size:]
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}
