package config

import (
	"fmt"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
)

// Groups holds the settings of the group coordinator.
type Groups struct {
	// Partitions, ReplicationFactor and SegmentBytes shape the offsets topic when it
	// is created.
	Partitions        int32
	ReplicationFactor int16
	SegmentBytes      int
	Codec             record.Codec
	CommitTimeout     time.Duration

	Retention, RetentionCheck time.Duration
	MaxMetadataBytes          int
	// MemberBytes bounds the memory of all groups' members.
	MemberBytes int64

	Classic  ClassicGroups
	Consumer ConsumerGroups
}

// ClassicGroups holds the settings of the classic protocol.
type ClassicGroups struct {
	MinSession, MaxSession time.Duration
	InitialDelay           time.Duration
	MaxSize                int
}

// ConsumerGroups holds the settings of the consumer protocol, KIP-848.
type ConsumerGroups struct {
	Enabled bool
	// Heartbeat is below Session.
	Session, Heartbeat time.Duration
	Assignment         time.Duration
	MaxSize            int
	// Assignors is never empty, and its first is the default.
	Assignors []string
}

func (l *loader) buildGroups() {
	const session, heartbeat = "group.consumer.session.timeout.ms", "group.consumer.heartbeat.interval.ms"
	const protocols = "group.coordinator.rebalance.protocols"
	enabled := split(string(l.get(protocols)))
	l.Groups = Groups{
		Partitions:        int32(l.get("offsets.topic.num.partitions").int64()),
		ReplicationFactor: int16(l.get("offsets.topic.replication.factor").int64()),
		SegmentBytes:      l.get("offsets.topic.segment.bytes").int(),
		Codec:             record.Codec(l.get("offsets.topic.compression.codec").int()),
		CommitTimeout:     l.get("offsets.commit.timeout.ms").duration(),
		Retention:         duration(minute * l.get("offsets.retention.minutes").int64()),
		RetentionCheck:    l.get("offsets.retention.check.interval.ms").duration(),
		MaxMetadataBytes:  l.get("offset.metadata.max.bytes").int(),
		MemberBytes:       l.get("group.members.max.bytes").int64(),
		Classic: ClassicGroups{
			MinSession:   l.get("group.min.session.timeout.ms").duration(),
			MaxSession:   l.get("group.max.session.timeout.ms").duration(),
			InitialDelay: l.get("group.initial.rebalance.delay.ms").duration(),
			MaxSize:      l.get("group.max.size").int(),
		},
		Consumer: ConsumerGroups{
			Enabled:   slices.Contains(enabled, "consumer"),
			Session:   l.get(session).duration(),
			Heartbeat: l.get(heartbeat).duration(),
			MaxSize:   l.get("group.consumer.max.size").int(),
			Assignors: split(string(l.get("group.consumer.assignors"))),
		},
	}
	l.ascending("group.min.session.timeout.ms", "group.max.session.timeout.ms")
	l.ascending("group.consumer.min.session.timeout.ms", session, "group.consumer.max.session.timeout.ms")
	l.ascending("group.consumer.min.heartbeat.interval.ms", heartbeat, "group.consumer.max.heartbeat.interval.ms")
	l.ascending("group.consumer.min.assignment.interval.ms", "group.consumer.assignment.interval.ms", "group.consumer.max.assignment.interval.ms")
	if c := l.Groups.Consumer; c.Heartbeat >= c.Session {
		l.stop(session, "it is not above "+l.mention(heartbeat)+", so every member would seem to have failed",
			fmt.Sprintf("write %s=%d, or lower the interval", session, 3*c.Heartbeat.Milliseconds()))
	}
	if !slices.Contains(enabled, "classic") {
		l.stop(protocols, "the classic protocol cannot be turned off", "write "+protocols+"=classic,consumer")
	}
	if slices.Contains(enabled, "streams") || slices.Contains(enabled, "share") {
		l.warnf("%s names a protocol that Firn lacks; only classic and consumer are served", l.mention(protocols))
	}
}

// ascending stops the start if a setting is above the next.
func (l *loader) ascending(keys ...string) {
	for i, high := range keys[1:] {
		if low := keys[i]; l.get(low).int64() > l.get(high).int64() {
			l.stop(low, fmt.Sprintf("%s is above %s, which is %s", l.get(low), l.mention(high), l.get(high)), "lower the first or raise the second")
		}
	}
}
