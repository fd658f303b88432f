package cluster

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// A plan turns an image into the change to commit, or into an empty one if im
// already shows what was wanted. If resent, an earlier change of this plan
// went unanswered, and im may show its effect.
type plan func(im *meta.Image, resent bool) (meta.Change, error)

// update commits what plan makes of the current state, and returns a revision
// that shows the result. Unless ctx ends first, the mirror has reached it.
//
// The mirror may lag. That is harmless to a change, whose conditions would
// fail, but a refusal or an empty change counts only from a fresh image.
func (c *Cluster) update(ctx context.Context, plan plan) (int64, error) {
	im, fresh, resent := c.Image(), false, false
	for {
		change, err := plan(im, resent)
		if err == nil && len(change.Writes) > 0 {
			result, err := c.commit(ctx, change)
			if err != nil {
				return 0, err
			}
			if result.committed {
				_, _ = c.await(ctx, result.revision) // the write stands either way
				return result.revision, nil
			}
			resent = resent || result.resent
		} else if fresh {
			return im.Revision, err
		}
		if im, err = c.Sync(ctx); err != nil {
			return 0, err
		}
		fresh = true
	}
}

type outcome struct {
	committed bool // by the last try
	resent    bool // an earlier try went unanswered
	revision  int64
}

// commit sends the same transaction until etcd answers. A read could not settle
// an unanswered one, which may still be on its way. A failed condition does:
// revisions only rise, so from then on no copy of it can succeed.
func (c *Cluster) commit(ctx context.Context, change meta.Change) (outcome, error) {
	conditions := make([]clientv3.Cmp, len(change.Conditions))
	for i, condition := range change.Conditions {
		conditions[i] = clientv3.Compare(clientv3.ModRevision(c.prefix+condition.Key), "=", c.toEtcd(condition.Revision))
	}
	writes := make([]clientv3.Op, len(change.Writes))
	var size int64
	for i, w := range change.Writes {
		size += int64(len(w.Key) + len(w.Value))
		switch key := c.prefix + w.Key; w.Op {
		case meta.Put:
			writes[i] = clientv3.OpPut(key, string(w.Value), clientv3.WithLease(clientv3.LeaseID(w.Lease)))
		case meta.Delete:
			writes[i] = clientv3.OpDelete(key)
		case meta.DeletePrefix:
			writes[i] = clientv3.OpDelete(key, clientv3.WithPrefix())
		}
	}
	var result outcome
	err := c.write(ctx, size, func(ctx context.Context) error {
		resp, err := c.etcd.Txn(ctx).If(conditions...).Then(writes...).Commit()
		if err != nil {
			result.resent = true
			return err
		}
		result.committed, result.revision = resp.Succeeded, c.fromEtcd(resp.Header.Revision)
		return nil
	})
	return result, err
}
