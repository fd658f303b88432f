package cluster

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// keepAlive renews the lease, and takes a new one if it is lost. Only etcd can
// say that it is: a new etcd leader extends every lease.
func (c *Cluster) keepAlive(self *meta.Broker) {
	for sleep(c.ctx, c.ttl/4) {
		err := c.retry(c.ctx, c.renew)
		if c.ctx.Err() != nil {
			return
		}
		c.contact.note(time.Now(), c.ttl)
		if b := c.Image().Broker(self.ID); err == nil && b != nil && b.Lease == c.lease.Load() {
			continue
		}
		if c.stopping.Load() {
			return // it would come back as a broker that takes leaderships
		}
		c.log.Warn("this broker's lease in etcd ran out; registering again")
		err = c.join(c.ctx, self.ID, func(im *meta.Image, lease int64) (meta.Change, error) {
			if !registered(im, self) {
				return meta.Change{}, replaced(self)
			}
			return im.Revive(im.Broker(self.ID), lease), nil
		})
		if err != nil {
			c.stop(err)
		}
		c.contact.note(time.Now(), c.ttl)
	}
}

// renewMeanwhile stands in for keepAlive during a registration, which waits for
// the mirror. After an outage that can take longer than the new lease lasts.
func (c *Cluster) renewMeanwhile(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(ctx, c.ttl/4) {
			_ = c.renew(ctx) // The registration, or keepAlive, notices a lease that is lost.
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

func (c *Cluster) renew(ctx context.Context) error {
	// A renewal that hangs must leave time for another.
	ctx, cancel := context.WithTimeout(ctx, c.ttl/2)
	defer cancel()
	_, err := c.etcd.KeepAliveOnce(ctx, clientv3.LeaseID(c.lease.Load()))
	return err
}

// Doubt returns how much longer a missing lease may be the mark of an outage of
// etcd and not of a dead broker. An etcd that was frozen or out of reach ends
// every lease, and the first broker to return must give the others time to.
func (c *Cluster) Doubt() time.Duration { return c.contact.doubt(time.Now(), c.ttl) }

// contact is what this broker's own renewals show of etcd's outages.
type contact struct {
	mu       sync.Mutex
	last     time.Time // when etcd last answered
	restored time.Time // when it did so after a silence
}

// silent reports a gap that may have cost a healthy broker its lease, which
// takes three quarters of ttl or more. The caller holds mu.
func (c *contact) silent(now time.Time, ttl time.Duration) bool {
	return !c.last.IsZero() && now.Sub(c.last) > ttl*2/3
}

func (c *contact) note(now time.Time, ttl time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silent(now, ttl) {
		c.restored = now
	}
	c.last = now
}

func (c *contact) doubt(now time.Time, ttl time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silent(now, ttl) {
		return ttl
	}
	return max(0, c.restored.Add(ttl).Sub(now))
}
