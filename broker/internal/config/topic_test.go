package config

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

func pairs(settings string) map[string]string {
	m := map[string]string{}
	for _, pair := range strings.Fields(settings) {
		name, v, _ := strings.Cut(pair, "=")
		m[name] = v
	}
	return m
}

func TestDefaultTopic(t *testing.T) {
	equal(t, load(t).Topic(nil), Topic{
		Log: tier.LogConfig{
			SegmentBytes: 1 << 30, SegmentAge: week, IndexBytes: 10 << 20, IndexInterval: 4096,
			FlushRecords: math.MaxInt64, FlushAge: math.MaxInt64, Tiering: tier.Upload,
			MergeBytes: 1 << 30, MergeDelay: week / 10,
		},
		Policy: retention.Policy{Age: week, Bytes: -1, LocalAge: week, LocalBytes: -1, Tiered: true},
		Rules: record.Rules{
			MaxBytes: 1048588, MaxDecompressedBytes: 64 << 20, MaxExpansion: 32, MaxRecordBytes: 2147483639, MaxBefore: record.Unbounded, MaxAfter: time.Hour,
		},
		MinISR: 1,
	})
}

func TestTopicSettingsAndTheirBrokerDefaultsReachTheSameFields(t *testing.T) {
	own := pairs(`segment.bytes=2000000 segment.ms=2 segment.jitter.ms=3 segment.index.bytes=12 index.interval.bytes=0
		flush.messages=5 flush.ms=6 retention.ms=80 retention.bytes=90 local.retention.ms=8 local.retention.bytes=0
		max.message.bytes=10 max.decompressed.message.bytes=11 compression.type=zstd compression.zstd.level=-5
		message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=13 message.timestamp.after.max.ms=14
		min.insync.replicas=2 unclean.leader.election.enable=true`)
	const ms = time.Millisecond
	want := Topic{
		Log: tier.LogConfig{
			SegmentBytes: 2000000, SegmentAge: 2 * ms, SegmentJitter: 3 * ms, IndexBytes: 12,
			FlushRecords: 5, FlushAge: 6 * ms, Tiering: tier.Upload, MergeBytes: 4, MergeDelay: 8 * ms,
		},
		Policy: retention.Policy{Age: 80 * ms, Bytes: 90, LocalAge: 8 * ms, Tiered: true},
		Rules: record.Rules{
			MaxDecompressedBytes: 64 << 20, MaxExpansion: 32,
			MaxBytes: 10, MaxRecordBytes: 11, Recompress: true, Codec: record.Zstd, Level: -5,
			LogAppendTime: true, MaxBefore: 13 * ms, MaxAfter: 14 * ms,
		},
		MinISR: 2, UncleanElection: true,
	}
	equal(t, load(t).Topic(own), want)

	var defaults []string
	for name, v := range own {
		defaults = append(defaults, topicSettings[name].broker+"="+v)
	}
	equal(t, load(t, defaults...).Topic(nil), want)
}

func TestEachCodecTakesItsOwnLevel(t *testing.T) {
	b := load(t, "compression.gzip.level=2", "compression.lz4.level=3", "compression.zstd.level=4")
	for name, want := range map[string][2]int{
		"uncompressed": {int(record.None), 0}, "snappy": {int(record.Snappy), 0},
		"gzip": {int(record.Gzip), 2}, "lz4": {int(record.LZ4), 3}, "zstd": {int(record.Zstd), 4},
	} {
		rules := b.Topic(pairs("compression.type=" + name)).Rules
		equal(t, [2]int{int(rules.Codec), rules.Level}, want)
		equal(t, rules.Recompress, true)
	}
}

