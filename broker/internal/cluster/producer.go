package cluster

import (
	"context"

	"github.com/firn/firn/broker/internal/meta"
)

// producerBlock is the reserved ids that this process has yet to hand out.
type producerBlock struct {
	turn      chan struct{} // a lock that a caller can give up waiting for
	next, end int64         // end is exclusive
}

// NextProducerID returns an id that no producer of this cluster has had. Only
// one call in [meta.ProducerIDBlock] needs etcd.
func (c *Cluster) NextProducerID(ctx context.Context) (int64, error) {
	block := &c.producers
	select {
	case block.turn <- struct{}{}:
		defer func() { <-block.turn }()
	case <-ctx.Done():
		return 0, c.interrupted(ctx, nil)
	}
	if block.next == block.end {
		// A reservation that went unanswered may be anyone's, so it is skipped.
		var first int64
		_, err := c.update(ctx, func(im *meta.Image, _ bool) (change meta.Change, _ error) {
			first, change = im.ReserveProducerIDs()
			return change, nil
		})
		if err != nil {
			return 0, err
		}
		block.next, block.end = first, first+meta.ProducerIDBlock
	}
	block.next++
	return block.next - 1, nil
}
