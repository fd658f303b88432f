package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// The brokers of a drill, by role. The group coordinator leads partition 1 too.
const (
	txnCoordinator   = 1
	groupCoordinator = 2
	partitionLeader  = 3
)

// A drill is four transactions side by side: a commit and an abort in each flow.
type drill struct {
	*txnRig
	orders  *harness.Journal
	runners []runner

	victim *harness.Broker
	done   int      // how many of a transaction's actions all have begun
	ending []func() // wait for the answers to EndTxn
}

// The actions of a transaction, in order.
const (
	addPartitions = iota + 1
	writeRecords
	storeOffsets
	writeMore
	askToEnd
)

// A step brings a drill's transactions to one point, keeps them there, and shows
// that they are there.
type step struct {
	name  string
	reach func(*drill)
}

var steps = []step{
	{"partitions added", func(d *drill) {
		d.through(addPartitions)
		d.awaitCoordinator(func(runner) string { return "Ongoing" })
	}},
	{"records written", func(d *drill) {
		d.through(writeRecords)
		d.awaitMarkers(d.orders.Topic, 0)
	}},
	{"offsets stored", func(d *drill) {
		d.through(storeOffsets)
		d.awaitMarkers(offsetsTopic, 0)
	}},
	{"decision not replicated", func(d *drill) {
		d.through(writeMore)
		d.Hold(kmsg.Fetch, d.Broker(txnCoordinator))
		d.through(askToEnd)
		d.awaitUnreplicated(func(x runner) (string, string) { return x.state("Prepare"), "Ongoing" })
	}},
	{"no marker sent", func(d *drill) {
		d.decide(d.Brokers...)
		d.awaitMarkersOf(groupCoordinator)
		d.awaitMarkersOf(partitionLeader)
	}},
	{"some markers written", func(d *drill) {
		marked, unmarked := int32(groupCoordinator), int32(partitionLeader)
		if d.victim.ID == unmarked {
			marked, unmarked = unmarked, marked
		}
		d.decide(d.Broker(unmarked))
		d.awaitMarkersOf(marked, 1, 2, 3)
		d.awaitMarkersOf(unmarked)
	}},
	{"markers not replicated", func(d *drill) {
		release := d.decide(d.Brokers...)
		d.Hold(kmsg.Fetch, d.Others(d.Broker(txnCoordinator))...)
		release()
		d.awaitMarkersOf(groupCoordinator, groupCoordinator)
		d.awaitMarkersOf(partitionLeader, partitionLeader)
	}},
	{"all markers written", func(d *drill) {
		release := d.decide(d.Brokers...)
		d.Hold(kmsg.Fetch, d.Broker(txnCoordinator))
		release()
		d.awaitMarkersOf(groupCoordinator, 1, 2, 3)
		d.awaitMarkersOf(partitionLeader, 1, 2, 3)
		d.awaitUnreplicated(func(x runner) (string, string) { return x.state("Complete"), x.state("Prepare") })
	}},
}

func TestTransactionsSurviveAKillAtEachStep(t *testing.T) {
	if !harness.Full() {
		d := startDrill(t)
		d.killAt(txnCoordinator, "some markers written")
		d.killAt(groupCoordinator, "markers not replicated")
		return
	}
	t.Parallel()
	for name, victim := range map[string]int32{"transaction coordinator": txnCoordinator, "group coordinator": groupCoordinator, "leader": partitionLeader} {
		t.Run(name, func(t *testing.T) {
			d := startDrill(t)
			for _, s := range steps {
				d.killAt(victim, s.name)
			}
			d.revive()
			d.ExpectEqualReplicas(d.orders.Topic)
			d.VerifyTransactions(d.orders)
		})
	}
}

func startDrill(t *testing.T) *drill {
	d := &drill{txnRig: startTxnRig(t, harness.ClusterSpec{Cuttable: true})}
	d.orders = d.journal("orders", [][]int32{{partitionLeader, 1, 2}, {groupCoordinator, 3, 1}})
	d.runners = d.newRunners(d.orders)
	return d
}

