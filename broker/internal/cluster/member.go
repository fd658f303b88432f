package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// Registration is what a starting broker says of itself.
type Registration = meta.Registration

// Register makes this process the broker r.NodeID and keeps it live until
// Close. The caller holds the locks on r.Directories, and calls it once.
//
// When it returns, Image shows the registration, and no image from then on
// shows this broker leading in an epoch that an earlier process led in.
func (c *Cluster) Register(ctx context.Context, r Registration) (meta.Member, error) {
	if err := c.outwait(ctx, r); err != nil {
		return meta.Member{}, err
	}
	var self *meta.Broker
	err := c.join(ctx, r.NodeID, func(im *meta.Image, lease int64) (change meta.Change, err error) {
		if b := rival(im, r); b != nil {
			return change, taken(b)
		}
		self, change = im.Register(r, lease)
		return change, nil
	})
	if err != nil {
		return meta.Member{}, err
	}
	c.self.Store(self)
	c.contact.note(time.Now(), c.ttl)
	c.wg.Go(func() { c.keepAlive(self) })
	first, err := c.reserveProducerIDs(ctx)
	if err != nil {
		return meta.Member{}, err
	}
	c.wg.Go(func() { c.supplyProducerIDs(first) })
	return self.Member(), nil
}

// rival returns the live broker that has r's id on other directories, or nil.
func rival(im *meta.Image, r Registration) *meta.Broker {
	if b := im.Broker(r.NodeID); b != nil && b.Live && !b.SharesDirectory(r.Directories) {
		return b
	}
	return nil
}

// outwait gives a rival's lease time to run out: it may be this broker's own
// last process, which died and whose disks were replaced. Each new leader of etcd
// prolongs every lease, so only one that lasts within a term has been renewed.
func (c *Cluster) outwait(ctx context.Context, r Registration) error {
	var term uint64
	for b := rival(c.Image(), r); b != nil; b = rival(c.Image(), r) {
		var lease *clientv3.LeaseTimeToLiveResponse
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			lease, err = c.etcd.TimeToLive(ctx, clientv3.LeaseID(b.Lease))
			return err
		})
		if err != nil || lease.RaftTerm == term && lease.TTL >= 0 {
			return err
		}
		if term == 0 {
			c.log.Info("a broker with this id and other log dirs was live; waiting for its lease to end", "id", b.ID)
		}
		term = lease.RaftTerm
		// etcd rounds the remainder down, and looks for expired leases twice a second.
		if err := c.awaitRival(ctx, r, time.Duration(max(0, lease.TTL)+2)*time.Second); err != nil {
			return err
		}
	}
	return nil
}

// awaitRival returns when r has no rival, or after patience.
func (c *Cluster) awaitRival(ctx context.Context, r Registration, patience time.Duration) error {
	for expired := time.After(patience); ; {
		changed := c.Changed()
		if rival(c.Image(), r) == nil {
			return nil
		}
		select {
		case <-changed:
		case <-expired:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// join takes a lease and commits the change that makes broker id live under it.
func (c *Cluster) join(ctx context.Context, id int32, plan func(im *meta.Image, lease int64) (meta.Change, error)) error {
	defer c.renewMeanwhile(ctx)()
	for {
		err := c.write(ctx, 0, func(ctx context.Context) error {
			granted, err := c.etcd.Grant(ctx, int64(c.ttl/time.Second))
			if err == nil {
				c.lease.Store(int64(granted.ID))
			}
			return err
		})
		if err != nil {
			return err
		}
		lease := c.lease.Load()
		revision, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
			if b := im.Broker(id); b != nil && b.Lease == lease {
				return meta.Change{}, nil
			}
			return plan(im, lease)
		})
		if err == nil {
			_, err = c.Await(ctx, revision)
		}
		if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
}

// Process returns the broker as this process registered it.
func (c *Cluster) Process() *meta.Broker { return c.self.Load() }

// MarkStopping tells the controller to move what it can off this broker. A
// broker whose lease has ended needs no mark, and does not take a new lease.
func (c *Cluster) MarkStopping(ctx context.Context) error {
	c.stopping.Store(true)
	_, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		if b := im.Broker(c.Self().ID); b.Active() {
			return b.Stop(), nil
		}
		return meta.Change{}, nil
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}

// registered reports whether self is its broker's latest process in im.
func registered(im *meta.Image, self *meta.Broker) bool {
	b := im.Broker(self.ID)
	return b != nil && b.Start == self.Start
}

func taken(b *meta.Broker) error {
	where := ""
	for _, e := range b.Endpoints {
		where = max(where, fmt.Sprintf(" at %s:%d", e.Host, e.Port))
	}
	return fmt.Errorf("another broker with id %d is running%s: give this one its own node.id, or stop the other", b.ID, where)
}

func replaced(self *meta.Broker) error {
	return fmt.Errorf("broker %d was removed from the cluster, or another process has registered as it and replaced this one: "+
		"give each broker its own node.id", self.ID)
}
