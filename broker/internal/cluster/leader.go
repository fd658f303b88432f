package cluster

import (
	"context"
	"errors"

	"github.com/firn/firn/broker/internal/meta"
)

var (
	// ErrFenced refuses the write of a leader that no longer is one.
	ErrFenced = meta.ErrFenced
	// ErrOvertaken says that a commit went unanswered and that a later leader
	// has moved the pointer since, with or without it.
	ErrOvertaken = errors.New("a later commit hides whether this one happened")
)

// CommitPointer moves a partition's pointer from prev to next, if epoch is still
// its leader epoch. It returns nil if the pointer is next, even from an earlier
// call, and ErrFenced if this call has not committed. After any other error the
// outcome is unknown.
func (w Writer) CommitPointer(ctx context.Context, id meta.TopicID, partition, epoch int32, prev, next meta.Pointer) error {
	_, err := w.update(ctx, func(im *meta.Image, resent bool) (meta.Change, error) {
		if p := im.TopicByID(id).Partition(partition); p != nil {
			if p.Pointer == next {
				return meta.Change{}, nil
			}
			if resent && p.Pointer.Sequence > next.Sequence {
				return meta.Change{}, ErrOvertaken
			}
		}
		return im.MovePointer(id, partition, epoch, prev, next)
	})
	return err
}

// CommitLogStart raises a partition's log start to at least offset, if epoch is
// still its leader epoch. After an error, even ErrFenced, the mirror alone
// tells where the log starts.
func (w Writer) CommitLogStart(ctx context.Context, id meta.TopicID, partition, epoch int32, offset int64) error {
	_, err := w.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		return im.RaiseLogStart(id, partition, epoch, offset)
	})
	return err
}

// ChangeISRs makes this process's changes to the partitions that it leads, and
// skips those that are out of date. It returns nil only once each has committed
// or never can, with a revision that shows the outcomes.
func (w Writer) ChangeISRs(ctx context.Context, changes []meta.ISRChange) (int64, error) {
	requests := make([]Request, len(changes))
	for i, change := range changes {
		requests[i].Partition = meta.PartitionID{Topic: change.Topic, Index: change.Partition}
		requests[i].Plan = func(im *meta.Image, _ bool) (*meta.Transition, error) {
			if tr, ok := im.ChangeISR(w.conn.Process(), change); ok {
				return &tr, nil
			}
			return nil, nil
		}
	}
	// The mirror will do, however it lags: what is never sent never commits.
	_, revision, err := w.transit(ctx, w.conn.Image(), requests)
	return revision, err
}
