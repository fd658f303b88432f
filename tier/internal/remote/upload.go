package remote

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// maxLogUploads keeps one partition, even a stuck one, from taking every slot.
const maxLogUploads = maxUploads / 4

// Source is a closed segment on disk.
type Source struct {
	segment.Segment
	// Producers returns the producer snapshot at its end.
	Producers func() ([]byte, error)
}

// upload sends segments side by side, from offset on. It returns the entries of
// those that came before the first failure.
func (w *Writer) upload(ctx context.Context, offset int64, segments []Source) (manifest.Entries, error) {
	entries, failures := make(manifest.Entries, len(segments)), make([]error, len(segments))
	var group errgroup.Group
	group.SetLimit(maxLogUploads)
	for i := range segments {
		group.Go(func() error {
			failures[i] = within(ctx, w.bucket.uploads, func() (err error) {
				entries[i], err = w.send(ctx, &segments[i], max(offset, segments[i].Base))
				return err
			})
			return nil
		})
	}
	_ = group.Wait() // Each upload has its own place in failures.

	for i, err := range failures {
		if err != nil {
			w.disown(entries[i:])
			return entries[:i], err
		}
	}
	return entries, nil
}

// send uploads a segment from the batch that holds offset. The entry has a name
// once anything may have been written, even if there is an error.
func (w *Writer) send(ctx context.Context, s *Source, offset int64) (manifest.Entry, error) {
	var meta segment.Meta
	err := s.Scan(offset, meta.Add)
	if err == nil {
		meta.Producers, err = s.Producers()
	}
	if err != nil {
		return manifest.Entry{}, err
	}
	if tiered := w.current.End; meta.End != s.End || meta.Base < tiered && tiered == offset && len(w.current.Entries) > 0 {
		return manifest.Entry{}, &segment.CorruptError{
			Name: s.Path(), Err: fmt.Errorf("its batches cover [%d, %d), and should [%d, %d)", meta.Base, meta.End, offset, s.End),
		}
	}

	entry := manifest.Entry{
		Name: manifest.SegmentName(meta.Base, w.epoch), Segments: 1,
		Base: meta.Base, End: meta.End, Bytes: meta.Bytes(), Newest: meta.Newest(),
	}
	if entry.Newest < 0 {
		entry.Written = s.Written.UnixMilli()
	}
	// The small object goes first: a store that refuses it has then cost little.
	if err := w.bucket.put(ctx, w.dir+entry.Meta(), meta.Encode(), store.Bulk); err != nil {
		return entry, err
	}
	err = s.Section(s.Bytes-entry.Bytes, func(batches *io.SectionReader) error {
		return w.bucket.cfg.Store.Put(ctx, w.dir+entry.Log(), batches, store.Bulk)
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
