package cluster

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// operator works on a cluster through the firn command. Leaders move back only
// when it says so.
type operator struct {
	t *testing.T
	*harness.Cluster
}

func newOperator(t *testing.T, spec harness.ClusterSpec) operator {
	spec.Settings = spec.Settings.With(harness.Settings{"auto.leader.rebalance.enable": "false"})
	return operator{t, harness.NewCluster(t, spec)}
}

// try runs a command line, which should exit with code and print each pattern, on either stream.
func (o operator) try(stdin, line string, code int, patterns ...string) error {
	o.t.Helper()
	result := o.CLI(stdin, strings.Fields(line)...)
	printed := result.Stdout + result.Stderr
	if result.Code != code {
		return fmt.Errorf("firn %s exited with %d, not %d:\n%s", line, result.Code, code, printed)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(printed) {
			return fmt.Errorf("firn %s printed nothing like %q:\n%s", line, pattern, printed)
		}
	}
	return nil
}

func (o operator) types(stdin, line string, code int, patterns ...string) {
	o.t.Helper()
	if err := o.try(stdin, line, code, patterns...); err != nil {
		o.t.Fatal(err)
	}
}

func (o operator) succeeds(line string, patterns ...string) {
	o.t.Helper()
	o.types("", line, 0, patterns...)
}

func (o operator) fails(line string, patterns ...string) {
	o.t.Helper()
	o.types("", line, 1, patterns...)
}

// awaitStatus waits until the cluster's status shows each pattern.
func (o operator) awaitStatus(patterns ...string) {
	o.t.Helper()
	harness.Eventually(o.t, "the status shows it", func() error { return o.try("", "cluster status", 0, patterns...) })
}

// spawn starts a command line that goes on running.
func (o operator) spawn(line string) *harness.Process {
	o.t.Helper()
	return harness.Spawn(o.t, harness.Firn(o.t, append(strings.Fields(line), "-b", o.Addr)...))
}

func (o operator) awaitPrinted(stream func() string, text string) {
	o.t.Helper()
	harness.Eventually(o.t, fmt.Sprintf("%q is printed", text), func() error {
		if got := stream(); !strings.Contains(got, text) {
			return fmt.Errorf("so far: %q", got)
		}
		return nil
	})
}

// awaitMetrics waits until metrics have these sums over the brokers that are up.
func (o operator) awaitMetrics(want map[string]float64) {
	o.t.Helper()
	for name, value := range want {
		harness.Eventually(o.t, fmt.Sprint(name, " is ", value), func() error {
			if got := o.Metric(name); got != value {
				return fmt.Errorf("it is %v", got)
			}
			return nil
		})
	}
}

// expectSpread checks how many of a topic's replicas each broker holds, and that
// its preferred leaders lead and are even. The cluster must have nothing left to do.
func (o operator) expectSpread(topic string, want map[int32]int) {
	o.t.Helper()
	replicas, leaders := map[int32]int{}, map[int32]int{}
	partitions := o.Partitions(topic)
	for _, p := range partitions {
		if leaders[p.Leader]++; p.Leader != p.Replicas[0] || len(p.ISR) != len(p.Replicas) {
			o.t.Errorf("a partition of %s is %+v", topic, p)
		}
		for _, id := range p.Replicas {
			replicas[id]++
		}
	}
	if !maps.Equal(replicas, want) || slices.Max(slices.Collect(maps.Values(leaders))) > len(partitions)/len(want)+1 {
		o.t.Errorf("the brokers hold %v of %s and lead %v; want them to hold %v", replicas, topic, leaders, want)
	}
}

func (o operator) expectNoThrottle(topic string) {
	o.t.Helper()
	defaults, err := o.Admin().DescribeBrokerConfigs(harness.Context(o.t))
	if left := fmt.Sprint(defaults, o.TopicSettings(topic)); err != nil || strings.Contains(left, "throttled") {
		o.t.Errorf("left over: %s, %v", left, err)
	}
}

