package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// expectFenced has a producer whose transaction was aborted under it try to go
// on. It has written to partition 0 of its topic, and not to partition 1.
func (r *txnRig) expectFenced(x *harness.Transactor, topic string, atCommit *kerr.Error) {
	r.t.Helper()
	r.AwaitStable(topic)
	ctx, ends := r.t.Context(), r.Offsets(topic, harness.Latest)
	for _, err := range []error{x.Write(ctx, 0), x.Write(ctx, 1), x.StoreOffset(ctx)} {
		if !isFenced(err) {
			r.t.Errorf("%s got %v, and should be fenced", x.ID, err)
		}
	}
	if err := x.End(ctx, harness.Committed); !errors.Is(err, atCommit) {
		r.t.Errorf("%s got %v for its commit, want %v", x.ID, err, atCommit)
	}
	r.expectOffsets("the ends after a fenced producer's writes", r.Offsets(topic, harness.Latest), ends)
}

func isFenced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)
}

// transactional returns franz-go's own transactional producer.
func (r *txnRig) transactional(id string, flow harness.Flow, opts ...kgo.Opt) *kgo.Client {
	return r.Client(append(opts, flow.Opt(), kgo.TransactionalID(id), kgo.ProducerLinger(0))...)
}

func TestAZombieIsFencedWhoeverCoordinates(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{})
	j, ctx := r.journal("orders", [][]int32{{1, 2, 3}, {3, 1, 2}}), t.Context()

	// Each zombie leaves records and an offset in an open transaction.
	haunt := func(name string) (zombies []*harness.Transactor) {
		for _, flow := range harness.Flows() {
			x := r.Transactor(j, fmt.Sprint(name, "-", flow), flow, 0)
			r.must(errors.Join(x.Write(ctx, 0), x.StoreOffset(ctx), x.End(ctx, harness.Committed), x.Write(ctx, 0, 0), x.StoreOffset(ctx)))
			zombies = append(zombies, x)
		}
		return zombies
	}
	succeed := func(zombies []*harness.Transactor) (heirs []*harness.Transactor) {
		for _, x := range zombies {
			heirs = append(heirs, r.Transactor(j, x.ID, x.Flow, 0))
		}
		return heirs
	}
	expectSuccession := func(zombies, heirs []*harness.Transactor) {
		t.Helper()
		for i, x := range zombies {
			r.expectFenced(x, j.Topic, kerr.ProducerFenced)
			if err := x.Init(ctx, time.Minute); !errors.Is(err, kerr.ProducerFenced) {
				t.Errorf("%s asked for its id back, and got %v", x.ID, err)
			}
			r.must(heirs[i].Write(ctx, 0, 1))
			for _, outcome := range []harness.Outcome{harness.Aborted, harness.Committed} {
				if err := x.End(ctx, outcome); !isFenced(err) {
					t.Errorf("%s asked to have its heir's transaction %s, and got %v", x.ID, outcome, err)
				}
			}
			r.must(heirs[i].End(ctx, harness.Committed))
		}
	}

	zombies := haunt("calm")
	expectSuccession(zombies, succeed(zombies))

	// The coordinator, which also leads partition 0, dies after one takeover and before another.
	early, late := haunt("early"), haunt("late")
	heirs := succeed(early)
	r.bury(r.Broker(1))
	heirs = append(heirs, succeed(late)...)
	expectSuccession(append(early, late...), heirs)

	for _, flow := range harness.Flows() {
		id := fmt.Sprint("franz-", flow)
		zombie, txn := r.transactional(id, flow), j.Begin(id)
		r.must(zombie.BeginTransaction())
		r.must(zombie.ProduceSync(harness.Context(t), txn.Next(0, nil, 0)).FirstErr())
		r.Transactor(j, id, flow, 0)
		if err := zombie.EndTransaction(harness.Context(t), kgo.TryCommit); !isFenced(err) {
			t.Errorf("%s got %v for its commit", id, err)
		}
	}
	r.verifyHotAndCold(j)
}

func TestANewCoordinatorAbortsATransactionThatTimesOut(t *testing.T) {
	harness.OnlyFull(t)
	const timeout = 10 * time.Second
	r := startTxnRig(t, harness.ClusterSpec{})
	j, ctx := r.journal("orders", allLedBy(3).replicas(2)), t.Context()
	patient := r.Transactor(j, "patient", harness.Version2, 0)
	r.must(errors.Join(patient.Write(ctx, 1), patient.StoreOffset(ctx)))
	var idle []*harness.Transactor
	for _, flow := range harness.Flows() {
		idle = append(idle, r.Transactor(j, fmt.Sprint("idle-", flow), flow, timeout))
	}

	began := time.Now()
	for _, x := range idle {
		r.must(errors.Join(x.Write(ctx, 0), x.StoreOffset(ctx)))
	}
	r.bury(r.Broker(1))
	for _, x := range idle {
		r.awaitState(x.ID, "CompleteAbort")
		if waited := time.Since(began); waited < timeout-time.Millisecond {
			t.Errorf("%s was aborted after %v", x.ID, waited)
		}
		if got, want := r.Producers(j.Topic, 0)[x.ProducerID].CoordinatorEpoch, r.Partitions(stateTopic)[0].Epoch; got != want {
			t.Errorf("the marker of %s is of coordinator epoch %d, want the new one, %d", x.ID, got, want)
		}
	}
	r.must(patient.End(ctx, harness.Committed))

	// Nobody has taken the ids, so their producers may begin again. In version 2 a
	// commit looks like the retry of an abort.
	refusals := map[harness.Flow]*kerr.Error{harness.Older: kerr.ProducerFenced, harness.Version2: kerr.InvalidTxnState}
	for _, x := range idle {
		r.expectFenced(x, j.Topic, refusals[x.Flow])
		r.must(errors.Join(x.Init(ctx, time.Minute), x.Write(ctx, 0, 1), x.End(ctx, harness.Committed)))
	}
	r.verifyHotAndCold(j)
}
