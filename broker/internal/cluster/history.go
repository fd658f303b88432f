package cluster

import "context"

// historyRevisions is the most history that the embedded etcd holds for long.
const historyRevisions = 200

// compactHistory drops the revisions that the mirror has passed, which in the
// embedded etcd nobody else reads. etcd's own compactor would wake an idle
// process, and write to a full disk.
func (c *Cluster) compactHistory() {
	var compacted int64
	for c.ctx.Err() == nil {
		changed := c.Changed()
		if revision := c.Image().Revision; revision >= compacted+historyRevisions {
			// It fails only with the cluster, or if an earlier process got this far.
			_ = c.write(c.ctx, 0, func(ctx context.Context) error {
				_, err := c.etcd.Compact(ctx, revision)
				return err
			})
			compacted = revision
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		}
	}
}
