package cluster

import (
	"fmt"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// startCompacting has three replicas, led by broker 1, hold values for a, b and c.
func startCompacting(t *testing.T) (*harness.Cluster, *harness.Keyed) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.EagerCleaner()})
	k := &harness.Keyed{Topic: "prices"}
	c.NewTopicOn(k.Topic, [][]int32{{1, 2, 3}}, harness.CompactAtOnce())
	k.Put(t, c.Client(), "a", "1", "b", "1", "c", "1", "b", "2")
	awaitPurged(c, k)
	return c, k
}

func awaitPurged(c *harness.Cluster, k *harness.Keyed) {
	for _, b := range c.Up() {
		b.AwaitCompacted(k, true)
	}
}

// expectEveryLeaderHas has each broker lead in turn, and serve just the latest records.
func expectEveryLeaderHas(t *testing.T, c *harness.Cluster, k *harness.Keyed) {
	t.Helper()
	c.AwaitInSync(k.Topic)
	awaitPurged(c, k)
	for _, b := range c.Brokers {
		c.MoveLeader(k.Topic, 0, b)
		if read := c.VerifyKeys(k); read != len(k.Latest()) {
			t.Errorf("broker %d has %d records for %d keys", b.ID, read, len(k.Latest()))
		}
	}
}

func TestAReplicaThatIsDownWhileAKeyIsDeletedNeverBringsItBack(t *testing.T) {
	c, k := startCompacting(t)
	c.Broker(3).Stop()
	producer := c.Client()
	k.Put(t, producer, "a", "")
	// Each compaction after the first would drop the tombstone, under either leader.
	for i := range 4 {
		if i == 2 {
			c.MoveLeader(k.Topic, 0, c.Broker(2))
		}
		k.Put(t, producer, "c", fmt.Sprint(i))
		for _, b := range c.Up() {
			b.AwaitCompacted(k, false)
		}
	}
	if read, lingering := c.VerifyKeys(k), c.Metric("firn_compaction_lingering_partitions"); read != 3 || lingering != 2 {
		t.Fatalf("%d records are left, and %v replicas keep the tombstone", read, lingering)
	}

	c.Broker(3).Start()
	expectEveryLeaderHas(t, c, k)
	if restarts := c.Metric("firn_log_restarts_total"); restarts > 0 {
		t.Errorf("%v replicas had to begin again", restarts)
	}
}

func TestAWipedOrRestoredReplicaCopiesACompactedLog(t *testing.T) {
	c, k := startCompacting(t)
	wiped, restored := c.Broker(2), c.Broker(3)
	restored.Stop()
	restore := harness.BackUp(t, restored.LogDirs()[0])
	restored.Start()
	producer := c.Client()
	for i := range 20 {
		k.Put(t, producer, "a", "", "c", fmt.Sprint(i))
	}
	awaitPurged(c, k)

	wiped.Stop()
	wiped.WipeDisk()
	wiped.Start()
	c.AwaitInSync(k.Topic)
	restored.Stop()
	restore()
	restored.Start()
	expectEveryLeaderHas(t, c, k)
	harness.ExpectMatches(t, restored.Log(), "its leader has dropped tombstones that it never got", 1)

	// The producer's sequence has survived on a replica that got it from the compacted log.
	k.Put(t, producer, "d", "1")
	c.VerifyKeys(k)
}
