package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestRebalancingUnderLoadHonoursRacksAndLosesNothing(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{"broker.rack": "east"}})
	o.Start()
	orders := o.NewTopic("orders", 12, harness.SegmentsOf(20), harness.EvictAtOnce())
	load := o.StartWorkload(orders, harness.Pace{})
	load.AwaitWrites()

	o.AddBroker(3, harness.Settings{"broker.rack": "west"})
	o.AddBroker(4, harness.Settings{"broker.rack": "west"})
	o.succeeds("cluster rebalance", "with 12 new replicas")
	o.expectSpread("orders", map[int32]int{1: 6, 2: 6, 3: 6, 4: 6})
	for _, p := range o.Partitions("orders") {
		if slices.Min(p.Replicas) > 2 || slices.Max(p.Replicas) < 3 {
			t.Errorf("a partition is in one rack: %+v", p)
		}
	}
	load.AwaitWrites()
	o.succeeds("cluster rebalance -r 3", "with 12 new replicas")
	o.expectSpread("orders", map[int32]int{1: 9, 2: 9, 3: 9, 4: 9})

	// A rolling restart, as the manual has it.
	for _, b := range o.Brokers {
		harness.Eventually(t, "it is safe to stop", func() error { return o.try("", fmt.Sprint("cluster status --safe-to-stop ", b.ID), 0) })
		b.Restart()
	}
	o.awaitStatus("^Health: healthy")
	o.succeeds("cluster rebalance", "nothing to reassign", "Elected the preferred leader")
	o.expectSpread("orders", map[int32]int{1: 9, 2: 9, 3: 9, 4: 9})

	o.succeeds("cluster drain 1 --throttle 10MiB", "Broker 1 holds no replica")
	o.succeeds("cluster rebalance -r 2")
	load.AwaitWrites()
	load.Finish()
	o.ExpectEqualReplicas("orders")
	o.Verify(orders)
}

func TestADrainOutlivesTheControllerAndPlansAroundABrokerThatDies(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Brokers: 1})
	o.Start()
	controller := o.Controller()
	for _, id := range []int32{2, 3} {
		o.AddBroker(id)
	}
	orders := o.NewTopicOn("orders", [][]int32{{2, 3}, {3, 2}})
	orders.Produce(t, o.Client(), harness.Load{Batches: 30, Records: 10, Size: 10_000})

	drain := o.spawn("cluster drain 3 --throttle 1KiB")
	o.awaitPrinted(drain.Stderr, "still to copy")
	controller.Kill()
	o.succeeds("topic create notes -r 2") // while the dead broker may still be the controller
	o.awaitPrinted(drain.Stderr, "waits for broker 1")
	drain.Signal(syscall.SIGINT)
	if result := drain.Wait(t); result.Code != 1 || !strings.Contains(result.Stderr, "Run the command again") {
		t.Errorf("an interrupted drain ended with %+v", result)
	}

	o.AddBroker(4)
	o.succeeds("cluster drain 3 --throttle 1GiB", "Cleared the throttle", "Broker 3 holds no replica")
	o.expectSpread("orders", map[int32]int{2: 2, 4: 2})
	o.Verify(orders)

	// A silent broker comes first among those that the command is given.
	frozen := o.Broker(3)
	frozen.Freeze()
	harness.Output(t, harness.Firn(t, "cluster", "status", "-b", frozen.Addr+","+o.Broker(2).Addr))
	o.Addr = o.Broker(2).Addr
	o.awaitStatus(`^3 +down `)
	o.succeeds("cluster remove 3")
	frozen.Kill()
}

func TestAPartitionWhoseOnlyDiskIsLostComesBackFromTheBucket(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Brokers: 2})
	o.Start()
	orders := o.NewTopicOn("orders", [][]int32{{2}})
	orders.Produce(t, o.Client(), harness.Load{Batches: 3, Records: 10, Size: 100})
	o.MakeCold("orders")
	reader := o.spawn("consume orders")
	o.awaitPrinted(reader.Stdout, "\n")

	lost := o.Broker(2)
	lost.Kill()
	o.awaitPrinted(reader.Stderr, "Partition 0 has no leader")
	o.fails("cluster drain 2", "waiting for broker 2", "empty log dir")
	o.fails("consume orders -e --timeout 8s", "firn cluster status")
	lost.WipeDisk()
	o.Start(lost)
	o.succeeds("cluster drain 2", "Broker 2 holds no replica")
	o.types("after the loss\n", "produce orders", 0)
	o.awaitPrinted(reader.Stdout, "after the loss")
	o.succeeds("consume orders -e --show-offsets", "^0\t0\t", "^0\t30\tafter the loss$")
}

func TestOnlyLeadersShowAnUploadBacklog(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{
		"remote.storage.url": "s3://logs/firn", "remote.storage.endpoint": "http://" + harness.FreeAddr(t),
		"remote.storage.access.key": harness.AccessKey, "remote.storage.secret.key": harness.SecretKey,
	}})
	o.Start()
	o.NewTopicOn("orders", [][]int32{{1, 2}}, harness.SegmentPerBatch()).Produce(t, o.Client(), harness.Load{Batches: 4, Records: 1, Size: 10})
	o.awaitMetrics(map[string]float64{"firn_bucket_usable": 0, "firn_follower_lag_records": 0})
	o.succeeds("cluster status", "^Health: degraded", "^PROBLEM: .*the bucket")
	for _, b := range o.Brokers {
		code, _ := b.Get("/readyz")
		if pending, lag := b.Metric("firn_upload_pending_bytes"), b.Metric("firn_upload_lag_seconds"); code != 200 || (pending+lag > 0) != (b.ID == 1) {
			t.Errorf("broker %d has %v bytes pending for %v s, and /readyz answers %d", b.ID, pending, lag, code)
		}
	}
}

func TestMetricsShowAFollowerThatLagsAndIsDropped(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Cuttable: true, Settings: harness.Settings{"replica.lag.time.max.ms": "2000"}})
	o.Start()
	o.NewTopicOn("orders", [][]int32{{1, 2, 3}})
	o.types("a\n", "produce orders", 0)
	o.CutFromPeers(o.Broker(3))
	o.types("b\nc\n", "produce orders", 0)
	o.awaitMetrics(map[string]float64{"firn_follower_lag_records": 2, "firn_partitions_under_replicated": 1})
	o.awaitStatus(`^3 +up .* 0 +1 +1 `, "out of sync: broker 3")
	o.Heal()
	o.awaitMetrics(map[string]float64{"firn_follower_lag_records": 0, "firn_partitions_under_replicated": 0})
	harness.Eventually(t, "the changes of the ISR are counted", func() error {
		if shrinks, expands := o.Metric("firn_isr_shrinks_total"), o.Metric("firn_isr_expands_total"); shrinks == 0 || expands == 0 {
			return fmt.Errorf("%v shrinks and %v expansions", shrinks, expands)
		}
		return nil
	})
}
