package compat

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// release is what Kafka's scripts start in one of its releases, and the words
// that have changed between releases.
type release struct {
	version                           string
	topics, groups, producer, console string // classes

	brokers, pattern               string // flags of the console producer and consumer
	reader, formatter, ofConsumers string // flags that pass a setting on
}

var (
	current = release{
		version: harness.KafkaVersion,
		topics:  tools + "TopicCommand", groups: tools + "consumer.group.ConsumerGroupCommand",
		producer: tools + "ConsoleProducer", console: tools + "consumer.ConsoleConsumer",
		brokers: "--bootstrap-server", pattern: "--include",
		reader: "--reader-property", formatter: "--formatter-property", ofConsumers: "--command-property",
	}
	old = release{
		version: oldKafka,
		topics:  "kafka.admin.TopicCommand", groups: "kafka.admin.ConsumerGroupCommand",
		producer: "kafka.tools.ConsoleProducer", console: "kafka.tools.ConsoleConsumer",
		brokers: "--broker-list", pattern: "--whitelist",
		reader: "--property", formatter: "--property", ofConsumers: "--consumer-property",
	}
)

const tools = "org.apache.kafka.tools."

func TestKafkaToolsWorkOnColdData(t *testing.T) {
	c := startCluster(t)
	for _, r := range []release{current, old} {
		runOn(t, c, "topics-"+r.version, r.testTopics)
		runOn(t, c, "console-"+r.version, r.testConsole)
		runOn(t, c, "consumer-groups-"+r.version, func(t *testing.T, c *harness.Cluster) { r.testConsumerGroups(t, c, classic) })
	}
	runOn(t, c, "consumer-groups-848", func(t *testing.T, c *harness.Cluster) { current.testConsumerGroups(t, c, kip848) })
	runOn(t, c, "configs", testConfigs)
	runOn(t, c, "get-offsets-and-delete-records", testOffsetsAndDeletion)
	runOn(t, c, "log-dirs", testLogDirs)
	runOn(t, c, "cluster-id", testClusterID)
	runOn(t, c, "perf-tests", testPerfTests)
}

func (r release) command(t *testing.T, class string, args ...string) *exec.Cmd {
	return harness.JavaOn(t, r.version, append([]string{class}, args...)...)
}

// run runs a tool, which must succeed, and returns what it printed. Some tools
// report a failure and exit with 0 all the same.
func (r release) run(t *testing.T, c *harness.Cluster, class string, args ...string) string {
	t.Helper()
	result := harness.Run(t, r.command(t, class, append(args, "--bootstrap-server", c.Addr)...))
	if said := result.Stdout + result.Stderr; result.Code != 0 || strings.Contains(said, "Error") {
		t.Fatalf("%s %v exited with %d:\n%s", class, args, result.Code, said)
	}
	return result.Stdout
}

// subject returns a name for a subtest's topics and groups that no other has.
func subject(t *testing.T) string {
	_, name, _ := strings.Cut(t.Name(), "/")
	return strings.ReplaceAll(name, ".", "")
}

func lists(output, name string) bool { return slices.Contains(strings.Fields(output), name) }

func (r release) testTopics(t *testing.T, c *harness.Cluster) {
	topic := subject(t)
	topics := func(args ...string) string { return r.run(t, c, r.topics, args...) }
	topics("--create", "--topic", topic, "--partitions", "2", "--replication-factor", "3", "--config", "retention.ms=86400000")
	c.Partitions(topic)
	ledger := harness.NewLedger(topic, 2)
	ledger.Produce(t, c.Client(), harness.Load{Batches: 3, Records: 10, Size: 100})
	c.MakeCold(topic)
	topics("--alter", "--topic", topic, "--partitions", "3")

	states := c.AwaitInSync(topic)
	described := topics("--describe", "--topic", topic)
	harness.ExpectMatches(t, described, `PartitionCount: 3\s+ReplicationFactor: 3\s+Configs: .*retention.ms=86400000`, 1)
	for number, p := range states {
		row := fmt.Sprintf(`Partition: %d\s+Leader: %d\s+Replicas: %d,%d,%d\s+Isr: \d,\d,\d`, number, p.Leader, p.Replicas[0], p.Replicas[1], p.Replicas[2])
		harness.ExpectMatches(t, described, row, 1)
	}
	c.Verify(ledger)
	if listed := topics("--list"); !lists(listed, topic) {
		t.Errorf("%s is not among:\n%s", topic, listed)
	}

	topics("--delete", "--topic", topic)
	harness.Eventually(t, "the topic has left the bucket", func() error {
		if keys := c.Bucket.Segments(topic, 0); len(keys) > 0 {
			return fmt.Errorf("it has %v", keys)
		}
		return nil
	})
	if listed := topics("--list"); lists(listed, topic) {
		t.Errorf("%s is still among:\n%s", topic, listed)
	}
}
