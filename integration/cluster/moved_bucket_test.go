package cluster

import (
	"slices"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// The steps are those of docs/object-stores.md, but broker 3 is overlooked.
func TestABrokerLeftOnTheOldBucketEvictsNothingThatItCannotRead(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	straggler, old := r.Broker(3), r.Bucket
	onMoved := func(partition int32) int32 { return partition%2 + 1 }
	orders := r.topic("orders", onMoved, harness.EvictAtOnce())
	r.write(orders, 8)
	r.awaitEvicted("orders", r.Brokers...)

	r.Stop()
	r.Bucket = old.Server.NewBucket(t, old.Driver)
	copyMissingObjects(old, r.Bucket)
	url := r.Bucket.Settings()["remote.storage.url"]
	for _, b := range r.Others(straggler) {
		b.Settings["remote.storage.url"] = url
	}
	r.Start(r.Others(straggler)...)
	r.lead("orders", onMoved)
	copied := r.tieredEnds("orders") // Not before the stop, in which a successor may upload more.
	r.Start(straggler)
	r.AwaitInSync("orders")
	harness.ExpectMatches(t, r.CLI("", "cluster", "status").Stdout, "PROBLEM: the brokers name different buckets", 1)

	r.write(orders, 24)
	r.awaitEvicted("orders", r.Others(straggler)...)
	r.awaitLogged(straggler, "wrong bucket")
	r.ExpectEqualReplicas("orders")
	for partition, end := range copied {
		if bases := straggler.LocalSegments("orders", partition); bases[0] > end {
			t.Errorf("broker 3 has partition %d in segments at %v, and its bucket ends at %d", partition, bases, end)
		}
	}

	straggler.Stop()
	copyMissingObjects(old, r.Bucket)
	straggler.Settings["remote.storage.url"] = url
	r.Start(straggler)
	r.lead("orders", allLedBy(3))
	r.write(orders, 8)
	r.awaitEvicted("orders", r.Brokers...)
	r.expectIntact(orders)
}

func TestWhatALeaderUploadsToTheOldBucketIsKeptByTheOthers(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	straggler, old := r.Broker(3), r.Bucket
	orders := r.topic("orders", allLedBy(3), harness.EvictAtOnce())
	r.write(orders, 8)
	r.awaitEvicted("orders", r.Brokers...)

	r.Stop()
	moved := old.Server.NewBucket(t, old.Driver)
	copyMissingObjects(old, moved)
	url := moved.Settings()["remote.storage.url"]
	r.Start(straggler)
	for _, b := range r.Others(straggler) {
		b.Settings["remote.storage.url"] = url
	}
	r.Start()
	r.lead("orders", allLedBy(3))
	r.AwaitInSync("orders")
	copied := r.tieredEnds("orders")

	r.write(orders, 24)
	r.awaitEvicted("orders", straggler)
	r.ExpectEqualReplicas("orders")
	for _, b := range r.Others(straggler) {
		r.awaitLogged(b, "wrong bucket")
		for partition, end := range copied {
			if bases := b.LocalSegments("orders", partition); bases[0] > end {
				t.Errorf("broker %d has partition %d in segments at %v, and its bucket ends at %d", b.ID, partition, bases, end)
			}
		}
	}

	// The other two need no restart.
	straggler.Stop()
	copyMissingObjects(old, moved)
	r.Bucket, straggler.Settings["remote.storage.url"] = moved, url
	r.Start(straggler)
	r.write(orders, 8)
	r.awaitEvicted("orders", r.Brokers...)
	r.expectIntact(orders)
}

// copyMissingObjects does what any tool that syncs buckets does, and deletes nothing.
func copyMissingObjects(from, to *harness.Bucket) {
	have := to.Keys()
	for _, key := range from.Keys() {
		if !slices.Contains(have, key) {
			to.Put(key, from.Get(key))
		}
	}
}
