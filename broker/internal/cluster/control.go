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
func (w Writer) Controls(im *meta.Image) bool {
	self := w.conn.Process()
	return self != nil && im.Controller == self.ID && registered(im, self)
}

// Campaign makes this broker the controller if it is live and there is none.
// The mirror tells who won.
func (w Writer) Campaign(ctx context.Context) error {
	self := w.conn.Process()
	_, err := w.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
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

// Resign gives up the controller's key, if this broker holds it, so that
// another need not wait for the lease to end.
func (c *Cluster) Resign(ctx context.Context) error {
	if !c.Controls(c.Image()) {
		return nil
	}
	_, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		if !c.Controls(im) {
			return meta.Change{}, nil
		}
		return im.Resign(), nil
	})
	return err
}

// Control commits the controller's transitions, which were planned on im, in
// batches, and skips a batch that relied on something that has changed since.
// It returns those that are known to have committed. The mirror shows the rest.
func (w Writer) Control(ctx context.Context, im *meta.Image, transitions []meta.Transition) (committed []meta.Transition, err error) {
	if !w.Controls(im) {
		return nil, ErrNotController
	}
	batches, err := im.ControllerBatch(transitions)
	if err != nil {
		return nil, err
	}
	outcomes, _, err := w.commitBatches(ctx, batches)
	for i, outcome := range outcomes {
		if outcome.Committed {
			committed = append(committed, transitions[i])
		}
	}
	return committed, err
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