func TestAnOperatorGrowsDrainsAndMendsACluster(t *testing.T) {
	t.Parallel()
	o := newOperator(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1)})
	o.Broker(1).Settings["broker.rack"] = "east"
	o.Start()
	orders := o.raiseTheFactor()
	o.drainALiveBrokerThroughAKill()
	o.workWithADeadBroker()
	o.drainTheDeadBroker()
	o.Verify(orders)
	o.ExpectEqualReplicas("orders")
	o.loseEtcd()
}

// raiseTheFactor leaves a topic "orders" with three partitions on brokers 1 to 3.
func (o operator) raiseTheFactor() *harness.Ledger {
	orders := o.NewTopicOn("orders", [][]int32{{1}, {1}, {1}})
	orders.Produce(o.t, o.Client(), harness.Load{Batches: 12, Records: 10, Size: 10_000})
	o.fails("cluster status --safe-to-stop 1", `3 partitions \(orders-0, orders-1 and orders-2\) would go offline`)
	o.fails("cluster rebalance -r 4", "needs 4 brokers", "lower --replication-factor")
	o.succeeds("cluster rebalance -r 3 --topic orders --dry-run", `6 new replicas and about \d.\d MiB`, `^orders +2 +1 +\d,\d,\d +\d`, `^2 +0 -> 3 +0 -> 1$`)
	o.succeeds("cluster rebalance -r 3 --topic orders --dry-run --json", `\A\{\s+"dry_run": true,`, `"partition": 2,\s+"from": \[\s+1\s+\],\s+"to": \[[\s\d,]+\],\s+"bytes_to_copy": [1-9]`)
	o.succeeds("cluster status", `^Health: healthy`, `^1 +up +`+o.Broker(1).Addr+` +east +3 +3 +0 `, `^2 +up .* - +0 +0 +0 `, "only one copy of 3 partitions")

	o.succeeds("cluster rebalance -r 3 --throttle 1GiB/s", "3 of 3 partitions reassigned", "Cleared the throttle", "are balanced")
	o.expectSpread("orders", map[int32]int{1: 3, 2: 3, 3: 3})
	o.expectNoThrottle("orders")
	o.succeeds("cluster rebalance", "nothing to reassign")
	o.succeeds("cluster status --safe-to-stop 1", "is safe to stop")
	o.awaitMetrics(map[string]float64{"firn_controller": 1, "firn_leaders": 3, "firn_cluster_brokers_live": 3 * 3})
	if o.Broker(1).Metric("firn_isr_expands_total") == 0 || o.Broker(2).Metric("firn_replicated_bytes_total") == 0 {
		o.t.Errorf("the metrics do not show the copying")
	}
	return orders
}

// drainALiveBrokerThroughAKill leaves broker 4 in the place of broker 3.
func (o operator) drainALiveBrokerThroughAKill() {
	o.fails("cluster drain 3", "needs 3 brokers", "Start another broker")
	o.AddBroker(4)
	o.fails("cluster remove 3", "Run 'firn cluster drain 3', stop the broker")

	// At this rate the copying would take an hour.
	drain := o.spawn("cluster drain 3 --throttle 1KiB")
	o.awaitPrinted(drain.Stderr, "still to copy")
	drain.Kill()
	o.AwaitPartitions("orders", "every broker has heard of the moves", func(_ int32, p harness.Partition) bool { return len(p.Replicas) == 4 })
	o.succeeds("cluster status", `^Health: healthy`, "^Throttle: 1 KiB", `^orders +\d +\d,\d,\d +[124,]{5} +\d`)
	o.succeeds("topic describe orders", `replication factor 3\.`, "^Being reassigned")
	o.succeeds("cluster drain 3 --dry-run", "under way already")
	if o.Metric("firn_cluster_reassignments") == 0 || o.Metric("firn_partitions_under_replicated") != 0 {
		o.t.Errorf("the metrics show no reassignment, or take it for a lack of replicas")
	}

	fast := new("1000000000")
	if _, err := o.Admin().AlterBrokerConfigs(harness.Context(o.t), []kadm.AlterConfig{
		{Name: "leader.replication.throttled.rate", Value: fast}, {Name: "follower.replication.throttled.rate", Value: fast},
	}); err != nil {
		o.t.Fatal(err)
	}
	o.AwaitPartitions("orders", "the moves end by themselves", func(_ int32, p harness.Partition) bool { return !slices.Contains(p.Replicas, 3) })
	o.succeeds("cluster drain 3", "nothing to reassign", "Cleared the throttle", "Broker 3 holds no replica")
	o.expectSpread("orders", map[int32]int{1: 3, 2: 3, 4: 3})
	o.expectNoThrottle("orders")
	o.fails("cluster remove 3", "it is up")
}

