// TxnOffsetCommit, versions 0 to 6.

package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/protocol/record"
)

// The first versions of TxnOffsetCommit with each feature.
const (
	txnCommitLoading   = 2 // COORDINATOR_LOAD_IN_PROGRESS
	txnCommitAbortable = 4
	txnCommitAdds      = 5
	txnCommitByTopicID = 6
)

func (c *call) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse) {
	if c.refuse(req, c.checkTxnOffsets(req.TransactionalID, req.Group)) {
		return
	}
	var offsets offsetList
	im := c.replicas.Image()
	for _, in := range req.Topics {
		t, missing := c.findOffsetTopic(acl.Read, im, in.Topic, in.TopicID, req.Version >= txnCommitByTopicID)
		out := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(in.Partitions))
		for i, p := range in.Partitions {
			out[i].Partition = p.Partition
			c.gather(&offsets, t, missing, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata, Timestamp: group.Default,
			}, &out[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: in.Topic, TopicID: in.TopicID, Partitions: out})
	}
	c.settle(offsets, func(offsets []group.Offset) error {
		err := c.commitInTransaction(ctx, req, offsets)
		if errors.Is(err, kerr.CoordinatorLoadInProgress) && req.Version < txnCommitLoading {
			return kerr.CoordinatorNotAvailable
		}
		return err
	})
}

func (c *call) commitInTransaction(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, offsets []group.Offset) error {
	index, err := c.groups.Locate(req.Group)
	if req.Group == "" || err != nil {
		return cmp.Or(err, error(kerr.InvalidGroupID))
	}
	p, err := c.replicas.Partition(group.Topic, index)
	if err != nil {
		return kerr.NotCoordinator
	}
	writes := []write{{
		partition: p, to: txn.Partition{Topic: group.Topic, Index: index},
		producer: record.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch, Sequence: -1},
	}}
	c.admit(ctx, admission{id: req.TransactionalID, adds: req.Version >= txnCommitAdds, abortable: req.Version >= txnCommitAbortable}, writes)
	switch err := writes[0].err; kafkaError(err, nil) {
	case nil:
	case kerr.NotLeaderForPartition, kerr.KafkaStorageError:
		return kerr.NotCoordinator
	case kerr.NotEnoughReplicas: // The group's coordinator is right, and need not be sought again.
		return kerr.CoordinatorLoadInProgress
	default:
		return err
	}
	if req.ProducerID < 0 { // No marker could ever end it.
		return kerr.InvalidProducerIDMapping
	}
	return c.groups.Commit(ctx, group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
		Version: req.Version, RetentionMillis: group.Default, Offsets: offsets,
		Transaction: &coordinator.Transaction{ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch, Guard: writes[0].guard},
	})
}
