// AddPartitionsToTxn, versions 0 to 5. Clients send up to 3, and leaders the later ones.

package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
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
		if c.denies(acl.ClusterAction, acl.Cluster, &resp.ErrorCode) {
			return
		}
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
	errs, refused := c.forbidden(add)
	if !refused {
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

// forbidden returns an error for each partition if any is one that the sender may not add.
func (c *call) forbidden(add txn.Addition) (errs []error, refused bool) {
	if c.header.Version < addFromLeaders {
		if err := c.client.Check(acl.Write, acl.TransactionalID(add.ID)); err != nil {
			return slices.Repeat([]error{err}, len(add.Partitions)), true
		}
	}
	errs = make([]error, len(add.Partitions))
	for i, p := range add.Partitions {
		errs[i] = c.checkAddable(p.Topic)
	}
	if cmp.Or(errs...) == nil {
		return nil, false
	}
	im := c.replicas.Image()
	for i, p := range add.Partitions {
		switch {
		case errs[i] != nil:
		case im.Topic(p.Topic).Partition(p.Index) == nil:
			errs[i] = kerr.UnknownTopicOrPartition
		default:
			errs[i] = kerr.OperationNotAttempted
		}
	}
	return errs, true
}

// checkAddable trusts a leader to have checked its own client. No transaction could end
// that waited for a marker in the coordinators' own log.
func (c *call) checkAddable(topic string) error {
	switch fromLeader := c.header.Version >= addFromLeaders; {
	case topic == txn.Topic, meta.Internal(topic) && !fromLeader:
		return kerr.TopicAuthorizationFailed
	case fromLeader:
		return nil
	}
	return c.client.Check(acl.Write, acl.Topic(topic))
}