// workWithADeadBroker leaves broker 2 dead, and topic "lone" with a partition that only it holds.
func (o operator) workWithADeadBroker() {
	o.NewTopicOn("lone", [][]int32{{1}, {2}})
	o.NewTopicOn("pair", [][]int32{{1, 2}})
	o.Broker(2).Kill()
	o.fails("cluster status --safe-to-stop 1", "(?s)orders-0.*would fall under min.insync.replicas", "Wait for broker 2")
	o.AwaitInSync("orders")
	o.AwaitInSync("pair")

	o.succeeds("cluster status", "^Health: unavailable in part", `^2 +down +`+o.Broker(2).Addr+` +- +0 +5 +5 +\?$`,
		`no leader.*\(lone-1\); waiting for broker 2`, `acks=all are refused in 1 partition \(pair-0\)`, `fewer copies than asked for, in 3 partitions`)
	o.awaitMetrics(map[string]float64{
		"firn_cluster_partitions_offline": 3 * 1, "firn_cluster_brokers": 3 * 4, "firn_cluster_brokers_live": 3 * 3,
		"firn_partitions_under_replicated": 4, "firn_partitions_under_min_isr": 1, "firn_controller": 1,
	})

	o.fails("topic create notes -r 5", "(?i)replication factor", "start more brokers")
	o.succeeds("topic create notes -r 3 --min-insync-replicas 2", `^Replicas: +3 copies.* needs 2 in sync, so writes go on with 1 broker down`)
	o.succeeds("topic list", `^lone +2 +1 `, `^orders +3 +3 `)
	o.succeeds("topic describe lone", `^0 +1 +1 +1 +0 +0$`, `^1 +none +2 .* \? +\?$`, `^PROBLEM: no leader.*lone-1`)
	o.succeeds("tier status", `^orders +2 +0-119 `, `^lone +1 .* no leader answered$`)
	o.types("a\nb\nc\n", "produce lone", 0, "3 records acknowledged")
	o.succeeds("consume lone -e -p 0", "^a\nb\nc\n")
	if harness.Full() { // these wait out their timeout
		o.fails("consume lone -e --timeout 10s", "partition 1 .* has no leader", "firn cluster status")
		o.types("a\n", "produce pair --timeout 10s", 1, "pair-0.*fewer replicas in sync than min.insync.replicas", "0 of 1 record")
	}
}

func (o operator) drainTheDeadBroker() {
	o.fails("cluster remove 2", "Run 'firn cluster drain 2' first")
	o.fails("cluster drain 2", "4 of 4 partitions reassigned", `no leader to copy 1 partition \(lone-1\) from`, "empty log dir")
	o.expectSpread("orders", map[int32]int{1: 3, 3: 3, 4: 3})
	o.succeeds("topic delete lone")
	o.succeeds("cluster remove 2", "Removed broker 2")
	o.fails("cluster remove 2", "there is no broker 2; the cluster has brokers 1, 3 and 4")
	o.succeeds("cluster status", "^Health: healthy")
}

func (o operator) loseEtcd() {
	o.Etcd.Kill()
	o.awaitMetrics(map[string]float64{"firn_etcd_usable": 0})
	o.succeeds("cluster status", "^Health: degraded", "^PROBLEM: .*etcd")
	o.fails("cluster status --safe-to-stop 1", "Without etcd")
	o.fails("cluster rebalance", "without etcd")
	for _, b := range o.Up() {
		if code, _ := b.Get("/readyz"); code != 200 {
			o.t.Errorf("without etcd, /readyz of broker %d answers %d", b.ID, code)
		}
	}
	o.Kill()
}
