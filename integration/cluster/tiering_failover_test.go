package cluster

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// KafScale 120.
func TestALeaderFrozenMidUploadChangesNothingWhenItThaws(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Settings: harness.Settings{"remote.storage.stall.timeout.ms": "3600000"}})
	// After a manifest, its very next step is the commit.
	objects := []string{`manifest`, `.*\.meta$`, `.*\.log$`}
	for i, object := range objects[:harness.Size(1, len(objects))] {
		r.lead("orders", ledInTurn(0))
		victim := r.Brokers[i]
		store, puts := r.stores[victim.ID], storeproxy.All(storeproxy.Ops(storeproxy.Put), objectsOf("orders", object))
		var held atomic.Pointer[storeproxy.Request]
		hold := store.Inject(storeproxy.Fault{Hold: true, Before: func(req storeproxy.Request) { held.Store(&req) }}, puts)
		r.until("an upload is under way", func() bool { return held.Load() != nil })
		victim.Freeze()

		r.AwaitInSync("orders") // without it
		w.AwaitWrites()
		r.awaitTieredPast("orders", w.Ledger.End())
		hold.Lift()
		r.until("the frozen leader's object has landed", func() bool {
			return slices.ContainsFunc(store.Requests(puts), func(req storeproxy.Request) bool { return req.Key == held.Load().Key && req.OK() })
		})
		victim.Thaw()
		r.AwaitInSync("orders")
	}
	r.finish(w)

	// What was read from the leaders' disks is what the bucket gives, through any of them.
	r.MakeCold("orders")
	r.lead("orders", ledInTurn(0))
	r.expectIntact(w.Ledger)
}

// KAFKA-15241.
func TestNoOffsetHasTwoValuesAfterAnUncleanElection(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{Cuttable: true})
	stale := r.Broker(3)
	ledger := r.topic("orders", allLedBy(stale.ID))
	hundreds := func(n int) harness.Load { return harness.Load{Batches: 2 * n, Records: 50, Size: 10} }
	alone := r.Client(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()))
	ledger.Produce(t, r.producer, hundreds(6))

	// It ends at 600, or has records of its own up to below or beyond 1000.
	ownTail := func(partition int32) int { return []int{0, 100, 500}[partition%3] }
	r.CutFromPeers(stale)
	r.writeDoomed(alone, "orders", ownTail)
	stale.Kill()
	r.AwaitInSync("orders")
	r.Heal()
	ledger.Produce(t, r.producer, hundreds(4))
	r.AlterTopic("orders", harness.Settings{"segment.ms": "1"})
	r.awaitTieredPast("orders", r.everywhere(999))
	r.AlterTopic("orders", harness.Settings{"segment.ms": ""})

	// The election gives up what is neither in the bucket nor on its disk.
	var holds []*storeproxy.Rule
	for _, b := range r.Others(stale) {
		holds = append(holds, r.stores[b.ID].Inject(storeproxy.Fault{Hold: true}, storeproxy.Writes()))
	}
	r.writeDoomed(r.producer, "orders", func(int32) int { return 50 })
	r.AlterTopic("orders", harness.Settings{"unclean.leader.election.enable": "true"})
	r.Kill()
	for partition := range int32(r.partitions) {
		if end, want := stale.LocalLog("orders", partition).End, int64(600+ownTail(partition)); end != want {
			t.Fatalf("partition %d of the stale replica ends at %d, not %d", partition, end, want)
		}
	}

	r.Start(stale)
	r.AwaitInSync("orders")
	ledger.Produce(t, alone, hundreds(1))
	r.expectOffsets("the ends", ledger.End(), r.everywhere(1100))
	for _, hold := range holds {
		hold.Lift()
	}
	r.Start()
	ledger.Produce(t, r.producer, hundreds(4))
	r.expectIntact(ledger)
	for _, b := range r.Others(stale) {
		r.lead("orders", allLedBy(b.ID))
		r.Verify(ledger)
	}
}

// writeDoomed writes records that are in no ledger, so an audit fails if it meets one.
func (r *tieredRig) writeDoomed(client *kgo.Client, topic string, count func(partition int32) int) {
	r.t.Helper()
	var records []*kgo.Record
	for partition := range int32(r.partitions) {
		for range count(partition) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte("doomed")})
		}
	}
	harness.Check(r.t, client.ProduceSync(harness.Context(r.t), records...).FirstErr())
}

// everywhere returns the same offset for every partition.
func (r *tieredRig) everywhere(offset int64) harness.Offsets {
	offsets := harness.Offsets{}
	for partition := range int32(r.partitions) {
		offsets[partition] = offset
	}
	return offsets
}
