package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

type logLine struct {
	Time                       time.Time
	Level, Msg, Error, Library string
}

// parseLog checks that every line is JSON.
func parseLog(t *testing.T, log string) (lines []logLine) {
	t.Helper()
	for text := range strings.Lines(log) {
		var line logLine
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Time.IsZero() || line.Level == "" || line.Msg == "" {
			t.Errorf("%q is not a line of a log in JSON (%v)", text, err)
		}
		lines = append(lines, line)
	}
	return lines
}

func expectLogged(t *testing.T, log, what string, match func(logLine) bool) {
	t.Helper()
	if !slices.ContainsFunc(parseLog(t, log), match) {
		t.Errorf("the log lacks %s:\n%s", what, log)
	}
}

func TestEveryLineIsJSONWhenAsked(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Settings{"odd\nkey": "1"})
	b.Env = []string{"FIRN_LOGGING_FORMAT=JSON"}
	b.Start()
	b.CreateTopic("orders", 1)
	stranger, err := net.Dial("tcp", b.Addr)
	harness.Check(t, err)
	defer stranger.Close()
	fmt.Fprint(stranger, "\x00\x00\x00\x01x")
	awaitPrinted(t, b.Log, `"client":"127.0.0.1`)
	b.Stop()
	expectLogged(t, b.Process().Stdout(), "the ready line", func(l logLine) bool { return strings.HasPrefix(l.Msg, "Firn is ready on "+b.Addr) })
	expectLogged(t, b.Log(), "a warning of the start", func(l logLine) bool { return l.Level == "WARN" && strings.HasPrefix(l.Msg, "odd\nkey") })

	// The embedded etcd finds its log broken.
	logs, err := filepath.Glob(filepath.Join(b.LogDirs()[0], "_etcd", "member", "wal", "*.wal"))
	harness.Check(t, err)
	wal, err := os.ReadFile(logs[0])
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(logs[0], bytes.Replace(wal, []byte("/firn/"), []byte("/fern/"), 1), 0o600))
	expectLogged(t, b.RunToFault(), "etcd's complaint", func(l logLine) bool { return strings.HasPrefix(l.Msg, "embedded etcd: ") })

	b.Settings["node.id"], b.Settings["num.partitions"] = "one", "0"
	expectLogged(t, b.RunToFault(), "both faults", func(l logLine) bool {
		return l.Level == "ERROR" && strings.Contains(l.Error, "node.id") && strings.Contains(l.Error, "num.partitions")
	})
}

func TestTheLevelDecidesWhetherGRPCIsHeard(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t, harness.Settings{
		"logging.format": "json", "etcd.endpoints": "http://" + harness.FreeAddr(t), "remote.storage.url": "file://" + t.TempDir(),
	})
	for _, level := range []string{"debug", "warn"} {
		b.Settings["logging.level"] = level
		b.Launch()
		awaitPrinted(t, b.Log, "is not available")
		b.Stop()
		if heard := slices.ContainsFunc(parseLog(t, b.Log()), func(l logLine) bool { return l.Library == "grpc" }); heard != (level == "debug") {
			t.Errorf("at %s the log is:\n%s", level, b.Log())
		}
	}
}

func TestAHealthyBrokerLogsNothing(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{
		"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		"broker.session.timeout.ms": "60000", // A busy machine must not cost it its lease.
	})
	small := harness.SegmentPerBatch().With(harness.EvictAtOnce())
	kept, brief := b.NewTopic("kept", 2, small), b.NewTopic("brief", 1, small, harness.Settings{"retention.bytes": "10000"})
	producer := b.Client()
	member := b.Client(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("kept"), kgo.DisableAutoCommit(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.HeartbeatInterval(50*time.Millisecond))
	load, read := harness.Load{Batches: 6, Records: 10, Size: 100}, int64(0)
	produceAndConsume := func() {
		kept.Produce(t, producer, load)
		for end := kept.End(); read < end[0]+end[1]; {
			fetches := member.PollFetches(harness.Context(t))
			harness.Check(t, fetches.Err())
			read += int64(fetches.NumRecords())
			harness.Check(t, member.CommitUncommittedOffsets(context.Background()))
		}
	}
	produceAndConsume()
	settled := b.Log()
	if strings.Contains(settled, "level=WARN") || strings.Contains(settled, "level=ERROR") {
		t.Errorf("the start was not clean:\n%s", settled)
	}

	for range harness.Size(1, 10) {
		produceAndConsume()
		b.AwaitEvicted("kept")
		b.Verify(kept)
		expectPass(t, checkTier(t, bucket.Settings(), nil))

		brief.Produce(t, producer, load)
		b.AwaitUploaded("brief")
		doomed := bucket.Segments("brief", 0)
		brief.Produce(t, producer, harness.Load{Batches: 12, Records: 10, Size: 100})
		harness.Eventually(t, "retention has deleted from the bucket", func() error {
			if left := bucket.Segments("brief", 0); slices.Contains(left, doomed[len(doomed)-1]) {
				return fmt.Errorf("it holds %q", left)
			}
			return nil
		})
	}
	if news := strings.TrimPrefix(b.Log(), settled); news != "" {
		t.Errorf("the broker logged:\n%s", news)
	}
}
