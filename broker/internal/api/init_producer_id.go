// InitProducerId, versions 0 to 5.

package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/txn"
)

const (
	// producerIDTimeout bounds the wait for etcd when a block of ids has run out.
	producerIDTimeout = 5 * time.Second
	// initFenced is the first version with PRODUCER_FENCED.
	initFenced = 4
)

func (c *call) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	producer, err := c.newProducer(ctx, req)
	if err != nil {
		producer = txn.Nobody
	}
	resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = producer.ID, producer.Epoch, c.txnCode(err, initFenced)
}

func (c *call) checkProducer(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.client.Check(acl.Write, acl.TransactionalID(*transactionalID))
	case c.client.May(acl.IdempotentWrite, acl.Cluster), c.client.MayWriteSomeTopic():
		return nil
	}
	return c.client.Check(acl.IdempotentWrite, acl.Cluster)
}

// newProducer gives a fresh id even to a producer that has one, as Kafka does for any
// without a transactional id.
func (c *call) newProducer(ctx context.Context, req *kmsg.InitProducerIDRequest) (p txn.Producer, err error) {
	switch err := c.checkProducer(req.TransactionalID); {
	case err != nil:
		return p, err
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return p, kerr.InvalidRequest
	case req.TransactionalID != nil:
		return c.txns.Init(ctx, txn.Init{
			ID: *req.TransactionalID, TimeoutMillis: req.TransactionTimeoutMillis, Current: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		})
	}
	ctx, cancel := context.WithTimeout(ctx, producerIDTimeout)
	defer cancel()
	if p.ID, err = c.cluster.NextProducerID(ctx); kafkaError(err, nil) == kerr.RequestTimedOut {
		// Older Java producers take a timeout here as fatal.
		return p, kerr.CoordinatorLoadInProgress
	}
	return p, err
}
