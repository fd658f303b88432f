package integration

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// inheritedSettings gives each topic setting's default a value other than its own.
var inheritedSettings = []struct{ topic, broker, value string }{
	{"cleanup.policy", "log.cleanup.policy", "delete"},
	{"compression.type", "compression.type", "gzip"},
	{"compression.gzip.level", "compression.gzip.level", "1"},
	{"compression.lz4.level", "compression.lz4.level", "2"},
	{"compression.zstd.level", "compression.zstd.level", "1"},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", "1001"},
	{"file.delete.delay.ms", "log.segment.delete.delay.ms", "1002"},
	{"flush.messages", "log.flush.interval.messages", "1003"},
	{"flush.ms", "log.flush.interval.ms", "1004"},
	{"index.interval.bytes", "log.index.interval.bytes", "1005"},
	{"local.retention.bytes", "log.local.retention.bytes", "10000006"},
	{"local.retention.ms", "log.local.retention.ms", "10000007"},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", "1009"},
	{"max.decompressed.message.bytes", "max.decompressed.message.bytes", "90000"},
	{"max.message.bytes", "message.max.bytes", "100000"},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "60000"},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", "600000"},
	{"message.timestamp.type", "log.message.timestamp.type", "LogAppendTime"},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.25"},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "1008"},
	{"min.insync.replicas", "min.insync.replicas", "2"},
	{"preallocate", "log.preallocate", "true"},
	{"remote.storage.enable", "log.remote.storage.enable", "false"},
	{"retention.bytes", "log.retention.bytes", "20000000"},
	{"retention.ms", "log.retention.ms", "20000001"},
	{"segment.bytes", "log.segment.bytes", "2000002"},
	{"segment.index.bytes", "log.index.size.max.bytes", "24000"},
	{"segment.jitter.ms", "log.roll.jitter.ms", "1010"},
	{"segment.ms", "log.roll.ms", "20000003"},
	{"unclean.leader.election.enable", "unclean.leader.election.enable", "true"},
}

func TestKafkaToolBrokerAndFirnPassDefaultsOnAlike(t *testing.T) {
	settings := harness.Settings{"num.partitions": "3"}
	for _, s := range inheritedSettings {
		settings[s.broker] = s.value
	}
	wireScripts{
		"described":      (*wire).checkInheritedSettings,
		"num.partitions": (*wire).checkNumPartitions,
		"message.max.bytes": func(w *wire) {
			large := draftOf(3).holding(wireText(40_000))
			w.expect("inherited", w.write(w.newTopic(1), large), "MESSAGE_TOO_LARGE")
			w.expect("overridden", w.write(w.newTopic(1, "max.message.bytes=200000"), large), "0")
		},
		"max.decompressed.message.bytes": func(w *wire) {
			p := w.newTopic(1)
			w.expect("a record over it", w.write(p, draftOf(1).holding(wireText(91_000)).in(4)), invalidRecord)
			w.expect("two under it", w.write(p, draftOf(2).holding(make([]byte, 89_000)).in(4)), "0")
		},
		"compression.type and level": func(w *wire) {
			fast, small := w.newTopic(1), w.newTopic(1, "compression.gzip.level=9")
			w.fill(fast, draftOf(1).holding(wireText(80_000)))
			w.fill(small, draftOf(1).holding(wireText(80_000)))
			if a, b := w.batchAt(fast, 0), w.batchAt(small, 0); a.Attributes&7 != 1 || a.Length <= b.Length {
				w.t.Errorf("level 1 gave %d bytes with attributes %d, and level 9 gave %d", a.Length, a.Attributes, b.Length)
			}
		},
		"log.message.timestamp": func(w *wire) {
			w.expectAppendTime(w.newTopic(1), 0)
			p, now := w.newTopic(1, "message.timestamp.type=CreateTime"), time.Now().UnixMilli()
			w.expect("too old", w.write(p, draftAt(now-700_000)), "INVALID_TIMESTAMP")
			w.expect("too new", w.write(p, draftAt(now+300_000)), "INVALID_TIMESTAMP")
			w.expect("neither", w.write(p, draftAt(now-300_000, now+50_000)), "0")
		},
		"min.insync.replicas above the replicas": func(w *wire) {
			w.expect("acks=all", w.write(w.newTopic(1), draftOf(1)), "0")
		},
	}.run(t, settings)
}

func (w *wire) checkInheritedSettings() {
	described := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
	for _, c := range w.configs(4, w.newTopic(1).resource()).Configs {
		described[c.Name] = c
	}
	for _, s := range inheritedSettings {
		c := described[s.topic]
		delete(described, s.topic)
		if w.kafka && (s.topic == "remote.storage.enable" || s.topic == "min.insync.replicas") {
			continue // Kafka has no default for the one, and copies the other to the cluster's
		}
		w.expect(s.topic, fmt.Sprint(*c.Value, " ", c.Source), s.value+" STATIC_BROKER_CONFIG")
		if len(c.ConfigSynonyms) == 0 || c.ConfigSynonyms[0].Name != s.broker {
			w.t.Errorf("%s comes from %+v, not %s", s.topic, c.ConfigSynonyms, s.broker)
		}
		w.expect(s.broker, *w.configs(4, brokerResource, s.broker).Configs[0].Value, s.value)
	}
	for name, c := range described {
		if !w.kafka && len(w.configs(4, brokerResource, c.ConfigSynonyms[0].Name).Configs) > 0 {
			w.t.Errorf("the default of %s, %s, is not tested", name, c.ConfigSynonyms[0].Name)
		}
	}
}

