package protocol

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

// The tagged fields that only Firn's brokers send each other. Kafka
// numbers its own from 0.
const (
	compactionTag = 10_000 // of a partition, in Fetch and its response
	connectionTag = 10_001 // of a Fetch
	sendingTag    = 10_002 // of a marker in WriteTxnMarkers
)

// SetConnection has a follower's request say which of its connections it is on.
// A later one has a higher number.
func SetConnection(req *kmsg.FetchRequest, number int64) {
	req.UnknownTags.Set(connectionTag, kbin.AppendInt64(nil, number))
}

// ConnectionOf returns what SetConnection was given, or zero.
func ConnectionOf(req *kmsg.FetchRequest) int64 {
	return taggedField(&req.UnknownTags, connectionTag).Int64()
}

// MaxCompacted is the most partitions of a request that may call SetCompacted, so
// that their tags leave most of a request's weight to the partitions themselves.
const MaxCompacted = 1000

// Compaction is what a leader tells a follower of a compacted log: three offsets.
type Compaction struct{ Gaps, Purged, Agreed int64 }

// SetCompacted has a follower's request say how far it has compacted a partition.
func SetCompacted(p *kmsg.FetchRequestTopicPartition, offset int64) {
	p.UnknownTags.Set(compactionTag, kbin.AppendInt64(nil, offset))
}

// CompactedOf returns what SetCompacted was given, or zero.
func CompactedOf(p *kmsg.FetchRequestTopicPartition) int64 {
	return taggedField(&p.UnknownTags, compactionTag).Int64()
}

// CompactionOf returns the [FetchPartition.Compaction] of an answer.
func CompactionOf(p *kmsg.FetchResponseTopicPartition) Compaction {
	r := taggedField(&p.UnknownTags, compactionTag)
	return Compaction{Gaps: r.Int64(), Purged: r.Int64(), Agreed: r.Int64()}
}

// SetSending has a marker say which copy it is.
func SetSending(m *kmsg.WriteTxnMarkersRequestMarker, s record.Sending) {
	m.UnknownTags.Set(sendingTag, kbin.AppendInt64(kbin.AppendInt64(nil, s.Revision), s.Number))
}

// SendingOf returns what SetSending was given, or zero.
func SendingOf(m *kmsg.WriteTxnMarkersRequestMarker) record.Sending {
	r := taggedField(&m.UnknownTags, sendingTag)
	return record.Sending{Revision: r.Int64(), Number: r.Int64()}
}

// taggedField returns a reader that yields zeros if there is no such field.
func taggedField(tags *kmsg.Tags, wanted uint32) *kbin.Reader {
	var r kbin.Reader
	tags.Each(func(tag uint32, content []byte) {
		if tag == wanted {
			r.Src = content
		}
	})
	return &r
}

func (c Compaction) appendTag(dst []byte) []byte {
	dst = append(kbin.AppendUvarint(dst, compactionTag), 3*8)
	return kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(dst, c.Gaps), c.Purged), c.Agreed)
}