func TestPolicy(t *testing.T) {
	const forever = math.MaxInt64
	for _, c := range []struct {
		broker, topic string
		tiering       tier.Tiering
		age, local    time.Duration
	}{
		{"log.retention.hours=1", "", tier.Upload, time.Hour, time.Hour},
		{"log.retention.hours=1 log.retention.minutes=2", "", tier.Upload, 2 * time.Minute, 2 * time.Minute},
		{"log.retention.minutes=2 log.retention.ms=3000", "", tier.Upload, 3 * time.Second, 3 * time.Second},
		{"log.retention.hours=-1", "", tier.Upload, -1, -1},
		{"log.retention.hours=2147483647", "", tier.Upload, forever, forever},
		{"", "retention.ms=9223372036854775807 local.retention.ms=9223372036855", tier.Upload, forever, forever},
		{"", "retention.ms=-1 local.retention.ms=0", tier.Upload, -1, 0},
		{"log.local.retention.ms=86400000", "", tier.Upload, week, day},
		{"log.local.retention.ms=86400000", "retention.ms=1000", tier.Upload, time.Second, time.Second},
		{"log.local.retention.ms=-1", "", tier.Upload, week, week},
		{"log.local.retention.ms=1", "remote.log.copy.disable=true", tier.Keep, week, week},
		{"log.local.retention.ms=1", "remote.storage.enable=false", tier.Keep, week, week},
		{"log.remote.storage.enable=false", "", tier.Keep, week, week},
		{"log.remote.storage.enable=false", "remote.storage.enable=true", tier.Upload, week, week},
		{"", "remote.log.delete.on.disable=true", tier.Upload, week, week},
		{"", "remote.log.delete.on.disable=true remote.log.copy.disable=true", tier.Keep, week, week},
		{"", "remote.log.delete.on.disable=true remote.storage.enable=false", tier.Discard, week, week},
		{"", "cleanup.policy=", tier.Upload, -1, week},
		{"", "cleanup.policy=compact", tier.Keep, -1, -1},
		{"", "cleanup.policy=compact remote.storage.enable=true", tier.Upload, -1, week},
		{"", "cleanup.policy=compact remote.storage.enable=true local.retention.ms=-1", tier.Upload, -1, -1},
		{"log.local.retention.ms=-1", "cleanup.policy=compact,delete remote.storage.enable=true", tier.Upload, week, week},
		{"log.remote.storage.enable=true log.cleanup.policy=compact", "", tier.Keep, -1, -1},
		{"log.local.retention.ms=1", "cleanup.policy=compact,delete", tier.Keep, week, week},
		{"log.cleanup.policy=compact", "remote.log.delete.on.disable=true", tier.Keep, -1, -1},
		{"log.cleanup.policy=", "remote.storage.enable=false", tier.Keep, -1, -1},
	} {
		t.Run(c.broker+"/"+c.topic, func(t *testing.T) {
			b := load(t, strings.Fields(c.broker)...)
			own, err := b.CheckTopic(nil, pairs(c.topic))
			if err != nil {
				t.Fatal(err)
			}
			topic := b.Topic(own)
			equal(t, topic.Log.Tiering, c.tiering)
			equal(t, topic.Policy.Compaction != nil, strings.Contains(c.broker+c.topic, "compact"))
			topic.Policy.Compaction = nil
			equal(t, topic.Policy, retention.Policy{Age: c.age, Bytes: -1, LocalAge: c.local, LocalBytes: -1, Tiered: c.tiering == tier.Upload})
		})
	}
}

