package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// startToolCluster starts brokers for a test that runs a JVM many times, and so
// has no short form.
func startToolCluster(t *testing.T) askedCluster {
	harness.OnlyFull(t)
	harness.Java(t)
	c := newAskedCluster(t, harness.ClusterSpec{Settings: harness.Settings{
		"replica.fetch.max.bytes": "16384", "max.request.partition.size.limit": "2",
	}})
	c.Start()
	return c
}

func (c askedCluster) jsonFile(text string) string {
	path := filepath.Join(c.t.TempDir(), "input.json")
	harness.Check(c.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// printedPlan saves the JSON that a tool printed under a heading.
func (c askedCluster) printedPlan(output, heading string) string {
	c.t.Helper()
	found := regexp.MustCompile(heading + `\s+(\{.*\})`).FindStringSubmatch(output)
	if found == nil {
		c.t.Fatalf("no plan follows %q in:\n%s", heading, output)
	}
	return c.jsonFile(found[1])
}

// throttles lists the keys that kafka-reassign-partitions has left on a topic and on broker 1.
func (c askedCluster) throttles(topic string) string {
	described, err := c.Admin().DescribeBrokerConfigs(harness.Context(c.t), 1)
	harness.Check(c.t, err)
	set := c.TopicSettings(topic)
	for _, config := range described[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicBrokerConfig {
			set[config.Key] = config.MaybeValue()
		}
	}
	return fmt.Sprint(set)
}

func TestKafkaToolReassignPartitions(t *testing.T) {
	c := startToolCluster(t)
	const topic = "orders"
	ledger := c.NewTopicOn(topic, [][]int32{{1, 2}, {1, 2}, {1, 2}})
	ledger.Produce(t, c.Client(), movedLoad)
	reassign := func(args ...string) string { return c.KafkaTool("reassign.ReassignPartitionsCommand", args...) }
	awaitAllOn := func(ids ...int32) {
		t.Helper()
		c.await("the moves end", func() string { return c.moves(c.at(1)) }, "[]")
		for partition := range int32(3) {
			c.AwaitISR(topic, partition, ids...)
		}
	}

	generated := reassign("--generate", "--broker-list", "2,3", "--topics-to-move-json-file", c.jsonFile(`{"version": 1, "topics": [{"topic": "orders"}]}`))
	plan := []string{"--reassignment-json-file", c.printedPlan(generated, "Proposed partition reassignment configuration")}
	executed := reassign(append(plan, "--execute", "--throttle", "100")...)
	harness.ExpectMatches(t, executed, `Successfully started partition reassignments for orders-0,orders-1,orders-2`, 1)
	harness.ExpectMatches(t, c.throttles(topic), `(leader|follower)\.replication\.throttled\.(rate:100|replicas:0:\d)`, 4)
	harness.ExpectMatches(t, reassign("--list"), `orders-[012]: replicas: [23],[23],1\. adding: 3\. removing: 1\.`, 3)
	harness.ExpectMatches(t, reassign(append(plan, "--verify")...), `orders-[012] is still in progress`, 3)
	harness.ExpectMatches(t, c.KafkaTool("TopicCommand", "--describe", "--topic", topic), `Isr: 1,2\s+Adding Replicas: 3\s+Removing Replicas: 1`, 3)

	harness.ExpectMatches(t, reassign(append(plan, "--cancel")...), `Successfully cancelled partition reassignments for: orders-0,orders-1,orders-2`, 1)
	c.expect("throttles after the cancellation", c.throttles(topic), "map[]")
	awaitAllOn(1, 2)
	c.awaitGone(topic, 3)

	reassign(append(plan, "--execute", "--throttle", "100")...)
	reassign(append(plan, "--execute", "--additional", "--throttle", "100000000")...)
	awaitAllOn(2, 3)
	harness.ExpectMatches(t, reassign(append(plan, "--verify")...), `orders-[012] is completed`, 3)
	c.expect("throttles after the verification", c.throttles(topic), "map[]")
	c.awaitGone(topic, 1)

	// The plan for a rollback names each replica's log dir.
	rollback := []string{"--reassignment-json-file", c.printedPlan(executed, "Current partition replica assignment")}
	reassign(append(rollback, "--execute")...)
	awaitAllOn(1, 2)
	harness.ExpectMatches(t, reassign(append(rollback, "--verify")...), `Reassignment of (partition orders-[012] is completed|replica orders-[012]-[12] completed successfully)`, 9)
	c.ExpectEqualReplicas(topic)
	c.Verify(ledger)
}

func TestKafkaToolsTopicsAndLeaderElectionFindAndMendLostLeaders(t *testing.T) {
	c := startToolCluster(t)
	c.NewTopicOn("orders", [][]int32{{3, 1, 2}, {1, 2, 3}, {2, 3, 1}})
	c.NewTopicOn("pair", [][]int32{{1, 3}})
	c.NewTopicOn("lone", [][]int32{{2, 3}}, harness.Settings{"min.insync.replicas": "1"})
	described := func(args ...string) string { return c.KafkaTool("TopicCommand", append(args, "--describe")...) }
	picked := func(filter string) string {
		var names []string
		for _, found := range regexp.MustCompile(`Topic: (\w+)\s+Partition: (\d)`).FindAllStringSubmatch(described(filter), -1) {
			names = append(names, found[1]+"-"+found[2])
		}
		return strings.Join(names, " ")
	}
	elect := func(args ...string) string { return c.KafkaTool("LeaderElectionCommand", args...) }

	c.expect("under-replicated at first", picked("--under-replicated-partitions"), "")
	c.Broker(3).Stop()
	c.AwaitInSync("orders")
	c.expect("a record that broker 3 lacks", c.produce(c.at(2), "lone"), "0")
	c.expect("under-replicated", picked("--under-replicated-partitions"), "lone-0 orders-0 orders-1 orders-2 pair-0")
	c.expect("at the minimum", picked("--at-min-isr-partitions"), "lone-0 orders-0 orders-1 orders-2")
	c.expect("under it", picked("--under-min-isr-partitions"), "pair-0")
	harness.ExpectMatches(t, described("--topic", "pair"), `Leader: 1\s+Replicas: 1,3\s+Isr: 1\s+Elr: 3\s+LastKnownElr: \s`, 1)

	c.Broker(2).Stop()
	c.Start(c.Broker(3))
	c.AwaitInSync("orders")
	c.expect("unavailable", picked("--unavailable-partitions"), "lone-0")
	harness.ExpectMatches(t, elect("--election-type", "unclean", "--topic", "lone", "--partition", "0"), `Successfully completed leader election \(UNCLEAN\) for partitions lone-0`, 1)
	c.expect("after the unclean election", c.described(c.at(1), "lone")(), "3 leads [2 3], in sync [3], offline [2]")

	c.Start(c.Broker(2))
	c.AwaitInSync("orders")
	c.AwaitInSync("lone")
	harness.ExpectMatches(t, elect("--election-type", "preferred", "--all-topic-partitions"), `\b(orders-[02]|lone-0)\b`, 3)
	c.AwaitPartitions("orders", "the preferred replicas lead", func(_ int32, p harness.Partition) bool { return p.Leader == p.Replicas[0] })
	harness.ExpectMatches(t, elect("--election-type", "preferred", "--topic", "orders", "--partition", "0"), `Valid replica already elected for partitions orders-0`, 1)
}
