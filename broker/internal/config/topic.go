package config

import (
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// Topic holds the settings in force for a topic.
type Topic struct {
	Log             tier.LogConfig
	Policy          retention.Policy
	Rules           record.Rules
	MinISR          int
	UncleanElection bool
	// CompactOnly is set if nothing but compaction may remove records.
	CompactOnly bool

	LeaderThrottled, FollowerThrottled Throttled
}

// Topic resolves a topic's own settings against the broker's defaults. It
// skips any that CheckTopic would not take.
func (b *Broker) Topic(overrides map[string]string) Topic {
	v := topicView{b.inherited, overrides}
	rules := v.rules()
	rules.MaxDecompressedBytes, rules.MaxExpansion = b.get("max.decompressed.batch.bytes").int(), b.get("max.decompressed.batch.ratio").int()
	return Topic{
		Log: tier.LogConfig{
			SegmentBytes:  v.get("segment.bytes").int64(),
			SegmentAge:    v.get("segment.ms").duration(),
			SegmentJitter: v.get("segment.jitter.ms").duration(),
			IndexBytes:    v.get("segment.index.bytes").int64(),
			IndexInterval: v.get("index.interval.bytes").int64(),
			FlushRecords:  v.get("flush.messages").int64(),
			FlushAge:      v.get("flush.ms").duration(),
			Tiering:       v.tiering(),
			Compact:       v.cleans("compact"),
			MergeBytes:    v.mergeBytes(),
			MergeDelay:    v.mergeDelay(),
		},
		Policy:          v.policy(),
		Rules:           rules,
		MinISR:          v.get("min.insync.replicas").int(),
		UncleanElection: v.get("unclean.leader.election.enable").bool(),
		CompactOnly:     v.compactOnly(),

		LeaderThrottled:   v.get("leader.replication.throttled.replicas").throttled(),
		FollowerThrottled: v.get("follower.replication.throttled.replicas").throttled(),
	}
}

// A topicView lays a topic's own settings over those that it inherits.
type topicView struct {
	inherited map[string]value
	own       map[string]string
}

func (v topicView) get(name string) value {
	if text, ok := v.own[name]; ok {
		// Stored settings may come from another version of Firn.
		if text, err := topicSettings[name].kind.parse(text); err == nil {
			return value(text)
		}
	}
	return v.inherited[name]
}

// cleans reports whether cleanup.policy includes policy.
func (v topicView) cleans(policy string) bool {
	return slices.Contains(v.get("cleanup.policy").list(), policy)
}

func (v topicView) compactOnly() bool { return v.cleans("compact") && !v.cleans("delete") }

// remote is remote.storage.enable, which a compacted topic does not inherit.
func (v topicView) remote() bool {
	const name = "remote.storage.enable"
	return v.get(name).bool() && (v.sets(name) || !v.cleans("compact"))
}

// tiering discards only where tiering was turned off in so many words, and never
// because a topic has come to inherit compaction.
func (v topicView) tiering() tier.Tiering {
	switch {
	case v.remote() && !v.get("remote.log.copy.disable").bool():
		return tier.Upload
	case !v.get("remote.storage.enable").bool() && v.get("remote.log.delete.on.disable").bool():
		return tier.Discard
	default:
		return tier.Keep
	}
}

// followTotal, as a local limit, stands for the total one.
const followTotal = -2

// A limit names the two settings that bound a log in one dimension.
type limit struct{ total, local string }

var (
	byAge  = limit{"retention.ms", "local.retention.ms"}
	bySize = limit{"retention.bytes", "local.retention.bytes"}
	limits = []limit{byAge, bySize}
)

// exceeds reports whether a local limit would keep more than the total one.
func exceeds(local, total int64) bool {
	return total >= 0 && (local == retention.Unlimited || local > total)
}

func (v topicView) policy() retention.Policy {
	tiered := v.tiering() == tier.Upload
	totalAge, localAge := v.resolve(byAge, tiered)
	totalBytes, localBytes := v.resolve(bySize, tiered)
	p := retention.Policy{Age: age(totalAge), Bytes: totalBytes, LocalAge: age(localAge), LocalBytes: localBytes, Tiered: tiered}
	if v.cleans("compact") {
		p.Compaction = &retention.Compaction{
			DirtyRatio:   v.get("min.cleanable.dirty.ratio").float(),
			MinLag:       v.get("min.compaction.lag.ms").duration(),
			MaxLag:       v.get("max.compaction.lag.ms").duration(),
			TombstoneAge: v.get("delete.retention.ms").duration(),
		}
	}
	return p
}

// resolve returns two limits that are each Unlimited or not negative, the local
// one never above the total.
func (v topicView) resolve(l limit, tiered bool) (total, local int64) {
	total, local = max(v.get(l.total).int64(), retention.Unlimited), v.get(l.local).int64()
	if local == followTotal || exceeds(local, total) && !v.compactOnly() {
		local = total
	}
	// As in Kafka, a topic that deletes nothing still evicts by its limits.
	if !v.cleans("delete") {
		total = retention.Unlimited
	}
	if !tiered {
		local = total
	}
	return total, local
}

func age(ms int64) time.Duration {
	if ms == retention.Unlimited {
		return retention.Unlimited
	}
	return duration(ms)
}

func (v topicView) rules() record.Rules {
	rules := record.Rules{
		MaxBytes:       v.get("max.message.bytes").int(),
		MaxRecordBytes: v.get("max.decompressed.message.bytes").int(),
		Recompress:     v.get("compression.type") != "producer",
		NeedKeys:       v.cleans("compact"),
		LogAppendTime:  v.get("message.timestamp.type") == "LogAppendTime",
		MaxBefore:      v.get("message.timestamp.before.max.ms").duration(),
		MaxAfter:       v.get("message.timestamp.after.max.ms").duration(),
	}
	switch v.get("compression.type") {
	case "gzip":
		rules.Codec, rules.Level = record.Gzip, v.get("compression.gzip.level").int()
	case "snappy":
		rules.Codec = record.Snappy
	case "lz4":
		rules.Codec, rules.Level = record.LZ4, v.get("compression.lz4.level").int()
	case "zstd":
		rules.Codec, rules.Level = record.Zstd, v.get("compression.zstd.level").int()
	}
	return rules
}
