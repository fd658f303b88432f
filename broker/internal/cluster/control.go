package cluster

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/firn/firn/broker/internal/meta"
)

// ErrNotController refuses a write that only the controller may make.
var ErrNotController = errors.New("this broker is not the controller")

// Self returns the incarnation that Register gave this process.
func (c *Cluster) Self() meta.Member { return c.self.Load().Member() }

// Controls reports whether im shows this process as the controller.
func (c *Cluster) Controls(im *meta.Image) bool {
	self := c.self.Load()
	return self != nil && im.Controller == self.ID && registered(im, self)
}

// Campaign makes this broker the controller if it is live and there is none.
// The mirror tells who won.
func (c *Cluster) Campaign(ctx context.Context) error {
	self := c.self.Load()
	_, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		if im.Controller != meta.NoBroker || !registered(im, self) || !im.Live(self.Member()) {
			return meta.Change{}, nil
		}
		return im.Broker(self.ID).Campaign(), nil
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil // it was not live after all
	}
	return err
}

// Elect records elections that were planned on im, in batches, and skips a
// batch whose partitions have changed since. The mirror then shows the outcome.
func (c *Cluster) Elect(ctx context.Context, im *meta.Image, elections []meta.Election) error {
	if !c.Controls(im) {
		return ErrNotController
	}
	batches, err := im.Elect(elections)
	if err != nil {
		return err
	}
	for _, batch := range batches {
		if _, err := c.commit(ctx, batch); err != nil {
			return err
		}
	}
	_, err = c.Sync(ctx)
	return err
}

// RemoveTombstone forgets a deleted topic whose objects are gone.
func (c *Cluster) RemoveTombstone(ctx context.Context, id meta.TopicID) (int64, error) {
	return c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		switch {
		case !im.Deleted(id):
			return meta.Change{}, nil
		case !c.Controls(im):
			return meta.Change{}, ErrNotController
		}
		return im.RemoveTombstone(id), nil
	})
}
