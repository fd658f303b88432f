package consumer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/coordinator"
)

// The types of record, each with Kafka's name for it after "ConsumerGroup". A key is
// the type, the group's id and, for some, a member's id or a pattern. A value is its
// version, 0, and then fields in the flexible encoding.
const (
	groupEpochRecord      int16 = 3  // Metadata
	topicsRecord          int16 = 4  // PartitionMetadata, for which a hash has stood since Kafka 4.1
	profileRecord         int16 = 5  // MemberMetadata
	assignmentEpochRecord int16 = 6  // TargetAssignmentMetadata
	targetRecord          int16 = 7  // TargetAssignmentMember
	holdingRecord         int16 = 8  // CurrentMemberAssignment
	patternRecord         int16 = 16 // RegularExpression
)

// RecordTypes returns the types that Apply takes.
func RecordTypes() []int16 {
	return []int16{groupEpochRecord, topicsRecord, profileRecord, assignmentEpochRecord, targetRecord, holdingRecord, patternRecord}
}

// A holding's state, as its record has it.
const (
	stateStable int8 = iota
	stateRevoking
	stateWaiting
)

func (g *Group) key(recordType int16, subject ...string) []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, recordType), g.id)
	for _, s := range subject {
		key = kbin.AppendString(key, s)
	}
	return key
}

func newValue() []byte { return kbin.AppendInt16(nil, 0) }

func (g *Group) tombstone(recordType int16, subject ...string) coordinator.Record {
	return coordinator.Record{Key: g.key(recordType, subject...)}
}

func (g *Group) memberTombstones(id string) []coordinator.Record {
	return []coordinator.Record{g.tombstone(holdingRecord, id), g.tombstone(targetRecord, id), g.tombstone(profileRecord, id)}
}

func (g *Group) milestoneRecord(recordType int16, epoch int32, detail int64) coordinator.Record {
	var tag []byte
	if detail != 0 {
		tag = kbin.AppendInt64(nil, detail)
	}
	return coordinator.Record{Key: g.key(recordType), Value: appendTag(kbin.AppendInt32(newValue(), epoch), tag)}
}

func readMilestone(r *kbin.Reader) milestone {
	m := milestone{epoch: r.Int32(), stored: true}
	m.detail = readTag(r).Int64()
	return m
}

func (g *Group) profileRecord(m *member) coordinator.Record {
	v := kbin.AppendCompactNullableString(newValue(), orNull(m.instance))
	v = kbin.AppendCompactNullableString(v, orNull(m.rack))
	v = kbin.AppendCompactString(v, m.client.ID)
	v = kbin.AppendCompactString(v, m.client.Host)
	v = append(v, m.packedNames.Value()...)
	v = kbin.AppendCompactString(v, m.pattern)
	v = kbin.AppendInt32(v, m.rebalanceMillis)
	v = kbin.AppendCompactNullableString(v, orNull(m.assignor))
	// The tag is what a member of the classic protocol would have, and null.
	return coordinator.Record{Key: g.key(profileRecord, m.id), Value: appendTag(v, []byte{0})}
}

func readProfile(r *kbin.Reader) (p profile) {
	p.instance, p.rack = orEmpty(r.CompactNullableString()), orEmpty(r.CompactNullableString())
	p.client = Client{ID: r.CompactString(), Host: r.CompactString()}
	p.packedNames, p.pattern = packNames(readStrings(r)), orEmpty(r.CompactNullableString())
	p.rebalanceMillis, p.assignor = r.Int32(), orEmpty(r.CompactNullableString())
	readTag(r)
	return p
}

func (g *Group) targetRecord(id string, target []partition) coordinator.Record {
	return coordinator.Record{Key: g.key(targetRecord, id), Value: appendTag(appendPartitions(newValue(), target, nil), nil)}
}

func readTarget(r *kbin.Reader) []partition {
	target := readGrants(r, 0).sorted()
	readTag(r)
	return target
}

func (g *Group) holdingRecord(id string, h holding) coordinator.Record {
	state := stateStable
	if len(h.revoking) > 0 {
		state = stateRevoking
	} else if h.waiting {
		state = stateWaiting
	}
	v := kbin.AppendInt32(newValue(), h.epoch)
	v = kbin.AppendInt32(v, h.previousEpoch)
	v = kbin.AppendInt8(v, state)
	v = appendPartitions(v, h.assigned.sorted(), h.assigned)
	v = appendPartitions(v, h.revoking.sorted(), h.revoking)
	return coordinator.Record{Key: g.key(holdingRecord, id), Value: appendTag(v, nil)}
}

func readHolding(r *kbin.Reader) holding {
	h := holding{epoch: r.Int32(), previousEpoch: r.Int32(), waiting: r.Int8() == stateWaiting}
	h.assigned, h.revoking = readGrants(r, h.epoch), readGrants(r, h.epoch)
	readTag(r)
	return h
}

func (g *Group) patternRecord(text string, matches []string, version int64, now time.Time) coordinator.Record {
	v := appendStrings(newValue(), matches)
	v = kbin.AppendInt64(v, version)
	v = kbin.AppendInt64(v, now.UnixMilli())
	return coordinator.Record{Key: g.key(patternRecord, text), Value: appendTag(v, nil)}
}

// readMatches passes over the version: revisions begin again in another etcd.
func readMatches(r *kbin.Reader) []string {
	matches, _, _ := readStrings(r), r.Int64(), r.Int64()
	readTag(r)
	return matches
}
