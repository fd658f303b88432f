package txn

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// checkVersion is the AddPartitionsToTxn that brokers send each other.
const checkVersion = 5

// Confirm is Add for a leader that is about to append, wherever the id's coordinator is.
func (c *Coordinator) Confirm(ctx context.Context, req Addition) []error {
	to, err := c.coordinatorOf(req.ID)
	switch {
	case err != nil:
		return fill(make([]error, len(req.Partitions)), err)
	case to.ID == c.Settings.NodeID:
		return c.Add(ctx, req)
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.ID, ProducerID: req.Producer.ID, ProducerEpoch: req.Producer.Epoch, VerifyOnly: req.VerifyOnly,
	}
	ByTopic(req.Partitions, func(topic string, indexes []int32) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: indexes})
	})
	var resp kmsg.AddPartitionsToTxnResponse
	err = c.checks.Do(ctx, to, &kmsg.AddPartitionsToTxnRequest{Version: checkVersion, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{asked}}, &resp)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode) // as when this broker lacks ClusterAction
	}
	codes := map[Partition]int16{}
	for _, answer := range resp.Transactions {
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				codes[Partition{t.Topic, p.Partition}] = p.ErrorCode
			}
		}
	}
	return outcomes(req.Partitions, codes, err)
}

func (c *Coordinator) coordinatorOf(id string) (*meta.Broker, error) {
	partition, err := c.locate(id)
	if errors.Is(err, kerr.InvalidRequest) {
		return nil, err
	}
	im := c.Replicas.Image()
	if state := im.Topic(Topic).Partition(partition); err == nil && state != nil && im.Broker(state.Leader.ID) != nil {
		return im.Broker(state.Leader.ID), nil
	}
	return nil, kerr.CoordinatorNotAvailable
}
