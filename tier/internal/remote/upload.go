package remote

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// maxLogUploads keeps one partition, even a stuck one, from taking every slot.
const maxLogUploads = maxUploads / 4

// Source is a segment on disk or the first part of one, below the last stable offset.
type Source struct {
	segment.Segment
	// Sent is about how many of its bytes lie before the upload.
	Sent int64
	// Visit, unless nil, is shown the upload's batches before Producers is called.
	Visit func(record.Batch)
	// Producers returns the producer snapshot at its end.
	Producers func() ([]byte, error)
	// Aborts include all that overlap it.
	Aborts segment.Aborts
}

// upload sends segments side by side, from offset on. It returns the entries of
// those that came before the first failure, or none if their turn has not come.
func (w *Writer) upload(ctx context.Context, offset int64, epochs epoch.History, segments []Source) (manifest.Entries, error) {
	t, segments, err := w.awaitTurn(ctx, segments)
	if t == nil {
		return nil, err
	}
	defer t.end()
	n := len(segments)
	entries, metas, failures := make(manifest.Entries, n), make([]*segment.Meta, n), make([]error, n)
	var group errgroup.Group
	group.SetLimit(maxLogUploads)
	for i := range segments {
		group.Go(func() error {
			failures[i] = within(ctx, w.bucket.slotsFor(&segments[i]), func() (err error) {
				if metas[i], err = w.scan(&segments[i], max(offset, segments[i].Base), epochs); err == nil {
					entries[i], err = w.send(ctx, t, &segments[i], metas[i])
				}
				return err
			})
			return nil
		})
	}
	_ = group.Wait() // Each upload has its own place in failures.

	w.scanned = nil
	for i, err := range failures {
		if err != nil {
			w.scanned = metas[i]
			w.disown(entries[i:])
			return entries[:i], err
		}
	}
	return entries, nil
}

// slotsFor keeps the uploads that are all latency from waiting behind those that are all bytes.
func (b *Bucket) slotsFor(s *Source) *semaphore.Weighted {
	if s.Bytes-s.Sent <= segment.BlockBytes {
		return b.smallUploads
	}
	return b.uploads
}

// scan verifies a segment from the batch that holds offset, and indexes it.
func (w *Writer) scan(s *Source, offset int64, epochs epoch.History) (meta *segment.Meta, err error) {
	if meta = w.scanned; meta != nil && meta.Base == offset && meta.End == s.End {
		return meta, nil
	}
	meta = new(segment.Meta)
	err = s.Verify(offset, epochs, func(batch record.Batch) error {
		if meta.Add(batch); s.Visit != nil {
			s.Visit(batch)
		}
		return nil
	})
	if err == nil {
		meta.Producers, err = s.Producers()
	}
	if err != nil {
		return nil, err
	}
	meta.Base = min(meta.Base, offset) // Compaction may have left a gap there.
	meta.Aborts = s.Aborts.Overlapping(meta.Base, meta.End)
	if tiered := w.current.End; meta.End != s.End || meta.Base < tiered && tiered == offset && len(w.current.Entries) > 0 {
		return nil, &segment.CorruptError{
			Name: s.Path(), Err: fmt.Errorf("its batches cover [%d, %d), and should [%d, %d)", meta.Base, meta.End, offset, s.End),
		}
	}
	return meta, nil
}

// send stores the part of a segment that meta covers. It returns the entry even
// with an error, as some of it may have been written.
func (w *Writer) send(ctx context.Context, t *turn, s *Source, meta *segment.Meta) (manifest.Entry, error) {
	index := meta.Encode()
	entry := manifest.Entry{
		Name: manifest.SegmentName(meta.Base, w.epoch), Segments: 1, Checksum: segment.MetaChecksum(index),
		Base: meta.Base, End: meta.End, Bytes: meta.Bytes(), Newest: meta.Newest(), Aborts: len(meta.Aborts) > 0,
	}
	if entry.Newest < 0 {
		entry.Written = s.Written.UnixMilli()
	}
	// The small object goes first: a store that refuses it has then cost little.
	if err := w.bucket.put(ctx, w.dir+entry.Meta(), index, store.Bulk); err != nil {
		return entry, err
	}
	err := s.Section(s.Bytes-entry.Bytes, func(batches *io.SectionReader) error {
		return t.put(ctx, w.bucket.cfg.Store, w.dir+entry.Log(), batches)
	})
	if err == nil {
		w.bucket.UploadedSegments.Add(1)
		w.bucket.UploadedBytes.Add(entry.Bytes)
	}
	return entry, err
}

// disown gives up on uploads that no manifest will list.
func (w *Writer) disown(entries manifest.Entries) {
	for _, e := range entries {
		if e.Name != "" {
			w.condemn(e.Objects(), nil)
			w.expectStrays()
		}
	}
}
