package cluster

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestOnlyTheLeaderUploadsAndEveryReplicaEvicts(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	plan, blind := ledInTurn(0), r.Broker(3)
	follows := func(req storeproxy.Request) bool { return plan(harness.NumberEnding(path.Dir(req.Key))) != blind.ID }
	denied := r.stores[blind.ID].Inject(storeproxy.Fault{Refuse: storeproxy.InternalError}, objectsOf("orders", "manifest"), follows)
	ledger := r.topic("orders", plan, harness.EvictAtOnce())
	r.write(ledger, 16)

	r.awaitEvicted("orders", r.Others(blind)...)
	r.until("a follower has failed to read manifests", func() bool { return denied.Hits() > r.partitions })
	_, followed := r.ledBy(blind, "orders")
	for _, partition := range followed {
		if bases := blind.LocalSegments("orders", partition); bases[0] != 0 {
			t.Errorf("a follower that has read no manifest of partition %d has segments at %v", partition, bases)
		}
	}
	denied.Lift()
	r.awaitEvicted("orders", r.Brokers...)
	r.awaitLocal("orders", "every replica has evicted", r.Brokers, func(_ int32, bases []int64) bool { return bases[0] > 0 })

	r.awaitSwept("orders")
	for id, store := range r.stores {
		for _, req := range store.Requests(storeproxy.Writes(), objectsOf("orders", "")) {
			if plan(harness.NumberEnding(path.Dir(req.Key))) != id {
				t.Errorf("broker %d does not lead, and sent: %v", id, req)
			}
		}
	}
	r.expectIntact(ledger)
}

func TestANewLeaderUploadsFromTheMiddleOfItsSegment(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	ledger := r.topic("orders", allLedBy(1), harness.EvictAtOnce())
	handOvers := []func(old, next *harness.Broker){
		func(_, next *harness.Broker) { r.lead("orders", allLedBy(next.ID)) },
		func(old, _ *harness.Broker) { old.Restart() },
		func(old, _ *harness.Broker) {
			old.Kill()
			r.AwaitInSync("orders")
			r.Start()
		},
	}
	r.write(ledger, 8)
	for i, handOver := range handOvers[:harness.Size(2, len(handOvers))] {
		old, next := r.Brokers[i], r.Brokers[(i+1)%3]
		r.lead("orders", allLedBy(old.ID)) // which puts next second
		tiered := r.writeUntilStraddled(ledger, next)
		handOver(old, next)
		epochs := r.AwaitPartitions("orders", "the next replica leads", func(_ int32, p harness.Partition) bool { return p.Leader == next.ID })
		r.AwaitInSync("orders")
		r.write(ledger, 8)
		r.AwaitUploaded("orders")

		for partition, s := range r.awaitSwept("orders") {
			stem := fmt.Sprintf("%020d.%d-", tiered[partition], epochs[partition].Epoch)
			if !slices.ContainsFunc(s.Segments, func(item harness.Shelved) bool { return strings.HasPrefix(item.Name, stem) }) {
				t.Errorf("partition %d has no segment %s* among %v", partition, stem, s.Segments)
			}
		}
	}
	r.MakeCold("orders")
	r.expectIntact(ledger)
}

// writeUntilStraddled writes until each tiered end lies inside one of a
// follower's segments, and returns them.
func (r *tieredRig) writeUntilStraddled(ledger *harness.Ledger, follower *harness.Broker) (tiered harness.Offsets) {
	r.t.Helper()
	harness.Eventually(r.t, "the tiered ends lie inside a follower's segments", func() error {
		r.write(ledger, 1)
		r.AwaitUploaded(ledger.Topic)
		tiered = r.tieredEnds(ledger.Topic)
		for partition, end := range tiered {
			if bases := follower.LocalSegments(ledger.Topic, partition); bases[0] >= end || slices.Contains(bases, end) {
				return fmt.Errorf("partition %d is tiered up to %d, and has segments at %v", partition, end, bases)
			}
		}
		return nil
	})
	return tiered
}

