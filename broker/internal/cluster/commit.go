package cluster

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// Outcome is what became of a change.
type Outcome struct {
	Committed bool // by the last try
	Resent    bool // an earlier try went unanswered
	Revision  int64
}

// Commit sends the same transaction until etcd answers. A read could not settle
// an unanswered one, which may still be on its way. A failed condition does:
// revisions only rise, so from then on no copy of it can succeed.
func (c *Cluster) Commit(ctx context.Context, change meta.Change) (Outcome, error) {
	conditions, writes, size := transaction(change, c.prefix, c.origin)
	var result Outcome
	err := c.write(ctx, size, func(ctx context.Context) error {
		resp, err := c.etcd.Txn(ctx).If(conditions...).Then(writes...).Commit()
		if err != nil {
			result.Resent = true
			return err
		}
		result.Committed, result.Revision = resp.Succeeded, c.origin.fromEtcd(resp.Header.Revision)
		return nil
	})
	return result, err
}

// transaction puts a change in etcd's terms, and counts the bytes that it writes.
func transaction(change meta.Change, prefix string, o origin) (conditions []clientv3.Cmp, writes []clientv3.Op, size int64) {
	conditions = make([]clientv3.Cmp, len(change.Conditions))
	for i, condition := range change.Conditions {
		conditions[i] = clientv3.Compare(clientv3.ModRevision(prefix+condition.Key), "=", o.toEtcd(condition.Revision))
	}
	writes = make([]clientv3.Op, len(change.Writes))
	for i, w := range change.Writes {
		size += int64(len(w.Key) + len(w.Value))
		switch key := prefix + w.Key; w.Op {
		case meta.Put:
			writes[i] = clientv3.OpPut(key, string(w.Value), clientv3.WithLease(clientv3.LeaseID(w.Lease)))
		case meta.Delete:
			writes[i] = clientv3.OpDelete(key)
		case meta.DeletePrefix:
			writes[i] = clientv3.OpDelete(key, clientv3.WithPrefix())
		}
	}
	return conditions, writes, size
}
