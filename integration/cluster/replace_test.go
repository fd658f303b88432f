package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

func TestAWipedOrReplacedBrokerCopiesOnlyWhatTheBucketLacks(t *testing.T) {
	c := startBusyCluster(t, "minio")

	wiped := c.Broker(1)
	c.expectCopiesOnlyTheRest(func() *harness.Broker {
		c.ledBy(wiped, busyTopic)
		wiped.Kill()
		wiped.WipeDisk()
		c.Start(wiped) // while its old lease still runs
		return wiped
	})

	c.lose(c.Broker(2), c.Broker(2).Kill)
	c.expectCopiesOnlyTheRest(func() *harness.Broker { return c.AddBroker(2) }) // on other ports

	c.lose(c.Broker(3), c.Broker(3).Kill)
	c.expectCopiesOnlyTheRest(func() *harness.Broker {
		successor := c.AddBroker(4)
		c.replaceReplicas(3, successor.ID)
		return successor
	})

	// None of the disks that took the first records is left.
	c.awaitHealthy()
	c.finish(c.load)
}

// expectCopiesOnlyTheRest has bring add an empty broker, while the leaders hold
// on disk records that the bucket has too. The broker then gets to lead.
func (c *busyCluster) expectCopiesOnlyTheRest(bring func() *harness.Broker) {
	c.t.Helper()
	// With eviction off, a replica's files show all that it has copied.
	c.AlterTopic(busyTopic, harness.Settings{"local.retention.bytes": ""})
	var tiered harness.Offsets
	harness.Eventually(c.t, "every replica has records in both tiers", func() error {
		tiered = c.Offsets(busyTopic, harness.LatestTiered)
		for _, b := range c.Up() {
			for partition, last := range tiered {
				if bases := b.LocalSegments(busyTopic, partition); len(bases) == 0 || bases[0] > last {
					return fmt.Errorf("partition %d is tiered through %d, and broker %d has segments at %v", partition, last, b.ID, bases)
				}
			}
		}
		return nil
	})

	b := bring()
	c.AwaitInSync(busyTopic)
	c.spreadLeaders(busyTopic)
	c.ledBy(b, busyTopic)
	c.load.AwaitWrites()
	for partition, last := range tiered {
		if log := b.LocalLog(busyTopic, partition); log.Start <= last || len(log.Batches) == 0 {
			c.t.Errorf("the bucket had partition %d through %d, and broker %d holds it from %d to %d", partition, last, b.ID, log.Start, log.End)
		}
	}
	if evicted := b.Metric("firn_evicted_segments_total"); evicted > 0 {
		c.t.Errorf("broker %d evicted %v segments, which hides what it copied", b.ID, evicted)
	}
	c.AlterTopic(busyTopic, busySettings())
}

// replaceReplicas moves all of one broker's replicas to another.
func (c *busyCluster) replaceReplicas(from, to int32) {
	c.t.Helper()
	var moves kadm.AlterPartitionAssignmentsReq
	for number, p := range c.Partitions(busyTopic) {
		p.Replicas[slices.Index(p.Replicas, from)] = to
		moves.Assign(busyTopic, int32(number), p.Replicas)
	}
	results, err := c.Admin().AlterPartitionAssignments(harness.Context(c.t), moves)
	harness.Check(c.t, err)
	harness.Check(c.t, results.Error())
	c.AwaitPartitions(busyTopic, "the moves are over", func(number int32, p harness.Partition) bool {
		return slices.Equal(p.Replicas, moves[busyTopic][number])
	})
}
