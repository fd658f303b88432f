package txn

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/protocol/record"
)

// End is a request to commit or abort a producer's transaction.
type End struct {
	ID       string
	Producer Producer
	Commit   bool
	// Bump ends the producer's epoch too, as in transaction version 2. No late request of
	// this transaction can then pass for one of the next.
	Bump bool
}

// End returns, with the producer of the next transaction, once the outcome is certain.
// The markers follow.
func (c *Coordinator) End(ctx context.Context, req End) (Producer, error) {
	return call(ctx, c, req.ID, func(m *machine, s *coordinator.Step) (Producer, error) { return m.end(s, req) })
}

func (m *machine) end(s *coordinator.Step, req End) (Producer, error) {
	prepare, complete, tally := prepareAbort, completeAbort, &m.aborted
	if req.Commit {
		prepare, complete, tally = prepareCommit, completeCommit, &m.committed
	}
	e := m.entries[req.ID]
	if e == nil {
		return Nobody, kerr.InvalidProducerIDMapping
	}
	// A request that names the producer of the last decision can only be a retry.
	retry, current := req.Producer == e.Producer, req.Producer == e.Producer
	if req.Bump {
		retry = req.Producer == e.former && e.Phase != ongoing && e.Phase != empty
	}
	switch {
	case retry && (e.Phase == prepare || e.Phase == complete):
		return e.next(), nil
	case retry && e.Phase != ongoing:
		return Nobody, kerr.InvalidTxnState
	case e.decided() && req.Producer == e.next():
		return Nobody, e.wait()
	case req.Producer.ID != e.ID:
		return Nobody, kerr.InvalidProducerIDMapping
	case !current:
		return Nobody, kerr.ProducerFenced
	case e.decided():
		return Nobody, e.wait()
	case e.Phase != ongoing && req.Commit:
		return Nobody, kerr.InvalidTxnState
	}
	// A producer whose first write failed cannot know whether its transaction began, so
	// one that did not can be aborted too.
	if req.Bump {
		return m.decide(s, e, prepare, nextEpoch, tally)
	}
	return m.decide(s, e, prepare, sameEpoch, tally)
}

// next returns the producer of the transaction after the one that is decided.
func (s *State) next() Producer {
	if s.nextID != none {
		return Producer{ID: s.nextID}
	}
	return s.Producer
}

// succession is what a decision does to the producer's epoch.
type succession int

const (
	sameEpoch succession = iota
	nextEpoch            // which the producer may learn by asking again
	fence                // the next epoch is a rival's
)

// decide writes the outcome of e's transaction, and returns the producer of the next.
func (m *machine) decide(s *coordinator.Step, e *entry, phase kmsg.TransactionState, then succession, tally *atomic.Int64) (Producer, error) {
	decision := e.State
	if decision.Phase, decision.bumped = phase, then != sameEpoch; e.Phase != ongoing {
		decision.Started = s.Now.UnixMilli()
	}
	if decision.bumped {
		next, err := m.successor(e.Producer)
		if err != nil {
			return Nobody, err
		}
		if decision.former, decision.Epoch = e.Producer, e.Epoch+1; next.ID != e.ID {
			decision.nextID = next.ID
		}
		if then == fence {
			decision.former = Nobody
		}
	}
	write(s, e.id, decision)
	m.finish(s, e, decision, tally)
	return decision.next(), nil
}

// finish has the markers of a decision sent once the step is committed, and then
// completes it. Tally, unless nil, counts it.
func (m *machine) finish(s *coordinator.Step, e *entry, decision State, tally *atomic.Int64) {
	e.delivering = true
	marker := record.Marker{ProducerID: decision.ID, ProducerEpoch: decision.Epoch, Commit: decision.Phase == prepareCommit, Bumped: decision.bumped}
	completed := decision
	completed.Producer, completed.Phase, completed.Partitions, completed.nextID = decision.next(), completeAbort, nil, none
	if marker.Commit {
		completed.Phase = completeCommit
	}
	s.Then(func(ctx context.Context, epoch int32) func(*coordinator.Step) {
		if tally != nil {
			tally.Add(1)
		}
		if marker.CoordinatorEpoch = epoch; !m.deliver(ctx, marker, decision.Partitions) {
			return nil
		}
		return func(s *coordinator.Step) { write(s, e.id, completed) }
	})
}