// killAt runs one round of transactions, and leaves the victim down.
func (d *drill) killAt(victim int32, name string) {
	d.t.Logf("broker %d is to die with %s", victim, name)
	d.revive()
	d.victim, d.done = d.Broker(victim), 0
	steps[slices.IndexFunc(steps, func(s step) bool { return s.name == name })].reach(d)
	d.bury(d.victim)
	d.Heal()

	d.through(askToEnd)
	d.awaitAnswers()
	d.awaitCoordinator(func(x runner) string { return x.state("Complete") })
	d.verifyHotAndCold(d.orders)

	// Each id changes sides, so that a marker that strays into its next transaction shows.
	for i := 0; i < len(d.runners); i += 2 {
		d.runners[i].outcome, d.runners[i+1].outcome = d.runners[i+1].outcome, d.runners[i].outcome
	}
}

// through has every transaction take the actions that it has yet to, up to last.
func (d *drill) through(last int) {
	d.t.Helper()
	ctx := d.t.Context()
	for ; d.done < last; d.done++ {
		for _, x := range d.runners {
			switch d.done + 1 {
			case addPartitions:
				d.must(x.Add(ctx, 0))
				d.must(x.Add(ctx, 1))
			case writeRecords, writeMore:
				d.must(x.Write(ctx, 0, 1, 0, 1))
			case storeOffsets:
				d.must(x.StoreOffset(ctx))
			}
		}
		if d.done+1 == askToEnd {
			d.askToEnd()
		}
	}
}

func (d *drill) askToEnd() {
	for _, x := range d.runners {
		d.ending = append(d.ending, harness.InBackground(d.t, "end a transaction", func(ctx context.Context) error { return x.End(ctx, x.outcome) }))
	}
}

func (d *drill) awaitAnswers() {
	d.t.Helper()
	for _, finish := range d.ending {
		finish()
	}
	d.ending = nil
}

// decide has the outcomes acknowledged, while no marker reaches these brokers.
func (d *drill) decide(unmarked ...*harness.Broker) (release func()) {
	d.t.Helper()
	d.through(writeMore)
	release = d.Hold(kmsg.WriteTxnMarkers, unmarked...)
	d.through(askToEnd)
	d.awaitAnswers()
	d.awaitCoordinator(func(x runner) string { return x.state("Prepare") })
	return release
}

func (d *drill) awaitCoordinator(state func(runner) string) {
	d.t.Helper()
	for _, x := range d.runners {
		d.awaitState(x.ID, state(x))
	}
}

// awaitUnreplicated waits until the coordinator's disk has one state, and its
// followers' disks another.
func (d *drill) awaitUnreplicated(states func(runner) (leaders, followers string)) {
	d.t.Helper()
	for _, x := range d.runners {
		for _, b := range d.Brokers {
			leaders, want := states(x)
			if b.ID == txnCoordinator {
				want = leaders
			}
			d.until(fmt.Sprintf("broker %d has %s as %s", b.ID, x.ID, want), func() bool { return d.storedState(b, x.ID) == want })
		}
	}
}

// awaitMarkersOf is awaitMarkers for the partitions that a broker leads.
func (d *drill) awaitMarkersOf(leader int32, holders ...int32) {
	d.t.Helper()
	for _, topic := range []string{d.orders.Topic, offsetsTopic} {
		for partition, replicas := range d.homes[topic] {
			if replicas[0] == leader {
				d.awaitMarkers(topic, int32(partition), holders...)
			}
		}
	}
}

// awaitMarkers waits until just these brokers have the transactions' markers in
// a partition.
func (d *drill) awaitMarkers(topic string, partition int32, holders ...int32) {
	d.t.Helper()
	harness.Eventually(d.t, fmt.Sprintf("brokers %v have the markers in partition %d of %s", holders, partition, topic), func() error {
		for _, b := range d.Brokers {
			log := b.LocalLog(topic, partition)
			for _, x := range d.runners {
				if has := endsInMarker(log, x.ProducerID); has != slices.Contains(holders, b.ID) {
					return fmt.Errorf("for broker %d and %s that is %t", b.ID, x.ID, has)
				}
			}
		}
		return nil
	})
}
