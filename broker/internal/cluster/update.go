package cluster

import (
	"context"

	"github.com/firn/firn/broker/internal/meta"
)

// Conn is one process's way to etcd, and its mirror. A [Cluster] is one.
type Conn interface {
	Process() *meta.Broker
	Image() *meta.Image
	Sync(context.Context) (*meta.Image, error)
	Await(ctx context.Context, revision int64) (*meta.Image, error)
	Commit(context.Context, meta.Change) (Outcome, error)
}

// Writer sees changes through lost races and lost answers. All of its waiting is
// done by its Conn.
type Writer struct{ conn Conn }

// NewWriter returns the Writer of the process behind conn.
func NewWriter(conn Conn) Writer { return Writer{conn} }

// A plan turns an image into the change to commit, or into an empty one if im
// already shows what was wanted. If resent, an earlier change of this plan
// went unanswered, and im may show its effect.
type plan func(im *meta.Image, resent bool) (meta.Change, error)

// update commits what plan makes of the current state, and returns a revision
// that shows the result. Unless ctx ends first, the mirror has reached it.
//
// The mirror may lag. That is harmless to a change, whose conditions would
// fail, but a refusal or an empty change counts only from a fresh image.
func (w Writer) update(ctx context.Context, plan plan) (int64, error) {
	im, fresh, resent := w.conn.Image(), false, false
	for {
		change, err := plan(im, resent)
		if err == nil && len(change.Writes) > 0 {
			result, err := w.conn.Commit(ctx, change)
			if err != nil {
				return 0, err
			}
			if result.Committed {
				_, _ = w.conn.Await(ctx, result.Revision) // the write stands either way
				return result.Revision, nil
			}
			resent = resent || result.Resent
		} else if fresh {
			return im.Revision, err
		}
		if im, err = w.conn.Sync(ctx); err != nil {
			return 0, err
		}
		fresh = true
	}
}
