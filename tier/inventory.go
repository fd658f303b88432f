package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// maxInventoried bounds the logs that are recovered at once. They mostly wait for the disk.
const maxInventoried = 32

// Inventory is what the directories that a restore has kept hold.
type Inventory struct {
	// Generation and Topics are the latest state of the cluster's topics that they had seen.
	Generation int32
	Topics     int64
	Logs       []Holding
}

// Holding is one stored log. If the bucket has more, or other records in their place, it
// is shown as it would be after a restart at the tiered end.
type Holding struct {
	ID ID
	// Start is an offset that the log start had reached, and Base the first on disk.
	Start, Base int64
	// End is exclusive, and -1 if the log cannot be opened.
	End       int64
	LastEpoch int32
	Written   int64 // when it was last appended to, in milliseconds
	Compacted bool
	// Pointer names the manifest that its records follow.
	Pointer Pointer
}

// Inventory recovers every stored log, makes it durable and closes it again. Restored gives
// the state that a restore has chosen for a log, or false if it knew of none. Call it after
// Join and before OpenLog. It reads the bucket only for a log that is unknown or at odds
// with that state, and fails if it cannot.
func (e *Engine) Inventory(ctx context.Context, cfg LogConfig, restored func(ID) (State, bool)) (Inventory, error) {
	var latest era
	e.stamping.Lock()
	for _, d := range e.dirs {
		if d.stamp.Kept.compare(latest) > 0 {
			latest = d.stamp.Kept
		}
	}
	e.stamping.Unlock()

	ids := e.Stored()
	slices.SortFunc(ids, func(a, b ID) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition)) })
	logs := make([]Holding, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInventoried)
	for i, id := range ids {
		group.Go(func() (err error) {
			state, known := restored(id)
			if logs[i], err = e.take(ctx, id, cfg, state, known); err != nil {
				return fmt.Errorf("cannot tell the restored cluster what the disk holds of %s; put that right and start the broker again: %w", id, err)
			}
			return nil
		})
	}
	err := group.Wait()
	e.failOn(err)
	return Inventory{Generation: latest.Generation, Topics: latest.Topics, Logs: logs}, err
}

func (e *Engine) take(ctx context.Context, id ID, cfg LogConfig, state State, known bool) (Holding, error) {
	objects := e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition)
	if !known {
		// Uploads wait for a description, so there is nothing unless the bucket has lost that.
		highest, err := e.bucket.Highest(ctx, objects)
		if err != nil {
			return Holding{}, err
		}
		if state.Start = highest.Start; highest.Manifest != nil {
			state.Pointer = pointerTo(highest.Manifest)
		}
	}
	h, o, err := e.measure(id, cfg)
	h.Start, h.Pointer = max(h.Start, state.Start), state.Pointer
	if err != nil || h.End < 0 {
		return h, err
	}
	return h, e.uphold(ctx, objects, &h, o)
}

// measure leaves a log that cannot be opened to OpenLog, which mends or reports it.
func (e *Engine) measure(id ID, cfg LogConfig) (h Holding, o outline, err error) {
	e.mu.Lock()
	path := e.homes[id].pathOf(id)
	e.mu.Unlock()
	h = Holding{ID: id, End: -1, LastEpoch: epoch.None}
	h.Start, _ = local.RecordedStart(e.cfg.FS, path) // It is only a lower bound.
	hot, err := local.Open(e.pool, path, cfg.limits(), e.logger.With("partition", id.String()))
	if err != nil {
		e.failOn(err)
		return h, o, e.Err()
	}
	o = outlineOf(hot)
	h.Base, h.End, h.LastEpoch, h.Compacted = o.start, o.end, o.epochs.Last(), hot.Compaction().Settled() > 0
	if o.end > o.start {
		h.Written = hot.Segments(o.end-1, 1)[0].Written.UnixMilli()
	}
	return h, o, e.unlessFull(hot.Close())
}

// uphold decides between a log and a manifest that disagree. A restore cannot tell whether a
// partition's highest manifest was committed. Every later leader agreed with it if it was,
// and after an unclean election one may have acknowledged other records if it was not.
func (e *Engine) uphold(ctx context.Context, objects string, h *Holding, o outline) error {
	agrees := func() bool { return h.Start >= h.Pointer.End || o.holds(h.Pointer.End, h.Pointer.LastEpoch) }
	if agrees() {
		return nil
	}
	if writer, _ := manifest.ParseName(h.Pointer.Manifest); h.LastEpoch <= writer.Epoch {
		h.Base, h.End, h.LastEpoch = h.Pointer.End, h.Pointer.End, h.Pointer.LastEpoch
		return nil
	}
	m, err := e.bucket.Manifest(ctx, objects, h.Pointer.Manifest)
	if err != nil {
		return err
	}
	if m.Previous == "" {
		h.Pointer = Pointer{}
		return nil
	}
	// The one that it builds on was committed, and is deleted only after the next is.
	switch previous, err := e.bucket.Manifest(ctx, objects, m.Previous); {
	case err == nil:
		h.Pointer = pointerTo(previous)
	case !errors.Is(err, store.ErrNotFound):
		return err
	}
	if !agrees() {
		h.Start = h.Pointer.End // Only a log start past it frees a leader from a committed manifest.
	}
	return nil
}
