package cluster

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// historyRevisions is the most history that the embedded etcd holds for long.
const historyRevisions = 200

// compactEmbedded drops the revisions that the mirror has passed, which in the
// embedded etcd nobody else reads. etcd's own compactor would wake an idle
// process, and write to a full disk.
func (c *Cluster) compactEmbedded() {
	var compacted int64
	for c.ctx.Err() == nil {
		changed := c.Changed()
		if revision := c.Image().Revision; revision >= compacted+historyRevisions {
			// It fails only with the cluster, or if an earlier process got this far.
			_ = c.write(c.ctx, 0, func(ctx context.Context) error { return c.compact(ctx, revision) })
			compacted = revision
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		}
	}
}

// compactExternal has the controller drop the history that is older than keep.
// Every broker notes the revisions, so that a new controller carries on.
func (c *Cluster) compactExternal(keep time.Duration) {
	var compacted int64
	var denied bool
	for old := c.Image().Revision; sleep(c.ctx, keep); old = c.Image().Revision {
		if old == compacted || !c.Controls(c.Image()) {
			continue
		}
		ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
		err := c.confirm(ctx)
		if err == nil {
			err = c.compact(ctx, old)
		}
		cancel()
		// After any other error the next turn makes up for this one.
		switch {
		case err == nil, errors.Is(err, rpctypes.ErrCompacted):
			compacted, denied = old, false
		case errors.Is(err, rpctypes.ErrPermissionDenied) && !denied:
			denied = true
			c.log.Warn(c.etcd.name + " does not let this user compact its history, which will grow until etcd is full: " +
				"run etcd with --auto-compaction-retention and write etcd.compaction.enable=false, or give the user the root role")
		}
	}
}

func (c *Cluster) compact(ctx context.Context, revision int64) error {
	_, err := c.etcd.Compact(ctx, c.origin.toEtcd(revision))
	return err
}
