package integration

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

// onFirnAndKafka runs a test against Firn. The full form runs it against Apache
// Kafka too, which shows that what it expects is what Kafka does.
func onFirnAndKafka(t *testing.T, test func(t *testing.T, e *harness.Endpoint)) {
	t.Parallel()
	harness.Java(t)
	t.Run("firn", func(t *testing.T) { test(t, &harness.StartBroker(t).Endpoint) })
	if harness.Full() {
		t.Run("kafka", func(t *testing.T) { test(t, &harness.StartKafka(t, nil).Endpoint) })
	}
}

// expectRefusal runs one of Kafka's tools, which must fail with the given text.
func expectRefusal(t *testing.T, e *harness.Endpoint, want, class string, args ...string) {
	t.Helper()
	result := harness.Run(t, harness.KafkaTool(t, class, append(args, "--bootstrap-server", e.Addr)...))
	if output := result.Stdout + result.Stderr; result.Code == 0 || !strings.Contains(output, want) {
		t.Errorf("%s %v exited with %d, want a failure with %q:\n%s", class, args, result.Code, want, output)
	}
}

func TestKafkaToolTopics(t *testing.T) {
	onFirnAndKafka(t, func(t *testing.T, e *harness.Endpoint) {
		const tool = "TopicCommand"
		e.KafkaTool(tool, "--create", "--topic", "orders", "--partitions", "2", "--config", "retention.ms=86400000")
		expectRefusal(t, e, "already exists", tool, "--create", "--topic", "orders")
		e.KafkaTool(tool, "--alter", "--topic", "orders", "--partitions", "3")

		described := e.KafkaTool(tool, "--describe", "--topic", "orders")
		expectMatches(t, described, `Topic: orders\s+TopicId: [\w-]{22}\s+PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: .*retention.ms=86400000`, 1)
		expectMatches(t, described, `Partition: [012]\s+Leader: 1\s+Replicas: 1\s+Isr: 1\b`, 3)

		e.CreateTopic("kept", 1)
		e.KafkaTool(tool, "--delete", "--topic", "orders")
		if listed := e.KafkaTool(tool, "--list"); listed != "kept\n" {
			t.Errorf("the topics are %q, want only kept", listed)
		}
	})
}

func TestKafkaToolConfigs(t *testing.T) {
	onFirnAndKafka(t, func(t *testing.T, e *harness.Endpoint) {
		const tool = "ConfigCommand"
		e.CreateTopic("orders", 1, harness.Settings{"segment.ms": anHour})
		e.KafkaTool(tool, "--alter", "--topic", "orders", "--add-config", "retention.bytes=5000000", "--delete-config", "segment.ms")
		expectRefusal(t, e, "InvalidConfigurationException", tool, "--alter", "--topic", "orders", "--add-config", "retention.ms=soon")

		own := e.KafkaTool(tool, "--describe", "--topic", "orders")
		expectMatches(t, own, `retention.bytes=5000000 sensitive=false synonyms=\{DYNAMIC_TOPIC_CONFIG:retention.bytes=5000000, DEFAULT_CONFIG:log.retention.bytes=-1\}`, 1)
		if strings.Count(own, "sensitive=") != 1 {
			t.Errorf("the topic should have one setting of its own:\n%s", own)
		}
		all := e.KafkaTool(tool, "--describe", "--all", "--topic", "orders")
		expectMatches(t, all, `segment.ms=604800000 `, 1)
		expectMatches(t, all, `segment.bytes=1073741824 sensitive=false synonyms=\{DEFAULT_CONFIG:log.segment.bytes=1073741824\}`, 1)

		broker := e.KafkaTool(tool, "--describe", "--all", "--broker", "1")
		expectMatches(t, broker, `STATIC_BROKER_CONFIG:listeners=PLAINTEXT://`+e.Addr, 1)
	})
}

func TestKafkaToolLogDirs(t *testing.T) {
	onFirnAndKafka(t, func(t *testing.T, e *harness.Endpoint) {
		e.NewTopic("orders", 2).Produce(t, e.Client(), harness.Load{Batches: 5, Records: 10, Size: 1000})
		e.CreateTopic("other", 1)

		output := e.KafkaTool("LogDirsCommand", "--describe", "--topic-list", "orders")
		expectMatches(t, output, `"logDir":"/[^"]*/data"`, 1)
		expectMatches(t, output, `"error":null`, 1)
		expectMatches(t, output, `"partition":"orders-[01]","size":5[01]\d{3},"offsetLag":0,"isFuture":false`, 2)
		if strings.Contains(output, "other-0") {
			t.Errorf("a topic that was not asked for is listed:\n%s", output)
		}
	})
}

func TestKafkaToolsGetOffsetsAndDeleteRecordsSpanBothTiers(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	b := harness.StartBroker(t)
	ledger, producer := b.NewTopic("orders", 1), b.Client()
	began := time.Now().Add(-time.Hour)
	write := func(minutes ...int) {
		for _, m := range minutes {
			if err := ledger.Send(harness.Context(t), producer, ledger.NextAt(0, 100, began.Add(time.Duration(m)*time.Minute))); err != nil {
				t.Fatal(err)
			}
		}
	}
	expectOffset := func(at string, want int) {
		t.Helper()
		if got := b.KafkaTool("GetOffsetShell", "--topic", "orders", "--time", at); got != fmt.Sprintf("orders:0:%d\n", want) {
			t.Errorf("the offset at %s is %q, want %d", at, got, want)
		}
	}
	write(0, 1, 2, 3, 30, 5)
	b.MakeCold(ledger.Topic)
	write(6, 7)

	expectOffset("latest", 8)
	expectOffset("max-timestamp", 4)
	expectOffset("earliest-local", 6)
	expectOffset("latest-tiered", 5)
	expectOffset(strconv.FormatInt(began.Add(90*time.Second).UnixMilli(), 10), 2)

	plan := filepath.Join(t.TempDir(), "delete.json")
	writeFile(t, plan, []byte(`{"version": 1, "partitions": [{"topic": "orders", "partition": 0, "offset": 3}]}`))
	expectMatches(t, b.KafkaTool("DeleteRecordsCommand", "--offset-json-file", plan), `partition: orders-0\s+low_watermark: 3`, 1)
	expectOffset("earliest", 3)
	checkLogStart(t, b, ledger, 3)
}
