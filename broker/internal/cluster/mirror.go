package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	loadPage      = 5000 // keys
	auditInterval = 5 * time.Second
	// progressInterval is how long a waiter gives the watch before it asks for
	// progress, and again between requests, which etcd drops while it is busy.
	progressInterval = 20 * time.Millisecond
)

// view pairs an image with the channel that its successor closes.
type view struct {
	image   *meta.Image
	witness witness
	changed chan struct{}
}

// Image returns the mirror as it stands.
func (c *Cluster) Image() *meta.Image { return c.view.Load().image }

// Changed returns a channel that is closed at the next change. Call it before
// Image, so that no change falls between the two.
func (c *Cluster) Changed() <-chan struct{} { return c.view.Load().changed }

// Sync returns an image that shows all that etcd had committed at the call.
func (c *Cluster) Sync(ctx context.Context) (*meta.Image, error) {
	revision, _, err := c.revision(ctx)
	if err != nil {
		return nil, err
	}
	return c.Await(ctx, revision)
}

// revision reads etcd's current revision, and stops the broker if etcd went back.
func (c *Cluster) revision(ctx context.Context) (revision int64, compacted bool, err error) {
	err = c.retry(ctx, func(ctx context.Context) (err error) {
		revision, err = c.compare(ctx)
		return err
	})
	if errors.Is(err, rpctypes.ErrCompacted) {
		return revision, true, nil
	}
	return revision, false, err
}

// Await waits for the mirror to reach revision. That may belong to a key of
// someone else, of which the watch hears nothing unless it asks.
func (c *Cluster) Await(ctx context.Context, revision int64) (*meta.Image, error) {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	ask := time.NewTicker(progressInterval)
	defer ask.Stop()
	for {
		v := c.view.Load()
		if v.image.Revision >= revision {
			return v.image, nil
		}
		select {
		case <-v.changed:
		case <-ask.C:
			_ = c.etcd.RequestProgress(ctx) // asked again at the next tick
		case <-ctx.Done():
			return nil, c.interrupted(ctx, nil)
		}
	}
}

// mirror is the only writer of c.view once Connect has loaded it.
func (c *Cluster) mirror() {
	for c.ctx.Err() == nil {
		err := c.follow()
		if errors.Is(err, rpctypes.ErrCompacted) {
			c.log.Info("etcd has compacted changes that this broker missed; loading its state afresh")
			_ = c.load(c.ctx) // if it fails, follow finds the same again
		} else {
			sleep(c.ctx, 5*firstPause)
		}
	}
}

// follow applies changes from the image's revision on, until the watch ends.
func (c *Cluster) follow() error {
	defer c.doubts.Add(1)
	if _, compacted, err := c.revision(c.ctx); err != nil {
		return err
	} else if compacted {
		return rpctypes.ErrCompacted
	}
	var auditor sync.WaitGroup
	defer auditor.Wait()
	ctx, cancel := c.bind(context.Background())
	defer cancel()
	auditor.Go(func() {
		defer cancel()
		c.audit(ctx)
	})
	for resp := range c.etcd.Watch(ctx, c.prefix, clientv3.WithPrefix(), clientv3.WithRev(c.origin.toEtcd(c.Image().Revision)+1)) {
		if err := resp.Err(); err != nil {
			return err
		}
		if err := c.advance(resp); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *Cluster) advance(resp clientv3.WatchResponse) error {
	// Next to events, the header's revision may run ahead of what was sent.
	revision := c.origin.fromEtcd(resp.Header.Revision)
	events := make([]meta.Event, len(resp.Events))
	for i, e := range resp.Events {
		events[i] = c.event(e.Kv)
		events[i].Deleted = e.Type == clientv3.EventTypeDelete
		if revision = events[i].Revision; events[i].Key == originKey && !events[i].Deleted {
			return c.unreadable(errCopying)
		}
	}
	v := c.view.Load()
	if revision <= v.image.Revision {
		return nil
	}
	im, err := v.image.Apply(events, revision)
	if err != nil {
		return c.unreadable(err)
	}
	return c.publish(im, v.witness.after(events))
}

// audit returns if etcd answers while the watch stays behind. Its requests for
// progress also keep a quiet mirror ahead of compaction.
func (c *Cluster) audit(ctx context.Context) {
	for sleep(ctx, auditInterval) {
		revision, _, err := c.revision(ctx)
		if err != nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, auditInterval)
		_, err = c.Await(limited, revision)
		cancel()
		if err != nil {
			return
		}
		c.checkAlarm(ctx)
	}
}

// load replaces the image with every key as it is at one revision.
func (c *Cluster) load(ctx context.Context) error {
	kvs, revision, err := c.readAll(ctx)
	for errors.Is(err, rpctypes.ErrCompacted) {
		kvs, revision, err = c.readAll(ctx)
	}
	if err != nil {
		return err
	}
	if err := c.adoptOrigin(kvs); err != nil {
		return c.unreadable(err)
	}
	v, keys := c.view.Load(), make([]meta.Event, len(kvs))
	for i, kv := range kvs {
		if keys[i] = c.event(kv); keys[i].Key == v.witness.key && keys[i].Revision < v.witness.revision {
			return c.rolledBack(v)
		}
	}
	im, err := v.image.Reload(keys, c.origin.fromEtcd(revision))
	if err != nil {
		return c.unreadable(err)
	}
	return c.publish(im, witness{}.after(keys))
}

func (c *Cluster) readAll(ctx context.Context) (kvs []*mvccpb.KeyValue, revision int64, err error) {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(c.prefix))
	for from := c.prefix; ; {
		var page *clientv3.GetResponse
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			page, err = c.etcd.Get(ctx, from, end, clientv3.WithRev(revision), clientv3.WithLimit(loadPage))
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		if kvs = append(kvs, page.Kvs...); !page.More {
			return kvs, revision, nil
		}
		from = string(kvs[len(kvs)-1].Key) + "\x00"
	}
}

func (c *Cluster) event(kv *mvccpb.KeyValue) meta.Event {
	return meta.Event{
		Key: string(kv.Key[len(c.prefix):]), Value: kv.Value,
		Created: c.origin.fromEtcd(kv.CreateRevision), Revision: c.origin.fromEtcd(kv.ModRevision), Lease: kv.Lease,
	}
}

func (c *Cluster) unreadable(err error) error {
	return c.Fail(fmt.Errorf("%s, under %s: %w", c.etcd.name, c.prefix, err))
}

// publish makes im the mirror, unless it is one that this process must not act on.
func (c *Cluster) publish(im *meta.Image, w witness) error {
	if was := c.Image().Cluster; was.ID != "" && was != im.Cluster {
		return c.Fail(fmt.Errorf("%s no longer holds generation %d of cluster %s under %s", c.etcd.name, was.Generation, was.ID, c.prefix))
	}
	// In a later image, partitions led by this id are led by the other process.
	if self := c.self.Load(); self != nil && !registered(im, self) {
		return c.Fail(replaced(self))
	}
	close(c.view.Swap(&view{image: im, witness: w, changed: make(chan struct{})}).changed)
	return nil
}
