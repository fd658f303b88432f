package integration

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// fetchFrom asks, without waiting and outside any session, for the partitions
// from p on: one for each offset.
func fetchFrom(version int16, p wirePartition, offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes = version, 1
	topic := kmsg.FetchRequestTopic{Topic: p.topic, TopicID: p.id}
	for i, offset := range offsets {
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.index+int32(i), offset, 8<<20
		topic.Partitions = append(topic.Partitions, part)
	}
	if len(offsets) > 0 {
		req.Topics = append(req.Topics, topic)
	}
	return req
}

// waitingLong makes a fetch wait for longer than any test would.
func waitingLong(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MaxWaitMillis = int32(2 * harness.Patience.Milliseconds())
	return req
}

// fetchInWords gives each partition's base offsets, log start and high watermark.
func (w *wire) fetchInWords(resp *kmsg.FetchResponse) string {
	w.t.Helper()
	if resp.ErrorCode != 0 {
		return outcome(resp.ErrorCode, "")
	}
	var parts []kmsg.FetchResponseTopicPartition
	for _, topic := range resp.Topics {
		parts = append(parts, topic.Partitions...)
	}
	return inWords(parts, func(p kmsg.FetchResponseTopicPartition) string {
		if p.RecordBatches == nil || p.LastStableOffset != p.HighWatermark || p.ErrorCode != 0 && p.HighWatermark != -1 {
			w.t.Errorf("null records, or offsets that disagree: %+v", p)
		}
		if end := p.DivergingEpoch; end.EndOffset >= 0 {
			return fmt.Sprintf("epoch %d ends at %d", end.Epoch, end.EndOffset)
		}
		var bases []int64
		for _, batch := range w.decodeBatches(p.RecordBatches) {
			bases = append(bases, batch.FirstOffset)
		}
		if resp.Version < 5 {
			p.LogStartOffset = 0
		}
		return outcome(p.ErrorCode, fmt.Sprintf("%v of %d..%d", bases, p.LogStartOffset, p.HighWatermark))
	})
}

func (w *wire) fetch(req *kmsg.FetchRequest) string {
	w.t.Helper()
	return w.fetchInWords(answerTo[*kmsg.FetchResponse](w, req))
}

// fetched reads the answer to a fetch that was posted.
func (w *wire) fetched(version int16) string {
	w.t.Helper()
	resp := &kmsg.FetchResponse{Version: version}
	if !w.receive(resp) {
		return "closed"
	}
	return w.fetchInWords(resp)
}

// batchAt returns the stored batch that holds an offset.
func (w *wire) batchAt(p wirePartition, offset int64) kmsg.RecordBatch {
	w.t.Helper()
	resp := answerTo[*kmsg.FetchResponse](w, waitingLong(fetchFrom(12, p, offset)))
	batches := w.decodeBatches(resp.Topics[0].Partitions[0].RecordBatches)
	if len(batches) == 0 {
		w.t.Fatalf("offset %d of %s: %s", offset, p.topic, w.fetchInWords(resp))
	}
	return batches[0]
}

