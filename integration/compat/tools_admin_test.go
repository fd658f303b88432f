package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// timeline is a topic in whose every partition the record at offset n is stamped
// n minutes after the first.
type timeline struct {
	t       *testing.T
	client  *kgo.Client
	ledger  *harness.Ledger
	began   time.Time
	records []*kgo.Record
}

func newTimeline(t *testing.T, c *harness.Cluster, topic string) *timeline {
	ledger := c.NewTopic(topic, partitions, harness.SegmentsOf(5))
	return &timeline{t: t, client: c.Client(), ledger: ledger, began: time.Now().Add(-time.Hour)}
}

func (l *timeline) at(offset int) time.Time { return l.began.Add(time.Duration(offset) * time.Minute) }

// write adds n batches of one record to every partition.
func (l *timeline) write(n int) {
	l.t.Helper()
	for range n {
		offset := len(l.records) / partitions
		for p := range int32(partitions) {
			l.records = append(l.records, l.ledger.NextAt(p, 1000+int(p), l.at(offset)))
		}
		harness.Check(l.t, l.ledger.Send(harness.Context(l.t), l.client, l.records[offset*partitions:]...))
	}
}

// testConfigs sends a topic to the cold tier by its settings, and changes a broker's.
func testConfigs(t *testing.T, c *harness.Cluster) {
	configs := func(args ...string) string { return c.KafkaTool("ConfigCommand", args...) }
	timeline := newTimeline(t, c, subject(t))
	topic := timeline.ledger.Topic
	timeline.write(3)
	configs("--alter", "--topic", topic, "--add-config", "local.retention.bytes=0,segment.ms=100")
	c.AwaitCold(topic)
	c.Verify(timeline.ledger)
	harness.ExpectMatches(t, configs("--describe", "--topic", topic), `DYNAMIC_TOPIC_CONFIG:(local\.retention\.bytes=0|segment\.ms=100)\b`, 2)

	configs("--alter", "--broker", "2", "--add-config", "log.retention.ms=999999999")
	brokers := configs("--describe", "--entity-type", "brokers")
	harness.ExpectMatches(t, brokers, `broker 2 are:\s+log\.retention\.ms=999999999 .*DYNAMIC_BROKER_CONFIG`, 1)
	if strings.Count(brokers, "  log.retention.ms=") != 1 {
		t.Errorf("only broker 2 should have changed:\n%s", brokers)
	}
}

func testOffsetsAndDeletion(t *testing.T, c *harness.Cluster) {
	timeline := newTimeline(t, c, subject(t))
	topic := timeline.ledger.Topic
	expectOffsets := func(at string, offset int) {
		t.Helper()
		var want strings.Builder
		for p := range partitions {
			fmt.Fprintf(&want, "%s:%d:%d\n", topic, p, offset)
		}
		if got := c.KafkaTool("GetOffsetShell", "--topic", topic, "--time", at); got != want.String() {
			t.Errorf("the offsets at %s are\n%swant %d in each partition", at, got, offset)
		}
	}
	timeline.write(20)
	c.MakeCold(topic)
	expectOffsets("latest", 20)
	expectOffsets("earliest-local", 20)
	expectOffsets(strconv.FormatInt(timeline.at(12).UnixMilli(), 10), 12)

	var cuts []string
	start := harness.Offsets{}
	for p := range int32(partitions) {
		cuts, start[p] = append(cuts, fmt.Sprintf(`{"topic": %q, "partition": %d, "offset": 8}`, topic, p)), 8
	}
	plan := filepath.Join(t.TempDir(), "delete.json")
	harness.Check(t, os.WriteFile(plan, []byte(`{"version": 1, "partitions": [`+strings.Join(cuts, ",")+`]}`), 0o644))
	harness.ExpectMatches(t, c.KafkaTool("DeleteRecordsCommand", "--offset-json-file", plan), `partition: `+topic+`-\d\s+low_watermark: 8\n`, partitions)
	expectOffsets("earliest", 8)
	c.VerifyFrom(timeline.ledger, start)
}

// testLogDirs expects every replica, with the size of what is on its broker's disk.
func testLogDirs(t *testing.T, c *harness.Cluster) {
	timeline := newTimeline(t, c, subject(t))
	topic := timeline.ledger.Topic
	timeline.write(20)
	c.MakeCold(topic)
	timeline.write(1)

	output := c.KafkaTool("LogDirsCommand", "--describe", "--topic-list", topic)
	var report struct {
		Brokers []struct {
			Broker  int32
			LogDirs []struct {
				LogDir     string
				Partitions []struct{ Size int }
			}
		}
	}
	harness.Check(t, json.Unmarshal([]byte(output[max(0, strings.IndexByte(output, '{')):]), &report))
	replicas := 0
	for _, b := range report.Brokers {
		dir := b.LogDirs[0]
		if want := c.Broker(b.Broker).LogDirs()[0]; dir.LogDir != want {
			t.Errorf("broker %d has the log dir %s, want %s", b.Broker, dir.LogDir, want)
		}
		for _, p := range dir.Partitions {
			if p.Size > 1000 && p.Size < 1200 {
				replicas++
			}
		}
	}
	if replicas != 3*partitions {
		t.Errorf("%d replicas have the size of their one hot record, want %d:\n%s", replicas, 3*partitions, output)
	}
}

func testClusterID(t *testing.T, c *harness.Cluster) {
	metadata, err := c.Admin().BrokerMetadata(harness.Context(t))
	harness.Check(t, err)
	got := harness.Output(t, harness.KafkaTool(t, "ClusterTool", "cluster-id", "--bootstrap-server", c.Addr))
	if want := "Cluster ID: " + metadata.Cluster + "\n"; got != want || metadata.Cluster == "" {
		t.Errorf("the tool printed %q, want %q", got, want)
	}
}

func testPerfTests(t *testing.T, c *harness.Cluster) {
	topic := subject(t)
	c.NewTopic(topic, partitions)
	produced := c.KafkaTool("ProducerPerformance", "--topic", topic, "--num-records", "20480", "--record-size", "1024", "--throughput", "-1")
	harness.ExpectMatches(t, produced, `(?m)^20480 records sent, .* ms 99\.9th\.$`, 1)
	if end := c.Offsets(topic, harness.Latest); sum(end) != 20480 {
		t.Errorf("the topic ends at %v", end)
	}
	c.MakeCold(topic)

	consumed := c.KafkaTool("ConsumerPerformance", "--topic", topic, "--num-records", "20480", "--timeout", "60000")
	// The columns are start.time, end.time, data.consumed.in.MB, MB.sec and data.consumed.in.nMsg.
	harness.ExpectMatches(t, consumed, `(?m)^[^,]+, [^,]+, 20\.0000, [\d.]+, 20480, `, 1)
}
