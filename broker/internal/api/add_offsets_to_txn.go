// AddOffsetsToTxn, versions 0 to 4.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/txn"
)

func (c *call) addOffsetsToTxn(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest, resp *kmsg.AddOffsetsToTxnResponse) {
	resp.ErrorCode = c.txnCode(c.addOffsets(ctx, req), addFenced)
}

func (c *call) addOffsets(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest) error {
	if err := c.checkTxnOffsets(req.TransactionalID, req.Group); err != nil {
		return err
	}
	// A producer adds the group before it looks for the group's coordinator.
	if c.ensure(ctx, c.internal[group.Topic]) != nil {
		return kerr.CoordinatorNotAvailable
	}
	index, err := c.groups.Locate(req.Group)
	if err != nil {
		return err
	}
	return c.txns.Add(ctx, txn.Addition{
		ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []txn.Partition{{Topic: group.Topic, Index: index}},
	})[0]
}
