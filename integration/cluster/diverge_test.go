package cluster

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// doomedValue marks records that only one broker ever held. The ledger does not
// know them, so a consumer that is given one fails the test.
var doomedValue = []byte("never replicated")

func isDoomed(batch harness.Batch) bool { return bytes.Contains(batch.Records, doomedValue) }

func TestAFollowerDropsItsDivergentTail(t *testing.T) {
	c := newBusyCluster(t, "s3", harness.ClusterSpec{Cuttable: true})
	store := storeproxy.Start(t, c.Bucket.Server.Addr)
	for _, b := range c.Brokers {
		b.Settings["remote.storage.endpoint"] = store.URL
	}
	c.begin()

	// While the bucket ends before the tail, the follower has to cut its log.
	held := store.Inject(storeproxy.Fault{Hold: true}, storeproxy.Ops(storeproxy.Put), storeproxy.Key(`\.log$`))
	b := c.Broker(1)
	tails := c.dieWithTails(b)
	c.expectTailsGone(b, tails)
	for partition, tail := range tails {
		own, leaders := b.LocalLog(busyTopic, partition), c.Leader(busyTopic, partition).LocalLog(busyTopic, partition)
		if own.Start > tail || leaders.Start > tail {
			t.Errorf("partition %d diverged at %d, and its logs begin only at %d and %d", partition, tail, own.Start, leaders.Start)
		}
	}
	held.Lift()
	c.awaitHealthy()
	c.spreadLeaders(busyTopic)

	// Once the bucket has other records at those offsets, it has to start again.
	b = c.Broker(2)
	tails = c.dieWithTails(b)
	harness.Eventually(t, "the bucket is past the tails", func() error {
		for partition, last := range c.Offsets(busyTopic, harness.LatestTiered) {
			if last < tails[partition] {
				return fmt.Errorf("partition %d is tiered through %d", partition, last)
			}
		}
		return nil
	})
	c.expectTailsGone(b, tails)
	c.awaitHealthy()
	c.spreadLeaders(busyTopic)
	c.load.AwaitWrites()
	c.finish(c.load)
}

// dieWithTails has a leader take more than a segment of records that reach no
// follower, and kills it. It returns where they begin in the dead broker's files.
func (c *busyCluster) dieWithTails(b *harness.Broker) harness.Offsets {
	c.t.Helper()
	led := c.ledBy(b, busyTopic)
	producer := b.Client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	defer producer.Close()
	c.lose(b, func() {
		c.CutFromPeers(b)
		for range busyBatches + 2 {
			var records []*kgo.Record
			for _, partition := range led {
				records = append(records, &kgo.Record{Topic: busyTopic, Partition: partition, Value: doomedValue})
			}
			harness.Check(c.t, producer.ProduceSync(harness.Context(c.t), records...).FirstErr())
		}
		b.Kill()
	})
	c.Heal() // what the old leader last sent reaches its followers now

	tails := harness.Offsets{}
	for _, partition := range led {
		batches := b.LocalLog(busyTopic, partition).Batches
		first := slices.IndexFunc(batches, isDoomed)
		if first < 0 {
			c.t.Fatalf("broker %d died without a tail in partition %d", b.ID, partition)
		}
		tails[partition] = batches[first].FirstOffset
	}
	return tails
}

func (c *busyCluster) expectTailsGone(b *harness.Broker, tails harness.Offsets) {
	c.t.Helper()
	c.Start(b)
	c.AwaitInSync(busyTopic)
	for partition, tail := range tails {
		if slices.ContainsFunc(b.LocalLog(busyTopic, partition).Batches, isDoomed) {
			c.t.Errorf("broker %d is in sync, and still has its tail from %d in partition %d", b.ID, tail, partition)
		}
	}
}

func TestABrokerThatSleptThroughATopicsDeletionAndRecreationHoldsOnlyTheNewOne(t *testing.T) {
	c := startBusyCluster(t, "minio")
	c.sleepThroughRecreation(c.Broker(1), c.Broker(1).Kill, c.Broker(1).Start)
	c.sleepThroughRecreation(c.Broker(2), c.Broker(2).Freeze, c.Broker(2).Thaw)
	c.finish(c.load)
}

// sleepThroughRecreation wakes the broker while the new topic is still short, so
// that neither offsets nor epochs tell its old logs from good ones.
func (c *busyCluster) sleepThroughRecreation(b *harness.Broker, sleep, wake func()) {
	c.t.Helper()
	c.finish(c.load)
	sleep()
	var replicas [][]int32
	for _, p := range c.AwaitInSync(busyTopic) {
		replicas = append(replicas, p.Replicas)
	}
	c.DeleteTopic(busyTopic)
	recreated := time.Now().UnixMilli()
	c.load = c.StartWorkload(c.NewTopicOn(busyTopic, replicas, busySettings()), busyPace)
	// franz-go keeps the first topic id that it is told, and a broker that has just
	// woken still tells the old one.
	c.load.AwaitWrites()
	c.load.AwaitReads()

	expectOld := func(want bool) {
		c.t.Helper()
		old := func(batch harness.Batch) bool { return batch.FirstTimestamp < recreated }
		for partition := range int32(busyPartitions) {
			if got := slices.ContainsFunc(b.LocalLog(busyTopic, partition).Batches, old); got != want {
				c.t.Fatalf("broker %d has the old topic's records in partition %d: %v, want %v", b.ID, partition, got, want)
			}
		}
	}
	expectOld(true)
	wake()
	c.AwaitInSync(busyTopic)
	expectOld(false)
	c.spreadLeaders(busyTopic)
	c.ledBy(b, busyTopic)
	c.awaitHealthy()
}
