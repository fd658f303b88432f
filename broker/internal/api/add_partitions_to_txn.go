// AddPartitionsToTxn, versions 0 to 5. Clients send up to 3, and leaders the later ones.

package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/txn"
)

// The first versions of AddPartitionsToTxn with each feature.
const (
	addFenced      = 2 // of AddOffsetsToTxn too
	addFromLeaders = 4
)

type addedTopic = kmsg.AddPartitionsToTxnResponseTransactionTopic

func (c *call) addPartitionsToTxn(ctx context.Context, req *kmsg.AddPartitionsToTxnRequest, resp *kmsg.AddPartitionsToTxnResponse) {
	if req.Version >= addFromLeaders {
		for _, in := range req.Transactions {
			resp.Transactions = append(resp.Transactions, kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: in.TransactionalID, Topics: c.addPartitions(ctx, in)})
		}
		return
	}
	in := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		in.Topics = append(in.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range c.addPartitions(ctx, in) {
		out := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out.Partitions = append(out.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) addPartitions(ctx context.Context, in kmsg.AddPartitionsToTxnRequestTransaction) (topics []addedTopic) {
	add := txn.Addition{ID: in.TransactionalID, Producer: txn.Producer{ID: in.ProducerID, Epoch: in.ProducerEpoch}, VerifyOnly: in.VerifyOnly}
	for _, t := range in.Topics {
		add.Partitions = appendPartitions(add.Partitions, t.Topic, t.Partitions)
	}
	errs := c.forbidden(add.Partitions)
	if errs == nil {
		errs = c.txns.Add(ctx, add)
	}
	for _, t := range in.Topics {
		out := addedTopic{Topic: t.Topic}
		for i, index := range t.Partitions {
			out.Partitions = append(out.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: c.txnCode(errs[i], addFenced)})
		}
		topics, errs = append(topics, out), errs[len(t.Partitions):]
	}
	return topics
}

// forbidden returns an error for each partition if any is one that the sender may not add,
// or else nil. No transaction could end that waited for a marker in the coordinators' own log.
func (c *call) forbidden(partitions []txn.Partition) (errs []error) {
	barred := func(p txn.Partition) bool {
		return p.Topic == txn.Topic || meta.Internal(p.Topic) && c.header.Version < addFromLeaders
	}
	if !slices.ContainsFunc(partitions, barred) {
		return nil
	}
	im := c.replicas.Image()
	for _, p := range partitions {
		switch {
		case barred(p):
			errs = append(errs, kerr.TopicAuthorizationFailed)
		case im.Topic(p.Topic).Partition(p.Index) == nil:
			errs = append(errs, kerr.UnknownTopicOrPartition)
		default:
			errs = append(errs, kerr.OperationNotAttempted)
		}
	}
	return errs
}