func (w *wire) checkFetch() {
	p, first := w.newTopic(1), draftOf(3)
	first.PartitionLeaderEpoch = 77 // which the broker overwrites
	w.fill(p, first, draftOf(2).in(1))
	first.PartitionLeaderEpoch = 0
	for _, version := range w.versions(kmsg.Fetch) {
		v := " in " + atVersion(version)
		w.expect("the start"+v, w.fetch(fetchFrom(version, p, 0)), "[0 3] of 0..5")
		w.expect("inside a batch"+v, w.fetch(fetchFrom(version, p, 4)), "[3] of 0..5")
		w.expect("the end"+v, w.fetch(fetchFrom(version, p, 5)), "[] of 0..5")
		w.expect("past the end"+v, w.fetch(waitingLong(fetchFrom(version, p, 6))), "OFFSET_OUT_OF_RANGE")
		w.expect("a negative offset"+v, w.fetch(fetchFrom(version, p, -1)), "OFFSET_OUT_OF_RANGE")
		w.expect("an unknown partition"+v, w.fetch(waitingLong(fetchFrom(version, p.sibling(1), 0))), "UNKNOWN_TOPIC_OR_PARTITION")
		for level := range int8(2) {
			req := fetchFrom(version, p, 0)
			req.IsolationLevel = level
			got := answerTo[*kmsg.FetchResponse](w, req).Topics[0].Partitions[0]
			if !bytes.HasPrefix(got.RecordBatches, first.encode()) || (got.AbortedTransactions != nil) != (level == 1) {
				w.t.Errorf("isolation level %d%s: %+v", level, v, got)
			}
		}
	}
	inEpochs := func(offset int64, current, lastFetched int32) string {
		req := fetchFrom(12, p, offset)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch, req.Topics[0].Partitions[0].LastFetchedEpoch = current, lastFetched
		return w.fetch(req)
	}
	w.expect("the current epoch", inEpochs(3, 0, 0), "[3] of 0..5")
	w.expect("a future epoch", inEpochs(3, 1, -1), "UNKNOWN_LEADER_EPOCH")
	w.expect("past the end of the last fetched epoch", inEpochs(9, 0, 0), "epoch 0 ends at 5")
	w.expect("a last fetched epoch that is yet to come", inEpochs(3, 0, 1), "OFFSET_OUT_OF_RANGE")
	w.expect("no partitions", w.fetch(waitingLong(fetchFrom(12, p))), "")

	zstd := w.newTopic(1, "compression.type=zstd")
	w.fill(zstd, draftOf(1))
	w.expect("zstd in a version from before it", w.fetch(fetchFrom(9, zstd, 0)), "[0] of 0..1")
}

func (w *wire) checkFetchLimits() {
	p, size := w.newTopic(2), int32(len(draftOf(1).encode()))
	for i := range int32(2) {
		w.fill(p.sibling(i), draftOf(1), draftOf(1), draftOf(1))
	}
	for _, c := range []struct {
		total, each int32
		from        int64
		want        string
	}{
		{math.MaxInt32, 2 * size, 0, "[0 1] of 0..3; [0 1] of 0..3"},
		{math.MaxInt32, 2*size - 1, 0, "[0] of 0..3; [0] of 0..3"},
		{4 * size, math.MaxInt32, 0, "[0 1 2] of 0..3; [0] of 0..3"},
		{math.MaxInt32, 1, 0, "[0] of 0..3; [] of 0..3"},
		{1, math.MaxInt32, 0, "[0] of 0..3; [] of 0..3"},
		{0, 0, 0, "[0] of 0..3; [] of 0..3"},
		{1, 1, 3, "[] of 0..3; [0] of 0..3"},
	} {
		req := fetchFrom(12, p, c.from, 0)
		req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes, req.Topics[0].Partitions[1].PartitionMaxBytes = c.total, c.each, c.each
		w.expect(fmt.Sprintf("%d bytes in all and %d of each, in batches of %d", c.total, c.each, size), w.fetch(req), c.want)
	}
}

func (w *wire) checkLongPoll() {
	p, consumer := w.newTopic(2), w.dial(w.t)
	const wait = 200 * time.Millisecond
	timesOut := func(what string, req *kmsg.FetchRequest, want string) {
		req.MaxWaitMillis = int32(wait.Milliseconds())
		began := time.Now()
		w.expect(what, w.fetch(req), want)
		if took := time.Since(began); took < wait*9/10 {
			w.t.Errorf("%s: answered after %v, not %v", what, took, wait)
		}
	}

	// The fetch that times out lets the one on the other connection begin to wait.
	consumer.post(waitingLong(fetchFrom(12, p, 0, 0)))
	timesOut("an empty topic", fetchFrom(12, p, 0, 0), "[] of 0..0; [] of 0..0")
	w.fill(p.sibling(1), draftOf(1))
	w.expect("a wait for any record", consumer.fetched(12), "[] of 0..0; [0] of 0..1")

	three := fetchFrom(12, p, 0, 0)
	three.MinBytes = 3 * int32(len(draftOf(1).encode()))
	consumer.post(waitingLong(three))
	w.fill(p, draftOf(1))
	timesOut("too few bytes", three, "[0] of 0..1; [0] of 0..1")
	w.fill(p, draftOf(1))
	w.expect("a wait for three batches", consumer.fetched(12), "[0 1] of 0..2; [0] of 0..1")

	none := waitingLong(fetchFrom(12, p, 2))
	none.MinBytes = 0
	w.expect("a wait for no bytes", w.fetch(none), "[] of 0..2")

	consumer.post(waitingLong(fetchFrom(12, p, 2)))
	timesOut("the end", fetchFrom(12, p, 2), "[] of 0..2")
	w.expect("delete the topic", w.deleteTopics(deletionOf(5, p)), "ok")
	// The poll may wake before the topic is forgotten. Either error sends a client for metadata.
	if got := consumer.fetched(12); got != "NOT_LEADER_FOR_PARTITION" {
		w.expect("a wait on a topic that goes", got, "UNKNOWN_TOPIC_OR_PARTITION")
	}
}

