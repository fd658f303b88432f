package tier

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// surveyedAtOnce is enough to keep all of a bucket's slots for small calls busy.
const surveyedAtOnce = 128

// ArchivedLog is a log as the bucket alone shows it: by its highest manifest, in the order
// of leader epoch and then sequence, whose newly added objects exist. That manifest need not
// have been committed, but it lists only records that were.
type ArchivedLog struct {
	ID ID
	// Pointer is zero if there is no manifest.
	Pointer Pointer
	// Start is the log start. End is exclusive: the tiered end, or Start if that has passed it.
	Start, End int64
	// Epoch is the highest leader epoch in which any manifest was written, or -1.
	Epoch    int32
	Segments int
	// Newest is the largest timestamp of a record, in milliseconds, or -1.
	Newest int64
	// Cut lists the transactions whose markers lie at or beyond End, oldest first.
	Cut []CutTransaction
	// HighestProducer is the highest id among the producers known at End, or -1.
	HighestProducer int64

	// Skipped has an error for each higher manifest that lacks an object that it adds. An
	// upload that was given up on leaves one, but so does the loss of the object.
	Skipped []error
	// Damage is set if a manifest at least as high as Pointer's is damaged, if none is whole,
	// or if the state at End is lost. The other fields then describe the best that is left,
	// which may be less than was uploaded.
	Damage error

	dir      string
	manifest *manifest.Manifest // never nil
	frontier manifest.Frontier  // empty if it is large
}

// CutTransaction is a transaction that has records in the bucket, but not its marker.
type CutTransaction struct {
	Transaction
	// Aborted is how it ended. Nothing is uploaded of a transaction until it has.
	Aborted bool
}

// Survey reads what the bucket has of each log, many at a time, and returns them in the order
// of ids. A log costs about four calls whatever its size, and no record is downloaded.
// Damage is reported with its log. Any other failure fails all, as does a later format.
func (r *ArchiveReader) Survey(ctx context.Context, ids []ID) ([]ArchivedLog, error) {
	logs := make([]ArchivedLog, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(surveyedAtOnce)
	for i, id := range ids {
		group.Go(func() (err error) {
			logs[i], err = r.Log(ctx, id)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return logs, nil
}

// Log is Survey for one.
func (r *ArchiveReader) Log(ctx context.Context, id ID) (ArchivedLog, error) {
	dir := r.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition)
	h, err := r.bucket.Highest(ctx, dir)
	if err != nil {
		return ArchivedLog{}, fmt.Errorf("cannot read partition %d of topic %q in the bucket: %w", id.Partition, id.Topic, err)
	}
	m := cmp.Or(h.Manifest, new(manifest.Manifest))
	sum := m.Entries.Sum()
	l := ArchivedLog{
		ID: id, Start: h.Start, End: max(h.Start, m.End), Epoch: h.Epoch, Segments: sum.Segments, Newest: sum.Newest,
		HighestProducer: -1, Skipped: h.Skipped, Damage: h.Damage, dir: dir, manifest: m,
	}
	if h.Manifest != nil {
		l.Pointer = pointerTo(m)
	}
	if err := l.takeFrontier(h.Frontier); err != nil {
		l.Damage = cmp.Or[error](l.Damage, &segment.CorruptError{Name: dir + m.Name, Err: err})
	}
	return l, nil
}

// smallSnapshot is the most bytes of producers' state that a restore copies into a manifest.
const smallSnapshot = 4 << 10

func (l *ArchivedLog) takeFrontier(f manifest.Frontier) error {
	if len(f.Producers) == 0 {
		return nil
	}
	state, err := producer.Restore(f.Producers)
	if err != nil {
		return err
	}
	if len(f.Producers) <= smallSnapshot {
		// Its bytes would keep the whole index of the segment in memory.
		l.frontier = manifest.Frontier{Producers: bytes.Clone(f.Producers), Aborts: slices.Clone(f.Aborts)}
	}
	for _, p := range state.Describe() {
		l.HighestProducer = max(l.HighestProducer, p.ID)
		// A log that resumes from a start beyond its tiered end has no transaction open.
		if p.First >= 0 && l.End == l.Pointer.End {
			l.Cut = append(l.Cut, CutTransaction{Transaction{p.ID, p.First}, f.Aborts.Has(p.ID, l.End)})
		}
	}
	slices.SortFunc(l.Cut, func(a, b CutTransaction) int { return cmp.Compare(a.First, b.First) })
	return nil
}
