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
	"github.com/firn/firn/tier/internal/remote"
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
	// Unheld has the other partitions of their topics that the bucket holds and the restore
	// knew nothing of, each with only a Start and a Pointer.
	Unheld []Holding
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
	// NextEpoch, if it is above LastEpoch, says that no record of an epoch between them counts.
	NextEpoch int32
	Written   int64 // when it was last appended to, in milliseconds
	Compacted bool
	// Pointer names the manifest that its records follow.
	Pointer Pointer
}

// Inventory recovers every stored log, makes it durable and closes it again. Restored gives
// the state that a restore has chosen for a log, or false if it knew of none. Call it after
// Join and before OpenLog. It reads the bucket only for a log that is at odds with that
// state and for the topic of one that is unknown, and fails if it cannot.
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
	stock := Inventory{Generation: latest.Generation, Topics: latest.Topics}
	var err error
	stock.Logs, err = inquire(ctx, ids, func(ctx context.Context, id ID) (Holding, error) {
		state, known := restored(id)
		return e.take(ctx, id, cfg, state, known)
	})
	if err == nil {
		stock.Unheld, err = e.unheld(ctx, ids, restored)
	}
	e.failOn(err)
	return stock, err
}

// inquire returns what ask says of each id.
func inquire[Answer any](ctx context.Context, ids []ID, ask func(context.Context, ID) (Answer, error)) ([]Answer, error) {
	answers := make([]Answer, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInventoried)
	for i, id := range ids {
		group.Go(func() (err error) {
			if answers[i], err = ask(ctx, id); err != nil {
				return fmt.Errorf("cannot tell the restored cluster what the disk holds of %s; put that right and start the broker again: %w", id, err)
			}
			return nil
		})
	}
	return answers, group.Wait()
}

// unheld looks in the bucket for the rest of each topic that has a stored log which the restore
// did not know. Such a partition may be on no kept disk, and were it to begin without its
// pointer, its leader would delete its objects as orphans.
func (e *Engine) unheld(ctx context.Context, stored []ID, restored func(ID) (State, bool)) ([]Holding, error) {
	var topics, ids []ID
	held, listed := map[ID]bool{}, map[[16]byte]bool{}
	for _, id := range stored {
		held[id] = true
		if _, known := restored(id); !known && !listed[id.TopicID] {
			topics, listed[id.TopicID] = append(topics, id), true
		}
	}
	folders, err := inquire(ctx, topics, func(ctx context.Context, id ID) ([]remote.Folder, error) {
		return e.bucket.Folders(ctx, id.Topic, id.TopicID)
	})
	if err != nil {
		return nil, err
	}
	for i, id := range topics {
		for _, folder := range folders[i] {
			id.Partition = folder.Partition
			if _, known := restored(id); !known && !held[id] {
				ids = append(ids, id)
			}
		}
	}
	found, err := inquire(ctx, ids, func(ctx context.Context, id ID) (Holding, error) {
		state, err := e.undescribed(ctx, id)
		return Holding{ID: id, Start: state.Start, Pointer: state.Pointer}, err
	})
	return slices.DeleteFunc(found, func(h Holding) bool { return h.Pointer.Manifest == "" }), err
}

// undescribed returns what the bucket has of a log that no description shows. Uploads wait
// for one, so that is nothing unless the bucket has lost it.
func (e *Engine) undescribed(ctx context.Context, id ID) (state State, _ error) {
	highest, err := e.bucket.Highest(ctx, e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition))
	if state.Start = highest.Start; highest.Manifest != nil {
		state.Pointer = pointerTo(highest.Manifest)
	}
	return state, err
}

func (e *Engine) take(ctx context.Context, id ID, cfg LogConfig, state State, known bool) (_ Holding, err error) {
	if !known {
		if state, err = e.undescribed(ctx, id); err != nil {
			return Holding{}, err
		}
	}
	h, o, err := e.measure(id, cfg)
	h.Start, h.Pointer = max(h.Start, state.Start), state.Pointer
	if err != nil || h.End < 0 {
		return h, err
	}
	return h, e.uphold(ctx, e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition), &h, o)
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
	// A power cut may have kept the note, and taken the records that it speaks of.
	if s := local.RecordedSkip(e.cfg.FS, path); o.holds(s.End, s.Epoch) {
		h.NextEpoch = s.After(h.LastEpoch)
	}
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
