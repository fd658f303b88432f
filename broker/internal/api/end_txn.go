// EndTxn, versions 0 to 5.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/txn"
)

// The first versions of EndTxn with each feature.
const (
	endFenced = 2
	endBumps  = 5
)

func (c *call) endTxn(ctx context.Context, req *kmsg.EndTxnRequest, resp *kmsg.EndTxnResponse) {
	if c.denies(acl.Write, acl.TransactionalID(req.TransactionalID), &resp.ErrorCode) {
		return
	}
	next, err := c.txns.End(ctx, txn.End{
		ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Commit: req.Commit, Bump: req.Version >= endBumps,
	})
	if resp.ErrorCode = c.txnCode(err, endFenced); err == nil {
		resp.ProducerID, resp.ProducerEpoch = next.ID, next.Epoch
	}
}