func (w *wire) checkFetchSessions() {
	for _, version := range w.versions(kmsg.Fetch)[3:] { // from 7
		p, v := w.newTopic(3), " in "+atVersion(version)
		w.fill(p, draftOf(1))
		open := fetchFrom(version, p, 0, 0)
		open.SessionEpoch = 0
		opened := answerTo[*kmsg.FetchResponse](w, open)
		w.expect("open"+v, w.fetchInWords(opened), "[0] of 0..1; [] of 0..0")
		within := func(epoch int32, req *kmsg.FetchRequest) string {
			req.SessionID, req.SessionEpoch = opened.SessionID, epoch
			return w.fetch(req)
		}
		w.expect("the same position"+v, within(1, fetchFrom(version, p)), "[0] of 0..1")
		w.expect("nothing new"+v, within(2, fetchFrom(version, p, 1)), "")
		w.fill(p.sibling(1), draftOf(2))
		w.expect("news of a partition that is not named"+v, within(3, waitingLong(fetchFrom(version, p))), "[0] of 0..2")

		swap := fetchFrom(version, p.sibling(2), 0)
		swap.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: p.topic, TopicID: p.id, Partitions: []int32{1}}}
		w.expect("one added and one forgotten"+v, within(4, swap), "[] of 0..0")
		w.expect("an old epoch"+v, within(4, fetchFrom(version, p)), "INVALID_FETCH_SESSION_EPOCH")
		w.expect("a skipped epoch"+v, within(6, fetchFrom(version, p)), "INVALID_FETCH_SESSION_EPOCH")
		w.expect("move the log start"+v, w.deleteRecords(2, p, 1), "1")
		w.expect("news of the log start"+v, within(5, fetchFrom(version, p)), "[] of 1..1")
		if version == 13 {
			w.expect("names in a session of ids", within(6, fetchFrom(12, p)), "FETCH_SESSION_TOPIC_ID_ERROR")
		}
		w.expect("close"+v, within(-1, fetchFrom(version, p, 1)), "[] of 1..1")
		w.expect("a closed session"+v, within(6, fetchFrom(version, p)), "FETCH_SESSION_ID_NOT_FOUND")
	}
}

func (w *wire) checkFetchByID() {
	w.expect("an unknown name", w.fetch(fetchFrom(12, absentPartition, 0)), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown id", w.fetch(fetchFrom(13, absentPartition, 0)), "UNKNOWN_TOPIC_ID")

	old := w.newTopic(1)
	w.fill(old, draftOf(5))
	w.expect("delete", w.deleteTopics(deletionOf(5, old)), "ok")
	w.shows("the deleted id", func() string { return w.fetch(fetchFrom(13, old, 0)) }, "UNKNOWN_TOPIC_ID")
	w.expect("create again", w.create(topicToCreate(old.topic, 1, 1)), "ok")
	reborn := w.served(old.topic, 1)
	w.expect("a write to the new id", w.produce(produceTo(13, 1, reborn, draftOf(1).encode())), "0")
	w.expect("a write to the old id", w.produce(produceTo(13, 1, old, draftOf(1).encode())), "UNKNOWN_TOPIC_ID")
	w.expect("the new id", w.fetch(fetchFrom(13, reborn, 0)), "[0] of 0..1")
	w.expect("the old id", w.fetch(fetchFrom(13, old, 0)), "UNKNOWN_TOPIC_ID")
}
