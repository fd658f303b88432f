// InitProducerId, versions 0 to 5.

package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// producerIDTimeout bounds the wait for etcd when a block of ids has run out.
const producerIDTimeout = 5 * time.Second

func (c *call) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	id, err := c.newProducerID(ctx, req)
	if err != nil {
		resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = -1, -1, c.code(err)
		return
	}
	resp.ProducerID, resp.ProducerEpoch = id, 0
}

// newProducerID gives a fresh id even to a producer that has one, as Kafka does
// for any without a transactional id.
func (c *call) newProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) (int64, error) {
	switch {
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return 0, kerr.InvalidRequest
	case req.TransactionalID != nil && *req.TransactionalID == "":
		return 0, kerr.InvalidRequest
	case req.TransactionalID != nil:
		return 0, kerr.NotCoordinator
	}
	ctx, cancel := context.WithTimeout(ctx, producerIDTimeout)
	defer cancel()
	id, err := c.cluster.NextProducerID(ctx)
	if kafkaError(err, nil) == kerr.RequestTimedOut {
		// Older Java producers take a timeout here as fatal.
		return 0, kerr.CoordinatorLoadInProgress
	}
	return id, err
}
