package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestWhatRetentionExplainPredictsThenHappens(t *testing.T) {
	t.Parallel()
	t.Run("one broker", func(t *testing.T) {
		t.Parallel()
		b := harness.StartBroker(t)
		checkForecasts(t, &b.Endpoint, map[int32]*harness.Broker{1: b}, b.NewTopic("orders", 2, harness.SegmentsOf(2)))
	})
	t.Run("three brokers", func(t *testing.T) {
		harness.OnlyFull(t)
		t.Parallel()
		c := harness.StartCluster(t, harness.ClusterSpec{})
		ledger := c.NewTopic("orders", 2, harness.SegmentsOf(2))
		c.AwaitInSync("orders")
		checkForecasts(t, &c.Endpoint, map[int32]*harness.Broker{1: c.Broker(1), 2: c.Broker(2), 3: c.Broker(3)}, ledger)
	})
}

// place is a partition on a broker's disk or, for broker 0, in both tiers.
type place struct{ broker, partition int32 }

func checkForecasts(t *testing.T, e *harness.Endpoint, brokers map[int32]*harness.Broker, ledger *harness.Ledger) {
	const topic, each = "orders", 6
	producer := e.Client()
	for _, hours := range []int{8, 6, 2, 0, 0} {
		for range each {
			at := time.Now().Add(-time.Duration(hours) * time.Hour)
			harness.Check(t, ledger.Send(harness.Context(t), producer, ledger.NextAt(0, 1000, at), ledger.NextAt(1, 900, at)))
		}
	}
	kept := func() map[place]int64 {
		now := map[place]int64{}
		for partition, start := range e.Offsets(topic, harness.Earliest) {
			now[place{0, partition}] = start
			for id, b := range brokers {
				now[place{id, partition}] = b.LocalSegments(topic, partition)[0]
			}
		}
		return now
	}
	// A forecast is for one moment, so it is taken once the uploads and manifests have caught up.
	steady := func(flags ...string) (f harness.Forecast) {
		harness.Eventually(t, "the topic is at rest", func() error {
			f = e.Explain(topic, flags...)
			if s, busy := f.Find(func(s harness.Step) bool { return s.Action == "upload" && s.Due || s.Hold == "manifest" }); busy {
				return fmt.Errorf("%+v is yet to come", s)
			}
			return nil
		})
		return f
	}

	for _, change := range []struct{ flags, cause string }{
		{"--local-retention 4h", "local.retention.ms"},
		{"--retention 7h", "retention.ms"},
		{"--local-retention-size 7KB", "local.retention.bytes"},
		{"--retention-size 15KB", "retention.bytes"},
		{"--tiering off --delete-remote", "remote.log.delete.on.disable"},
	} {
		flags, before, settings := strings.Fields(change.flags), kept(), e.TopicSettings(topic)
		f := steady(flags...)
		if !maps.Equal(kept(), before) || !maps.Equal(e.TopicSettings(topic), settings) {
			t.Fatalf("to explain %s changed something", change.flags)
		}
		if _, acts := f.Find(func(s harness.Step) bool { return s.Due && s.Hold == "" && s.Cause == change.cause }); !acts {
			t.Fatalf("%s does nothing because of %s: %+v", change.flags, change.cause, f)
		}

		want, lost := maps.Clone(before), int64(0)
		for _, p := range f.Partitions {
			for _, s := range p.Steps {
				at := place{s.Broker, p.Partition}
				if s.Action == "delete" {
					at.broker = 0
				}
				if s.Due && s.Hold == "" && (s.Action == "delete" || s.Action == "evict") {
					want[at] = max(want[at], s.End)
				}
			}
			// A deletion takes with it the local segments that it covers.
			start := want[place{0, p.Partition}]
			for id, b := range brokers {
				for _, base := range b.LocalSegments(topic, p.Partition) {
					if at := (place{id, p.Partition}); base <= start {
						want[at] = max(want[at], base)
					}
				}
			}
			lost += start - before[place{0, p.Partition}]
		}

		result := e.CLI("", slices.Concat([]string{"topic", "alter", topic}, flags)...)
		if warned := strings.Contains(result.Stderr, fmt.Sprintf("deletes %d records", lost)); result.Code != 0 || warned != (lost > 0) || lost == 0 && result.Stderr != "" {
			t.Fatalf("%s deletes %d records, and alter exits with %d and says %q", change.flags, lost, result.Code, result.Stderr)
		}
		harness.Eventually(t, "what was forecast for "+change.flags+" has happened, and no more is due", func() error {
			if s, due := e.Explain(topic).Find(func(s harness.Step) bool { return s.Due && s.Hold == "" }); due {
				return fmt.Errorf("%+v is yet to come", s)
			}
			if got := kept(); !maps.Equal(got, want) {
				return fmt.Errorf("records are kept from %v, want %v", got, want)
			}
			return nil
		})
	}
	e.VerifyFrom(ledger, e.Offsets(topic, harness.Earliest))
}

