package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// txnCode is code for a request to the transaction coordinator, whose clients know
// PRODUCER_FENCED from the version fenced on.
func (c *call) txnCode(err error, fenced int16) int16 {
	if errors.Is(err, kerr.ProducerFenced) && c.header.Version < fenced {
		err = kerr.InvalidProducerEpoch
	}
	return c.code(err)
}

func appendPartitions(partitions []txn.Partition, topic string, indexes []int32) []txn.Partition {
	for _, index := range indexes {
		partitions = append(partitions, txn.Partition{Topic: topic, Index: index})
	}
	return partitions
}

// An admission is how a request's version lets writes into a transaction.
type admission struct {
	id string
	// adds is set in transaction version 2, where a write adds its partition. Before, the
	// client has done that, and the leader only verifies it.
	adds bool
	// abortable is set if the client knows TRANSACTION_ABORTABLE.
	abortable bool
	// beforeWait, unless nil, runs before a coordinator is asked.
	beforeWait func()
}

// A write is a transactional batch on its way to a partition of this broker.
type write struct {
	partition *replica.Partition
	to        txn.Partition
	producer  record.Producer

	// Admit sets at most one of these.
	guard *tier.Guard
	err   error
}

// admit makes sure that each write belongs to a transaction that is under way. One that
// did not would never get a marker, and would hold back read_committed consumers for good.
func (h *Handler) admit(ctx context.Context, a admission, writes []write) {
	if !a.adds && !h.replicas.Settings().Transactions.Verify {
		return
	}
	// Only a broken client has more than one producer in a request.
	checks := map[txn.Producer][]*write{}
	for i := range writes {
		w := &writes[i]
		guard, err := w.partition.Guard(w.producer, a.adds)
		if w.err = err; err != nil {
			continue
		}
		if w.guard = &guard; guard.Check {
			producer := txn.Producer{ID: w.producer.ID, Epoch: w.producer.Epoch}
			checks[producer] = append(checks[producer], w)
		}
	}
	if len(checks) == 0 {
		return
	}
	if a.beforeWait != nil {
		a.beforeWait()
	}
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	for producer, some := range checks {
		add := txn.Addition{ID: a.id, Producer: producer, VerifyOnly: !a.adds}
		for _, w := range some {
			add.Partitions = append(add.Partitions, w.to)
		}
		for i, err := range h.txns.Confirm(ctx, add) {
			if err != nil {
				some[i].guard, some[i].err = nil, a.refusal(err)
			}
		}
	}
}

// refusal puts a coordinator's error in the terms that a partition's clients know.
func (a admission) refusal(err error) error {
	switch kind := kafkaError(err, kerr.NetworkException); {
	case kind == kerr.ProducerFenced:
		return meta.Refuse(kerr.InvalidProducerEpoch, "a later epoch of transactional id %q has begun", a.id)
	case kind == kerr.TransactionAbortable && !a.abortable:
		return meta.Refuse(kerr.InvalidTxnState, "the partition has not been added to the transaction")
	case kind == kerr.ConcurrentTransactions && a.adds:
		return kind
	case kind.Retriable, kind == kerr.ConcurrentTransactions, kind == kerr.OperationNotAttempted:
		// Every client retries this, without a doubt about the leader.
		return meta.Refuse(kerr.NotEnoughReplicas, "cannot confirm the transaction with its coordinator: %v", err)
	}
	return err
}
