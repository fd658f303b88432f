package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const restoreTarget = 30 * time.Second

var (
	restoreCommand = gauge{"Restore", seconds}
	restoreServing = gauge{"Restore until each is read and written", seconds}
	restoreWhole   = gauge{"Restore until the ISRs are whole", seconds}
)

// restore has three brokers lose every disk and their etcd, again and again. Between the two
// sizes, a cluster that is itself restored writes the further segments.
func (b *bench) restore(t *scope) {
	s, partitions := b.startStore(t), b.partitionScale[0]
	spec := harness.ClusterSpec{Brokers: trioSize, Bucket: s.bucket, Etcd: harness.StartEtcd(t, 1, "--unsafe-no-fsync=false")}
	g, writer := b.growthOf(b.restoreScale, "in each"), newSprayer("restored", partitions)
	written := 0
	var tiered []int64 // by partition. A write that is retried may be stored twice.
	for _, size := range g.scale {
		// This one's store is near, and it rolls promptly: nothing is measured on it.
		c := harness.NewCluster(t, spec)
		if written > 0 {
			writer.resume(t, c.Brokers[0].Restore(), tiered)
		}
		if c.Start(); written == 0 {
			t.must("create a topic", writer.createTopic(dial(t, c.Brokers[0].Addr)))
		}
		for ; written < size; written++ {
			writer.writeAll(t, c.Brokers[0].Addr)
			c.MakeCold(writer.topic)
		}
		tiered = slices.Clone(writer.next)
		lose(c)
		for range b.faultRounds {
			c = harness.NewCluster(t, spec)
			for _, broker := range c.Brokers {
				s.attach(broker)
				delete(broker.Settings, "remote.storage.delete.delay.ms") // the harness's would have the bucket listed again and again
			}
			restoreTurn(t, g, c, writer, size, tiered, b.dir)
			lose(c)
		}
	}
	g.table(fmt.Sprintf("Restoring %d partitions onto three brokers, by their number of segments", partitions), restoreCommand, restoreServing, restoreWhole)
	for _, size := range g.scale {
		b.report.want(g.entry(restoreServing.measure, size), seconds, atMost(restoreTarget.Seconds()))
	}
}

func lose(c *harness.Cluster) {
	c.Kill()
	for _, broker := range c.Brokers {
		broker.WipeDisk()
	}
}

func restoreTurn(t *scope, g *growth, c *harness.Cluster, writer *sprayer, size int, tiered []int64, dir string) {
	t.must("settle the machine", settle(dir, 0))
	began := time.Now()
	restored := c.Brokers[0].Restore()
	g.add(t, restoreCommand.measure, size, since(began))
	writer.resume(t, restored, tiered)
	c.Start()

	first, second := harness.Offsets{}, harness.Offsets{}
	for partition := range int32(len(writer.next)) {
		first[partition], second[partition] = 0, 1
	}
	reader := c.Consumer(writer.topic, first)
	defer reader.Close()
	t.must("read each partition", harness.Drain(t.Context(), reader, first, second, func(*kgo.Record) {}))
	writer.writeAll(t, c.Brokers[0].Addr)
	g.add(t, restoreServing.measure, size, since(began))
	writer.awaitWhole(t, c.Brokers[0].Addr)
	g.add(t, restoreWhole.measure, size, since(began))
}

// resume has the sprayer go on from where a restore has left each partition, which must hold what was tiered.
func (s *sprayer) resume(t *scope, restored harness.Restored, tiered []int64) {
	ends := restored.Ends(s.topic)
	for partition, end := range tiered {
		if s.next[partition] = ends[int32(partition)]; s.next[partition] < end {
			t.Fatalf("partition %d is restored to %d, short of %d", partition, s.next[partition], end)
		}
	}
}
