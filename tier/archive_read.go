package tier

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// maxPursuits is how many manifests in a row a read may find outdated, without getting on.
const maxPursuits = 4

// errFound ends a scan that has what it looked for.
var errFound = errors.New("found")

// ArchiveRead says which of a log's batches to read.
type ArchiveRead struct {
	// From and To, which is exclusive, are offsets. The first and the last batch may reach beyond them.
	From, To int64
	// Aborted includes the batches of aborted transactions.
	Aborted bool
}

// Read calls visit with each batch that holds clients' records, in order and verified. It
// downloads up to 32 MiB ahead, or eight batches if they are larger. It reads on if a running
// cluster merges or compacts what is still to come, and fails if it deletes that.
func (r *ArchiveReader) Read(ctx context.Context, l ArchivedLog, what ArchiveRead, visit func(record.Batch) error) error {
	scan := remote.Scan{From: what.From, To: what.To, Since: math.MinInt64}
	return r.scan(ctx, l, scan, func(batch record.Batch, aborts segment.Aborts) error {
		if batch.Control() || batch.Count() == 0 ||
			!what.Aborted && batch.Transactional() && aborts.Has(batch.ProducerID(), batch.BaseOffset()) {
			return nil
		}
		return visit(batch)
	})
}

// FindTime returns the log's first record whose timestamp is at least the given one. If there
// is none, the offset is l.End and found is -1. Like a broker, it takes a marker or an aborted
// record for a record.
func (r *ArchiveReader) FindTime(ctx context.Context, l ArchivedLog, timestamp int64) (offset, found int64, err error) {
	err = r.scan(ctx, l, remote.Scan{From: l.Start, To: l.End, Since: timestamp}, func(batch record.Batch, _ segment.Aborts) (err error) {
		var ok bool
		if offset, found, ok, err = batch.FindTime(timestamp, l.Start); ok {
			return errFound
		}
		return err
	})
	if errors.Is(err, errFound) {
		return offset, found, nil
	}
	return l.End, record.NoTimestamp, err
}

// scan keeps s within l. When an object is gone, it goes on by the log's latest manifest.
func (r *ArchiveReader) scan(ctx context.Context, l ArchivedLog, s remote.Scan, visit func(record.Batch, segment.Aborts) error) error {
	s.Dir, s.From, s.To = l.dir, max(s.From, l.Start), min(s.To, l.End)
	for pursuits := 0; ; pursuits++ {
		s.Entries = l.manifest.Entries
		err := r.bucket.Scan(ctx, s, func(batch record.Batch, aborts segment.Aborts) error {
			s.From, pursuits = batch.NextOffset(), 0
			return visit(batch, aborts)
		})
		if !errors.Is(err, store.ErrNotFound) || pursuits == maxPursuits {
			return err
		}
		latest, failure := r.Log(ctx, l.ID)
		switch {
		case failure != nil:
			return failure
		case latest.Pointer == l.Pointer:
			return err
		case latest.Start > s.From || latest.Pointer.End < s.To:
			return fmt.Errorf("offset %d was deleted from the bucket before it could be read", s.From)
		}
		l = latest
	}
}
