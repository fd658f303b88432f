package cluster

import (
	"context"
	"errors"

	"github.com/firn/firn/broker/internal/meta"
)

// spareProducerIDs are still in hand when the next block is reserved, so that
// new producers can start while etcd is down or full.
const spareProducerIDs = meta.ProducerIDBlock / 2

// NextProducerID returns an id that no producer of this cluster has had. It waits
// for etcd only if this process has run out. Register comes first.
func (c *Cluster) NextProducerID(ctx context.Context) (int64, error) {
	select {
	case id := <-c.producerIDs:
		return id, nil
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	return 0, c.interrupted(ctx, errors.Unwrap(c.Trouble()))
}

// SpareProducerID is NextProducerID that does not wait.
func (c *Cluster) SpareProducerID() (id int64, ok bool) {
	select {
	case id = <-c.producerIDs:
		return id, true
	default:
		return 0, false
	}
}

// supplyProducerIDs hands out the block that begins at first, and then others.
func (c *Cluster) supplyProducerIDs(first int64) {
	// A reservation fails only with the cluster.
	for err := error(nil); err == nil; first, err = c.reserveProducerIDs(c.ctx) {
		for i := range int64(meta.ProducerIDBlock) {
			select {
			case c.producerIDs <- first + i:
			case <-c.ctx.Done():
				return
			}
		}
	}
}

// reserveProducerIDs skips a reservation that went unanswered, which may be anyone's.
func (c *Cluster) reserveProducerIDs(ctx context.Context) (first int64, err error) {
	_, err = c.update(ctx, func(im *meta.Image, _ bool) (change meta.Change, _ error) {
		first, change = im.ReserveProducerIDs()
		return change, nil
	})
	return first, err
}