func TestRetentionDefaultsApplyUntilATopicOverridesThem(t *testing.T) {
	t.Parallel()
	const hour = 3_600_000
	unlimited := []string{"retention.ms=-1", "retention.bytes=-1", "local.retention.ms=-1", "local.retention.bytes=-1"}
	for _, c := range []struct {
		setting, value string
		place          int64 // which moves to the last record
	}{
		{"log.retention.hours", "1", harness.Earliest},
		{"log.retention.bytes", "1", harness.Earliest},
		{"log.local.retention.ms", strconv.Itoa(hour), harness.EarliestLocal},
		{"log.local.retention.bytes", "1", harness.EarliestLocal},
	} {
		t.Run(c.setting, func(t *testing.T) {
			t.Parallel()
			b := harness.StartBroker(t, harness.Settings{c.setting: c.value, "log.segment.bytes": "1048576"})
			w := dialWire(t, b.Addr)
			own, inheriting := w.newTopic(1, unlimited...), w.newTopic(1)
			for _, p := range []wirePartition{own, inheriting} {
				value := wireText(600_000) // one to a segment
				w.fill(p, draftAfter(-2*hour).holding(value), draftAfter(-2*hour).holding(value), draftAfter(0).holding(value))
			}
			b.AwaitUploaded(own.topic)
			start := func(p wirePartition) func() string { return func() string { return w.offsetAt(p, c.place) } }
			w.await("the topic that inherits", start(inheriting), "2")
			w.expect("the topic with its own limits", start(own)(), "0")
			if c.place == harness.EarliestLocal {
				w.expect("the log start", w.offsetAt(inheriting, harness.Earliest), "0")
			}
			w.expect("drop its own limits", w.replaceSettings(2, false, own.resource()), "ok")
			w.await("the topic that had its own limits", start(own), "2")
		})
	}
}

func TestDefaultsThatTurnTieringAndCleanupOff(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{
		"log.remote.storage.enable": "false", "log.cleanup.policy": "", "log.retention.ms": "1000", "log.segment.bytes": "1048576",
	})
	w := dialWire(t, b.Addr)
	inheriting, tiered, cleaned := w.newTopic(1), w.newTopic(1, "remote.storage.enable=true"), w.newTopic(1, "cleanup.policy=delete")
	for _, p := range []wirePartition{inheriting, tiered, cleaned} {
		w.fill(p, slices.Repeat([]*draftBatch{draftAt(1).holding(wireText(600_000))}, 2)...)
	}
	w.await("the tiered topic", func() string { return strconv.FormatBool(w.offsetAt(tiered, harness.LatestTiered) != "-1") }, "true")
	w.await("the cleaned topic", func() string { return w.offsetAt(cleaned, harness.Earliest) }, "2")
	w.expect("what the inheriting topic has tiered", w.offsetAt(inheriting, harness.LatestTiered), "-1")
	w.expect("its log start", w.offsetAt(inheriting, harness.Earliest), "0")
}

func TestIndexIntervalSpacesTheEntries(t *testing.T) {
	t.Parallel()
	const batches, entryBytes = 41, 8
	size := len(draftOf(1).encode())
	b := harness.StartBroker(t, harness.Settings{"log.index.interval.bytes": strconv.Itoa(4*size - 1)})
	w := dialWire(t, b.Addr)
	entries := map[wirePartition]int{w.newTopic(1): 10, w.newTopic(1, "index.interval.bytes=1"): 40}
	for p := range entries {
		w.fill(p, slices.Repeat([]*draftBatch{draftOf(1)}, batches)...)
	}
	b.Stop()
	for p, want := range entries {
		index, err := os.ReadFile(b.LocalFiles(p.topic, 0, "*.index")[0])
		if err != nil || len(index) != want*entryBytes {
			t.Errorf("%s has an index of %d bytes, want %d entries: %v", p.topic, len(index), want, err)
		}
	}
}

func TestRollJitterRollsSomePartitionsEarly(t *testing.T) {
	t.Parallel()
	// Without jitter nothing rolls within Patience. With it, the chance that none does is 4^-40.
	const partitions = 40
	age := fmt.Sprint((harness.Patience * 4 / 3).Milliseconds())
	b := harness.StartBroker(t, harness.Settings{"log.roll.ms": age, "log.roll.jitter.ms": age})
	b.NewTopic("jittered", partitions).Produce(t, b.Client(), harness.Load{Batches: 1, Records: 1, Size: 10})
	harness.Eventually(t, "a partition rolls", func() error {
		for p := range int32(partitions) {
			if len(b.LocalSegments("jittered", p)) > 1 {
				return nil
			}
		}
		return errors.New("each has one segment")
	})
}
