// ListTransactions, versions 0 to 2.

package api

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/txn"
)

func (c *call) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse) {
	if !c.hold(describedBytes * c.txns.Count()) {
		return
	}
	filter, err := transactionFilter(req, resp)
	var all []txn.Listing
	if err == nil {
		all, err = c.txns.List(ctx, filter)
	}
	resp.ErrorCode = c.code(err)
	for _, l := range all {
		if !c.client.May(acl.Describe, acl.TransactionalID(l.ID)) {
			continue
		}
		if !c.hold(len(l.ID)) {
			return
		}
		resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: l.ID, ProducerID: l.ProducerID, TransactionState: l.Phase.String(),
		})
	}
}

// transactionFilter names in resp the states that it does not know.
func transactionFilter(req *kmsg.ListTransactionsRequest, resp *kmsg.ListTransactionsResponse) (txn.Filter, error) {
	f := txn.Filter{OlderThanMillis: req.DurationFilterMillis}
	if len(req.StateFilters) > 0 {
		f.Phases = map[kmsg.TransactionState]bool{}
	}
	for name := range distinct(req.StateFilters, func(name string) string { return name }) {
		if phase, err := kmsg.ParseTransactionState(name); err == nil && phase.String() == name {
			f.Phases[phase] = true
		} else {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	if len(req.ProducerIDFilters) > 0 {
		f.ProducerIDs = map[int64]bool{}
	}
	for _, id := range req.ProducerIDFilters {
		f.ProducerIDs[id] = true
	}
	if pattern := req.TransactionalIDPattern; pattern != nil && *pattern != "" {
		// It is compiled alone first, so that it cannot close the group around it.
		_, err := regexp.Compile(*pattern)
		if err == nil {
			f.Pattern, err = regexp.Compile("^(?:" + *pattern + ")$")
		}
		if err != nil {
			resp.UnknownStateFilters = nil
			return f, kerr.InvalidRegularExpression
		}
	}
	return f, nil
}
