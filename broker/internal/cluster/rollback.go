package cluster

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// A witness is the latest write that an image shows. An etcd that was restored
// soon passes the image's revision again, but it never regains that write.
type witness struct {
	key      string // relative to the prefix
	revision int64  // 0 if the key has been deleted since
}

// after returns the witness once events, in any order, have been applied.
func (w witness) after(events []meta.Event) witness {
	for _, e := range events {
		switch {
		case !e.Deleted && e.Revision >= w.revision:
			w = witness{e.Key, e.Revision}
		case e.Deleted && e.Key == w.key:
			w.revision = 0
		}
	}
	return w
}

// compare reads etcd's revision in one try, and stops the broker unless etcd's
// history holds the mirror. With the revision it returns ErrCompacted if the
// history no longer reaches back that far; only a reload can then tell.
func (c *Cluster) compare(ctx context.Context) (int64, error) {
	doubts, v := c.doubts.Load(), c.view.Load()
	resp, err := c.etcd.Get(ctx, c.prefix+v.witness.key, clientv3.WithRev(c.origin.toEtcd(v.image.Revision)), clientv3.WithKeysOnly())
	var written int64
	switch {
	case errors.Is(err, rpctypes.ErrCompacted):
		if resp, err = c.etcd.Get(ctx, c.prefix, clientv3.WithCountOnly()); err != nil {
			return 0, err
		}
		return c.origin.fromEtcd(resp.Header.Revision), rpctypes.ErrCompacted
	case errors.Is(err, rpctypes.ErrFutureRev):
		return 0, c.rolledBack(v)
	case err != nil:
		return 0, err
	case len(resp.Kvs) > 0:
		written = c.origin.fromEtcd(resp.Kvs[0].ModRevision)
	}
	if written != v.witness.revision {
		return 0, c.rolledBack(v)
	}
	c.settled.Store(doubts)
	return c.origin.fromEtcd(resp.Header.Revision), nil
}

func (c *Cluster) rolledBack(v *view) error {
	return c.Fail(fmt.Errorf("%s lacks changes that this broker has seen, up to revision %d, so it was emptied or restored from a backup. "+
		"The broker stops and has deleted nothing: bring back etcd's latest data before starting brokers again"+meta.KeepDisksAdvice,
		c.etcd.name, c.origin.toEtcd(v.image.Revision)))
}

// confirm comes before a write. If etcd has been out of touch it may have been
// restored, and a write could hide that from this broker and the others.
func (c *Cluster) confirm(ctx context.Context) error {
	if c.settled.Load() == c.doubts.Load() {
		return nil
	}
	revision, err := c.compare(ctx)
	if errors.Is(err, rpctypes.ErrCompacted) {
		_, err = c.Await(ctx, revision)
	}
	return err
}
