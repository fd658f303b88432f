package protocol

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

// FetchResponse is a Fetch response whose records are still where they are stored. It owns their
// spans: pass it to Writer.WriteFetch or call Release.
type FetchResponse struct {
	ThrottleMillis int32
	ErrorCode      int16
	SessionID      int32
	Topics         []FetchTopic

	// Brokers says where to reach the leaders that the partitions name.
	Brokers []kmsg.FetchResponseBroker
}

// FetchTopic is a run of partitions of one topic. It goes by ID from version 13 on, else by Name.
type FetchTopic struct {
	Name       string
	ID         [16]byte
	Partitions []FetchPartition
}

// FetchPartition is the answer for one partition.
type FetchPartition struct {
	Index                           int32
	ErrorCode                       int16
	HighWatermark, Stable, LogStart int64

	// Diverging, if set, is where the fetcher's log parts from ours.
	Diverging *EpochEnd

	// Leader, if set, is whom to ask after an error.
	Leader *Leader

	// ReadReplica, if set, is the broker that the consumer should fetch from instead.
	ReadReplica *int32

	// Compaction is for followers, and is left out if it is zero.
	Compaction Compaction

	// Aborted is nil, which goes out as null, unless the fetch is read_committed.
	Aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction

	// Records go out as empty, never as null, which some clients cannot parse.
	Records record.Span
}

// EpochEnd is a leader epoch and the offset at which it ends, exclusive.
type EpochEnd struct {
	Epoch  int32
	Offset int64
}

// Leader is the broker that leads a partition, and the epoch in which it does.
type Leader struct {
	ID, Epoch int32
}

// Release lets go of the records of a response that will not be written.
func (r *FetchResponse) Release() {
	for _, t := range r.Topics {
		for i := range t.Partitions {
			t.Partitions[i].Records.Release()
		}
	}
}

const firstFlexibleFetch = 12

// fetchEncoder writes a Fetch response of version 4 or later to an outbox.
type fetchEncoder struct {
	*outbox
	version int16
}

func (e fetchEncoder) response(r *FetchResponse) {
	e.buf = kbin.AppendInt32(e.buf, r.ThrottleMillis)
	if e.version >= 7 {
		e.buf = kbin.AppendInt16(e.buf, r.ErrorCode)
		e.buf = kbin.AppendInt32(e.buf, r.SessionID)
	}
	e.length(len(r.Topics))
	for i := range r.Topics {
		e.topic(&r.Topics[i])
	}
	e.responseTags(r.Brokers)
}

func (e fetchEncoder) responseTags(brokers []kmsg.FetchResponseBroker) {
	if len(brokers) == 0 || !e.flexible() {
		e.noTags()
		return
	}
	list := kbin.AppendCompactArrayLen(nil, len(brokers))
	for _, b := range brokers {
		list = kbin.AppendInt32(list, b.NodeID)
		list = kbin.AppendCompactString(list, b.Host)
		list = kbin.AppendInt32(list, b.Port)
		list = kbin.AppendCompactNullableString(list, b.Rack)
		list = append(list, 0) // no tags
	}
	e.buf = append(e.buf, 1, 0) // one tag: number 0
	e.buf = append(kbin.AppendUvarint(e.buf, uint32(len(list))), list...)
}

func (e fetchEncoder) topic(t *FetchTopic) {
	switch {
	case e.version >= 13:
		e.buf = append(e.buf, t.ID[:]...)
	case e.flexible():
		e.buf = kbin.AppendCompactString(e.buf, t.Name)
	default:
		e.buf = kbin.AppendString(e.buf, t.Name)
	}
	e.length(len(t.Partitions))
	e.partitions += len(t.Partitions)
	for i := range t.Partitions {
		e.partition(&t.Partitions[i])
	}
	e.noTags()
}

func (e fetchEncoder) partition(p *FetchPartition) {
	e.buf = kbin.AppendInt32(e.buf, p.Index)
	e.buf = kbin.AppendInt16(e.buf, p.ErrorCode)
	e.buf = kbin.AppendInt64(e.buf, p.HighWatermark)
	e.buf = kbin.AppendInt64(e.buf, p.Stable)
	if e.version >= 5 {
		e.buf = kbin.AppendInt64(e.buf, p.LogStart)
	}
	e.aborted(p.Aborted)
	if e.version >= 11 {
		replica := int32(-1)
		if p.ReadReplica != nil {
			replica = *p.ReadReplica
		}
		e.buf = kbin.AppendInt32(e.buf, replica)
	}
	e.length(p.Records.Len())
	e.splice(p.Records)
	if e.flexible() {
		e.partitionTags(p)
	}
}

func (e fetchEncoder) partitionTags(p *FetchPartition) {
	count := len(e.buf)
	e.buf = append(e.buf, 0)
	if p.Diverging != nil {
		e.buf[count]++
		e.buf = append(e.buf, 0, 4+8+1) // the tag's number and size
		e.buf = kbin.AppendInt32(e.buf, p.Diverging.Epoch)
		e.buf = kbin.AppendInt64(e.buf, p.Diverging.Offset)
		e.noTags()
	}
	if p.Leader != nil {
		e.buf[count]++
		e.buf = append(e.buf, 1, 4+4+1)
		e.buf = kbin.AppendInt32(e.buf, p.Leader.ID)
		e.buf = kbin.AppendInt32(e.buf, p.Leader.Epoch)
		e.noTags()
	}
	if p.Compaction != (Compaction{}) {
		e.buf[count]++
		e.buf = p.Compaction.appendTag(e.buf)
	}
}

func (e fetchEncoder) aborted(list []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	if list == nil {
		e.length(-1)
		return
	}
	e.length(len(list))
	for _, txn := range list {
		e.buf = kbin.AppendInt64(e.buf, txn.ProducerID)
		e.buf = kbin.AppendInt64(e.buf, txn.FirstOffset)
		e.noTags()
	}
}

// length writes the length of an array or of bytes; -1 is null.
func (e fetchEncoder) length(n int) {
	if e.flexible() {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.buf = kbin.AppendInt32(e.buf, int32(n))
	}
}

func (e fetchEncoder) noTags() {
	if e.flexible() {
		e.buf = append(e.buf, 0)
	}
}

func (e fetchEncoder) flexible() bool { return e.version >= firstFlexibleFetch }