func TestCheckTopic(t *testing.T) {
	const created, discard = "new", "remote.storage.enable=false remote.log.delete.on.disable=true"
	for _, c := range []struct{ broker, old, next, refusal string }{
		{"", created, "retention.mss=1", "did you mean retention.ms?"},
		{"", created, "log.roll.ms=1", "did you mean segment.ms?"},
		{"", created, "segment.bytes=1048575", "from 1048576"},
		{"", created, "retention.ms=", "whole number"},
		{"", created, "cleanup.policy=compact,delete", ""},
		{"", created, "cleanup.policy=compact remote.storage.enable=true", ""},
		{"log.cleanup.policy=compact", created, "remote.storage.enable=true", ""},
		{"log.cleanup.policy=compact", "remote.storage.enable=true", "remote.storage.enable=true segment.ms=5", ""},
		{"", "", "cleanup.policy=compact remote.storage.enable=false", ""},
		{"", "cleanup.policy=compact", "remote.storage.enable=false", ""},
		{"", "cleanup.policy=compact", "cleanup.policy=compact remote.storage.enable=true", ""},
		{"", "cleanup.policy=compact remote.storage.enable=true", "cleanup.policy=compact", "its tiering stays on"},
		{"", "cleanup.policy=compact remote.storage.enable=true", "cleanup.policy=compact,delete " + discard, "its tiering stays on"},
		{"log.cleanup.policy=compact", "remote.storage.enable=true", discard, "its tiering stays on"},
		{"", "cleanup.policy=compact remote.storage.enable=true", "remote.storage.enable=false", "turning tiering off deletes"},
		{"", "cleanup.policy=compact remote.storage.enable=true", discard, ""},
		{"", created, "cleanup.policy=remove", "must be delete"},
		{"", created, "remote.copy.lag.ms=5", "as soon as it closes"},
		{"", created, "errors.deadletterqueue.group.enable=true", "share groups"},
		{"", created, "internal.segment.bytes=100", "set segment.bytes"},
		{"", created, "min.cleanable.dirty.ratio=NaN", "from 0 to 1"},
		{"", created, "leader.replication.throttled.replicas=1", "partition:broker"},
		{"", created, "min.compaction.lag.ms=2 max.compaction.lag.ms=1", "is above"},
		{"log.cleaner.min.compaction.lag.ms=2", created, "max.compaction.lag.ms=1", ""},
		{"", created, "preallocate=true delete.retention.ms=1 follower.replication.throttled.replicas=0:1,1:2", ""},

		{"", created, "retention.ms=1 local.retention.ms=2", "local.retention.ms=2 would keep more"},
		{"", created, "retention.bytes=1 local.retention.bytes=-1", "local.retention.bytes=-1 would keep more"},
		{"", created, "local.retention.ms=-1", "retention.ms=604800000"},
		{"", created, "retention.ms=2 local.retention.ms=2 retention.bytes=-7 local.retention.bytes=-1", ""},
		{"", created, "retention.ms=1 local.retention.ms=2 remote.storage.enable=false", ""},
		{"", "retention.ms=1 local.retention.ms=2 remote.storage.enable=false", "retention.ms=1 local.retention.ms=2", "would keep more"},
		{"", "local.retention.ms=2", "local.retention.ms=2 retention.ms=1", "would keep more"},
		{"log.retention.ms=1", "local.retention.ms=2", "local.retention.ms=2 segment.ms=5", ""},

		{"", "local.retention.ms=2", "local.retention.ms=2 remote.log.copy.disable=true", "must be -2 or equal retention.ms"},
		{"", "", "local.retention.ms=-2 retention.bytes=5 local.retention.bytes=5 remote.log.copy.disable=true", ""},

		{"", created, "remote.storage.enable=false", ""},
		{"", "", "remote.storage.enable=false", "remote.log.delete.on.disable=true"},
		{"", "", "remote.storage.enable=false remote.log.delete.on.disable=true", ""},
		{"", "remote.storage.enable=false remote.log.delete.on.disable=true", "remote.storage.enable=false", ""},
		{"log.remote.storage.enable=false", "remote.storage.enable=true", "", "remote.log.delete.on.disable=true"},
		{"log.remote.storage.enable=false", "", "remote.storage.enable=false", ""},
	} {
		old := pairs(c.old)
		if c.old == created {
			old = nil
		}
		_, err := load(t, strings.Fields(c.broker)...).CheckTopic(old, pairs(c.next))
		if c.refusal == "" && err != nil || c.refusal != "" && (!errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestATopicWithColdRecordsIsCompactedOnlyInTheBucket(t *testing.T) {
	for _, c := range []struct {
		broker, old, next string
		refused           bool
	}{
		{"", "", "cleanup.policy=", false},
		{"", "", "cleanup.policy=delete,compact", true},
		{"", "", "cleanup.policy=compact remote.storage.enable=true", false},
		{"", "cleanup.policy=compact", "cleanup.policy=compact,delete", false},
		{"log.cleanup.policy=compact", "cleanup.policy=delete", "", true},
		{"log.cleanup.policy=compact", "", "cleanup.policy=compact", true},
		{"log.cleanup.policy=compact", "", "segment.ms=5", false},
	} {
		if err := load(t, strings.Fields(c.broker)...).CheckCold(pairs(c.old), pairs(c.next)); errors.Is(err, kerr.InvalidConfig) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestValuesAreStoredInOneSpelling(t *testing.T) {
	got, err := load(t).CheckTopic(nil, map[string]string{
		"retention.ms": " +007 ", "preallocate": "TRUE", "message.timestamp.type": "logappendtime", "cleanup.policy": " Delete, delete,",
	})
	equal(t, err, nil)
	equal(t, got, pairs("retention.ms=7 preallocate=true message.timestamp.type=LogAppendTime cleanup.policy=delete"))
}

func TestRefusalsDoNotEchoHugeInput(t *testing.T) {
	b := load(t)
	for _, next := range []map[string]string{
		{strings.Repeat("\x00", 1<<20): "1"},
		{"retention.ms": strings.Repeat("\x00", 30000)},
		{"leader.replication.throttled.replicas": strings.Repeat("0:1,", 1<<16)},
	} {
		if _, err := b.CheckTopic(nil, next); err == nil || len(err.Error()) > 1000 {
			t.Errorf("got %.200v", err)
		}
	}
}

func TestAnyStoredSettingsResolveToASoundPolicy(t *testing.T) {
	b := load(t, "log.local.retention.ms=1000", "log.local.retention.bytes=1000")
	names := slices.Sorted(maps.Keys(topicSettings))
	values := []string{"", "x", "true", "false", "delete", "gzip", "-3", "-2", "-1", "0", "1", "5000", "9223372036855", never}
	sound := func(local, total int64) bool {
		return min(local, total) >= retention.Unlimited && !exceeds(local, total)
	}
	rapid.Check(t, func(t *rapid.T) {
		own := rapid.MapOf(rapid.SampledFrom(names), rapid.SampledFrom(values)).Draw(t, "own")
		topic := b.Topic(own)
		if p := topic.Policy; !sound(int64(p.LocalAge), int64(p.Age)) || !sound(p.LocalBytes, p.Bytes) {
			t.Fatalf("policy %+v", p)
		}
		if min(topic.Log.SegmentAge, topic.Log.SegmentJitter, topic.Log.FlushAge, topic.Rules.MaxBefore, topic.Rules.MaxAfter) < 0 {
			t.Fatalf("a duration overflowed: %+v", topic)
		}
	})
}