func TestRetentionExplainNamesWhatReplicasHoldBack(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Cuttable: true, Settings: harness.Settings{"replica.lag.time.max.ms": "600000"}})
	c.Broker(3).Settings["remote.storage.url"] = "file://" + t.TempDir()
	c.Broker(3).Settings["log.retention.hours"] = "100"
	c.Start()
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}}, harness.SegmentPerBatch(), harness.EvictAtOnce())
	c.AwaitInSync("orders")
	ledger.Produce(t, c.Client(), harness.Load{Batches: 4, Records: 1, Size: 100})
	explains(t, c, "", "PROBLEM: broker 3, partition 0:", `0 +3 +evict +0-\d .* held: manifest`, `On broker 3, retention.ms is 4 days 4 hours`)

	c.Hold(kmsg.Fetch, c.Broker(1))
	hasty := c.Client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	ledger.Produce(t, hasty, harness.Load{Batches: 4, Records: 1, Size: 100})
	explains(t, c, "--retention-size 0", "Held: high watermark", `delete +\d-7 .* held: high watermark`, `deletes 8 records`)
}

func TestRetentionExplainOwnsUpToWhatItCannotKnow(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{
		Brokers: 2, Etcd: harness.StartEtcd(t, 1), Settings: harness.Settings{"min.insync.replicas": "1", "log.dirs.evict.percent": "1"},
	})
	c.NewTopicOn("orders", [][]int32{{1}, {2}}).Produce(t, c.Client(), harness.Load{Batches: 1, Records: 1, Size: 100})
	c.Broker(2).Stop()
	explains(t, c, "--retention 1d", "may delete records from partition 1, for which no leader answered", `Broker 1 is .* short of disk`)
	if got := c.Broker(1).CLI("", "retention", "explain", "orders"); got.Code != 1 || !strings.Contains(got.Stderr, "leader of partition 1") {
		t.Errorf("got %+v", got)
	}
	for retention, warns := range map[string]bool{"1d": true, "forever": false} {
		if got := c.Broker(1).CLI("", "topic", "alter", "orders", "--retention", retention); got.Code != 0 || strings.Contains(got.Stderr, "may delete") != warns {
			t.Errorf("--retention %s: got %+v", retention, got)
		}
	}

	c.Etcd.Stop(t)
	explains(t, c, "--retention-size 0", "Held: etcd", `0 +1 +delete +0-0 .* held: etcd`, `PROBLEM: broker 1: .*etcd`)
	c.Etcd.Start(t)
}

// explains waits for a text in broker 1's forecast of orders, which must then match the patterns.
func explains(t *testing.T, c *harness.Cluster, flags, text string, patterns ...string) {
	t.Helper()
	var out string
	harness.Eventually(t, "the forecast shows "+text, func() error {
		if out = c.Broker(1).CLI("", strings.Fields("retention explain orders "+flags)...).Stdout; !strings.Contains(out, text) {
			return fmt.Errorf("it is:\n%s", out)
		}
		return nil
	})
	for _, pattern := range patterns {
		harness.ExpectMatches(t, out, pattern, 1)
	}
}
