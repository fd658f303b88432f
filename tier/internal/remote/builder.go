package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
	"github.com/firn/firn/tier/vfs"
)

// Spool says where a Builder keeps its batches once they outgrow a block.
type Spool struct {
	FS   vfs.FS
	Path string
	// MaxBytes bounds the segment.
	MaxBytes int64
	// Reserve is asked before each write.
	Reserve func(bytes int64) error
}

// Builder gathers the batches of a segment that is to take the place of others.
type Builder struct {
	desk  *Desk
	spool Spool
	base  int64
	meta  segment.Meta

	file    vfs.File // nil while all is pending
	written int64
	pending []byte
}

// Build begins a segment at base. The caller must close the Builder.
func (d *Desk) Build(base int64, spool Spool) *Builder {
	return &Builder{desk: d, spool: spool, base: base}
}

// Bytes is the size of what has been added.
func (b *Builder) Bytes() int64 { return b.meta.Bytes() }

// Add appends a copy of batch, which may leave a gap before it.
func (b *Builder) Add(batch record.Batch) error {
	if next := max(b.base, b.meta.End); batch.BaseOffset() < next {
		return fmt.Errorf("a new segment cannot have offset %d where %d or more should stand", batch.BaseOffset(), next)
	}
	if b.Bytes()+int64(len(batch)) > b.spool.MaxBytes {
		return fmt.Errorf("the new segment at offset %d would outgrow its %d bytes", b.base, b.spool.MaxBytes)
	}
	b.meta.Add(batch)
	if b.pending = append(b.pending, batch...); len(b.pending) < segment.BlockBytes {
		return nil
	}
	return b.drain()
}

func (b *Builder) drain() error {
	if err := b.spool.Reserve(int64(len(b.pending))); err != nil {
		return fmt.Errorf("cannot write %s: %w", b.spool.Path, err)
	}
	if b.file == nil {
		file, err := b.spool.FS.OpenFile(b.spool.Path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		b.file = file
	}
	if _, err := b.file.WriteAt(b.pending, b.written); err != nil {
		return err
	}
	b.written, b.pending = b.Bytes(), b.pending[:0]
	return nil
}

// batches returns all that was added. It reads a file back first, since the
// originals are deleted on the strength of this copy.
func (b *Builder) batches() (*io.SectionReader, error) {
	if b.file == nil {
		return sectionOf(b.pending), nil
	}
	if err := b.drain(); err != nil {
		return nil, err
	}
	buffer := b.pending[:cap(b.pending)]
	for _, block := range b.meta.Blocks {
		sum := crc32.New(segment.Castagnoli)
		if _, err := io.CopyBuffer(sum, io.NewSectionReader(b.file, block.Position, int64(block.Length)), buffer); err != nil {
			return nil, err
		}
		if sum.Sum32() != block.Checksum {
			return nil, fmt.Errorf("%s does not read back as it was written, at position %d: check the disk", b.spool.Path, block.Position)
		}
	}
	return io.NewSectionReader(b.file, 0, b.Bytes()), nil
}

// Store uploads the segment, which ends where its last batch does, with what the upload
// limit has to spare. Producers is the snapshot at that end, and aborts include all that
// overlap it. The objects are safe from the sweep until they are exchanged or released.
func (b *Builder) Store(ctx context.Context, aborts segment.Aborts, producers []byte) (manifest.Entry, error) {
	if b.Bytes() == 0 {
		return manifest.Entry{}, errors.New("a segment must keep at least one batch")
	}
	batches, err := b.batches()
	if err != nil {
		return manifest.Entry{}, err
	}
	d, meta := b.desk, b.meta
	meta.Base, meta.Aborts, meta.Producers = b.base, aborts.Overlapping(b.base, meta.End), producers
	index := meta.Encode()
	entry := manifest.Entry{
		Name: manifest.SegmentName(meta.Base, d.epoch), Segments: 1, Checksum: segment.MetaChecksum(index),
		Base: meta.Base, End: meta.End, Bytes: meta.Bytes(), Newest: meta.Newest(), Aborts: len(meta.Aborts) > 0,
	}
	if err := d.hold(ctx, entry.Objects()...); err != nil {
		return manifest.Entry{}, err
	}
	// No disk may have these records, and the objects that do are about to go.
	ctx, cfg := store.WithDigest(ctx), &d.bucket.cfg
	if err := cfg.Store.Put(ctx, d.dir+entry.Meta(), sectionOf(index), store.Bulk); err != nil {
		return manifest.Entry{}, err
	}
	if err := putPaced(ctx, cfg.Store, d.dir+entry.Log(), batches, cfg.UploadLimit.Yield); err != nil {
		return manifest.Entry{}, err
	}
	return entry, nil
}

func sectionOf(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// putPaced stores a segment's batches, and calls pace before each request.
func putPaced(ctx context.Context, s store.Store, key string, batches *io.SectionReader, pace store.Pace) error {
	if paced, ok := s.(pacedStore); ok {
		return paced.PutPaced(ctx, key, batches, store.Bulk, pace)
	}
	if err := pace(ctx, batches.Size()); err != nil {
		return err
	}
	return s.Put(ctx, key, batches, store.Bulk)
}

// Close removes the spool. What it cannot remove goes at the next start.
func (b *Builder) Close() {
	if b.file != nil {
		_ = b.file.Close()
		_ = b.spool.FS.RemoveAll(b.spool.Path)
		b.file = nil
	}
}
