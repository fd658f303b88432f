package fetch

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol"
)

// ReadCommitted is the isolation level that hides open and aborted transactions.
const ReadCommitted = 1

// Clients of older versions take a storage error for an unknown one, and give up.
const firstVersionWithStorageError = 6

// respond turns the entries' results into a response, leaving out what the client already knows.
// A new entry has told it nothing, so a full fetch lists every partition.
func respond(entries []*entry, req *kmsg.FetchRequest) *protocol.FetchResponse {
	resp := new(protocol.FetchResponse)
	var topic *protocol.FetchTopic
	for _, e := range entries {
		r := e.result
		if !e.settle() {
			r.release()
			continue
		}
		if topic == nil || topic.Name != e.key.name || topic.ID != e.key.id {
			resp.Topics = append(resp.Topics, protocol.FetchTopic{Name: e.key.name, ID: e.key.id})
			topic = &resp.Topics[len(resp.Topics)-1]
		}
		topic.Partitions = append(topic.Partitions, r.answer(e.key.index, req))
	}
	return resp
}

// settle readies e for the next request, and reports whether this one's result is news.
func (e *entry) settle() (news bool) {
	r := e.result
	e.result = nil
	repeats := r.size > 0 || r.final() // until the client asks otherwise
	news = repeats || r.HighWatermark != e.toldHighWatermark || r.LogStart != e.toldLogStart || r.Compaction.Agreed != e.toldAgreed

	e.toldHighWatermark, e.toldLogStart, e.toldAgreed = r.HighWatermark, r.LogStart, r.Compaction.Agreed
	if r.err != nil {
		e.toldHighWatermark = untold
	}
	if r.size > 0 {
		// A partition that got nothing, being cold or out of room, is ahead of this one next time.
		e.turn = e.session.nextTurn()
	}
	if repeats || r.More {
		// No event need follow, and it is a read that retries a failed download.
		e.Wake()
	}
	return news
}

func (r *result) answer(index int32, req *kmsg.FetchRequest) protocol.FetchPartition {
	p := protocol.FetchPartition{Index: index, HighWatermark: -1, Stable: -1, LogStart: -1}
	// Kafka's list is null unless a log was read for committed records, or none was looked at.
	if r.err == nil && req.IsolationLevel == ReadCommitted || r.err != nil && turnedAway(r.err) {
		p.Aborted = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	if r.err != nil {
		p.ErrorCode = errorCode(r.err, req.Version)
		return p
	}
	p.HighWatermark, p.Stable, p.LogStart, p.Records = r.HighWatermark, r.Stable, r.LogStart, r.Records
	for _, t := range r.Aborted {
		p.Aborted = append(p.Aborted, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.ProducerID, FirstOffset: t.First})
	}
	p.ReadReplica, p.Compaction = r.Elsewhere, protocol.Compaction(r.Compaction)
	if d := r.Diverging; d != nil {
		p.Diverging = &protocol.EpochEnd{Epoch: d.Epoch, Offset: d.Offset}
	}
	return p
}

func turnedAway(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.TopicAuthorizationFailed)
}

func errorCode(err error, version int16) int16 {
	code, ok := errors.AsType[*kerr.Error](err)
	switch {
	case !ok:
		return kerr.UnknownServerError.Code
	case code.Code == kerr.KafkaStorageError.Code && version < firstVersionWithStorageError:
		return kerr.NotLeaderForPartition.Code
	default:
		return code.Code
	}
}
