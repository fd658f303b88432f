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
	changed chan struct{}
}

// Image returns the mirror as it stands.
func (c *Cluster) Image() *meta.Image { return c.view.Load().image }

// Changed returns a channel that is closed at the next change. Call it before
// Image, so that no change falls between the two.
func (c *Cluster) Changed() <-chan struct{} { return c.view.Load().changed }

// Sync returns an image that shows all that etcd had committed at the call.
func (c *Cluster) Sync(ctx context.Context) (*meta.Image, error) {
	revision, err := c.revision(ctx)
	if err != nil {
		return nil, err
	}
	return c.await(ctx, revision)
}

// revision reads etcd's current revision, and stops the broker if that went back.
func (c *Cluster) revision(ctx context.Context) (revision int64, err error) {
	seen := c.Image().Revision
	err = c.retry(ctx, func(ctx context.Context) error {
		resp, err := c.etcd.Get(ctx, c.prefix, clientv3.WithCountOnly())
		if err == nil {
			revision = resp.Header.Revision
		}
		return err
	})
	if err == nil && revision < seen {
		err = c.Fail(fmt.Errorf("%s is at revision %d, but this broker has seen revision %d: it was emptied or restored "+
			"from a backup; bring back its latest data before starting brokers again", c.etcd.name, revision, seen))
	}
	return revision, err
}

// await waits for the mirror to reach revision. That may belong to a key of
// someone else, of which the watch hears nothing unless it asks.
func (c *Cluster) await(ctx context.Context, revision int64) (*meta.Image, error) {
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
			_ = c.load(c.ctx) // fails only with the cluster
		} else {
			sleep(c.ctx, 10*firstPause)
		}
	}
}

// follow applies changes from the image's revision on, until the watch ends.
func (c *Cluster) follow() error {
	var auditor sync.WaitGroup
	defer auditor.Wait()
	ctx, cancel := c.bind(context.Background())
	defer cancel()
	auditor.Go(func() {
		defer cancel()
		c.audit(ctx)
	})
	for resp := range c.etcd.Watch(ctx, c.prefix, clientv3.WithPrefix(), clientv3.WithRev(c.Image().Revision+1)) {
		if err := resp.Err(); err != nil {
			return err
		}
		// Next to events, the header's revision may run ahead of what was sent.
		revision := resp.Header.Revision
		events := make([]meta.Event, len(resp.Events))
		for i, e := range resp.Events {
			events[i] = c.event(e.Kv)
			events[i].Deleted = e.Type == clientv3.EventTypeDelete
			revision = e.Kv.ModRevision
		}
		if im := c.Image(); revision > im.Revision {
			if err := c.publish(im.Apply(events, revision)); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// audit returns if etcd answers while the watch stays behind. Its requests for
// progress also keep a quiet mirror ahead of compaction.
func (c *Cluster) audit(ctx context.Context) {
	for sleep(ctx, auditInterval) {
		revision, err := c.revision(ctx)
		if err != nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, auditInterval)
		_, err = c.await(limited, revision)
		cancel()
		if err != nil {
			return
		}
	}
}

// load replaces the image with every key as it is at one revision.
func (c *Cluster) load(ctx context.Context) error {
	for {
		keys, revision, err := c.readAll(ctx)
		if err == nil {
			return c.publish(c.Image().Reload(keys, revision))
		}
		if !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
	}
}

func (c *Cluster) readAll(ctx context.Context) (keys []meta.Event, revision int64, err error) {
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
		for _, kv := range page.Kvs {
			keys = append(keys, c.event(kv))
		}
		if !page.More {
			return keys, revision, nil
		}
		from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}

func (c *Cluster) event(kv *mvccpb.KeyValue) meta.Event {
	return meta.Event{
		Key: string(kv.Key[len(c.prefix):]), Value: kv.Value,
		Created: kv.CreateRevision, Revision: kv.ModRevision, Lease: kv.Lease,
	}
}

// publish makes im the mirror, unless it is one that this process must not act on.
func (c *Cluster) publish(im *meta.Image, unreadable error) error {
	if unreadable != nil {
		return c.Fail(fmt.Errorf("%s, under %s: %w", c.etcd.name, c.prefix, unreadable))
	}
	if was := c.Image().Cluster; was.ID != "" && was != im.Cluster {
		return c.Fail(fmt.Errorf("%s no longer holds generation %d of cluster %s under %s", c.etcd.name, was.Generation, was.ID, c.prefix))
	}
	// In a later image, partitions led by this id are led by the other process.
	if self := c.self.Load(); self != nil && !registered(im, self) {
		return c.Fail(replaced(self))
	}
	close(c.view.Swap(&view{image: im, changed: make(chan struct{})}).changed)
	return nil
}