func TestTurningTieringOffLeavesALogThatEveryReplicaServesWhole(t *testing.T) {
	t.Parallel()
	r := newTieredRig(t, harness.ClusterSpec{})
	// The leader keeps every segment, broker 2 the last few, and broker 3 the fewest.
	some, fewest := r.Broker(2), r.Broker(3)
	some.Settings["log.local.retention.bytes"] = "3000"
	fewest.Settings["log.local.retention.bytes"] = "0"
	r.Start()
	var ledgers []*harness.Ledger
	for _, topic := range []string{"watched", "missed"} {
		ledger := r.topic(topic, allLedBy(1))
		r.write(ledger, 24)
		r.awaitEvicted(topic, fewest)
		r.awaitLocal(topic, "broker 2 has evicted a part", []*harness.Broker{some}, func(partition int32, bases []int64) bool {
			return 0 < bases[0] && bases[0] < fewest.LocalSegments(topic, partition)[0]
		})
		ledgers = append(ledgers, ledger)
	}
	starts := map[string]harness.Offsets{"watched": r.turnTieringOff("watched", fewest)}
	// This replica comes back to a log that starts below its files, and to no bucket.
	fewest.Stop()
	r.AwaitInSync("missed")
	starts["missed"] = r.turnTieringOff("missed", some)
	r.Start()

	for _, ledger := range ledgers {
		for _, leader := range []*harness.Broker{fewest, some, r.Broker(1)} {
			r.lead(ledger.Topic, allLedBy(leader.ID))
			r.write(ledger, 1)
			r.expectOffsets("the log starts", r.logStarts(ledger.Topic), starts[ledger.Topic])
			r.VerifyFrom(ledger, starts[ledger.Topic])
		}
		r.ExpectEqualReplicas(ledger.Topic)
	}
}

// turnTieringOff waits for a topic's segments to leave the bucket, and returns
// its log starts. They must be where the files of the shortest replica begin.
func (r *tieredRig) turnTieringOff(topic string, shortest *harness.Broker) harness.Offsets {
	r.t.Helper()
	r.AlterTopic(topic, harness.Settings{"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
	r.until("the bucket has no segment of "+topic, func() bool {
		return !slices.ContainsFunc(r.Bucket.TopicKeys(topic), func(key string) bool { return path.Ext(key) == ".log" })
	})
	held := harness.Offsets{}
	for partition := range int32(r.partitions) {
		held[partition] = shortest.LocalSegments(topic, partition)[0]
	}
	r.expectOffsets("the log starts", r.logStarts(topic), held)
	return held
}

// Aiven 596, 562.
func TestEveryDiskReturnsToItsTargetAfterLeaderMovesAndStoreErrors(t *testing.T) {
	t.Parallel()
	const target = 2000 // bytes
	r := startTieredRig(t, harness.ClusterSpec{})
	ledger := r.topic("soak", ledInTurn(0), harness.Settings{"local.retention.bytes": fmt.Sprint(target)})
	r.write(ledger, 8)
	w := r.trickle(ledger)

	var rules []*storeproxy.Rule
	for _, b := range r.Brokers {
		for i, fault := range []storeproxy.Fault{{Refuse: storeproxy.InternalError}, {Refuse: storeproxy.SlowDown}, {LoseAnswer: true}} {
			random := rand.New(rand.NewPCG(uint64(b.ID), uint64(i)))
			rules = append(rules, r.stores[b.ID].Inject(fault, func(storeproxy.Request) bool { return random.IntN(15) == 0 }))
		}
	}
	for round := range harness.Size(1, 6) {
		// One broker loses the store outright, as leader of some and follower of the rest.
		b := r.Brokers[round%3]
		outage := r.stores[b.ID].Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied})
		r.lead("soak", ledInTurn(round+1))
		r.until("a disk has outgrown its target", func() bool { return len(r.overTarget(b, "soak", target)) == r.partitions })
		r.lead("soak", ledInTurn(round+2))
		w.AwaitWrites()
		outage.Lift()
	}
	r.until("every kind of error has struck every broker", func() bool {
		return !slices.ContainsFunc(rules, func(rule *storeproxy.Rule) bool { return rule.Hits() == 0 })
	})
	for _, rule := range rules {
		rule.Lift()
	}
	w.Finish()

	r.write(ledger, 8) // so that what the leaders have yet to close is below the target
	for _, b := range r.Brokers {
		harness.Eventually(t, fmt.Sprintf("the disk of broker %d is back at its target", b.ID), func() error {
			if over := r.overTarget(b, "soak", target); len(over) > 0 {
				return fmt.Errorf("partitions %v are not", over)
			}
			return nil
		})
	}
	r.expectIntact(ledger)
}

// overTarget returns the partitions that would hold the target's bytes on a
// broker's disk even without their oldest segment.
func (r *tieredRig) overTarget(b *harness.Broker, topic string, target int) (over []int32) {
	r.t.Helper()
	for partition := range int32(r.partitions) {
		if bases := b.LocalSegments(topic, partition); len(bases) > 1 && sizeOfBatches(b.LocalLog(topic, partition).From(bases[1])) >= target {
			over = append(over, partition)
		}
	}
	return over
}

func sizeOfBatches(batches []harness.Batch) (size int) {
	for _, batch := range batches {
		size += len(batch.Bytes)
	}
	return size
}
