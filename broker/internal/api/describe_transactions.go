// DescribeTransactions, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/txn"
)

func (c *call) describeTransactions(ctx context.Context, req *kmsg.DescribeTransactionsRequest, resp *kmsg.DescribeTransactionsResponse) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	for id := range distinct(req.TransactionalIDs, func(id string) string { return id }) {
		var state txn.State
		err := c.client.Check(acl.Describe, acl.TransactionalID(id))
		if err == nil {
			state, err = c.txns.Describe(ctx, id)
		}
		out := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: c.code(err)}
		if err == nil {
			out.State, out.TimeoutMillis, out.StartTimestamp = state.Phase.String(), state.TimeoutMillis, state.Started
			out.ProducerID, out.ProducerEpoch = state.ID, state.Epoch
		}
		txn.ByTopic(state.Partitions, func(topic string, indexes []int32) {
			if c.sees(topic) {
				out.Topics = append(out.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
			}
		})
		resp.TransactionStates = append(resp.TransactionStates, out)
	}
}
