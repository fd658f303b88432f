package integration

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func offsetQuery(version int16, p wirePartition, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, TimeoutMillis: 60_000, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}
}

// listOffsets gives each offset and, where there is one, its timestamp as a distance from recently.
func (w *wire) listOffsets(req *kmsg.ListOffsetsRequest) string {
	w.t.Helper()
	return inWords(answerTo[*kmsg.ListOffsetsResponse](w, req).Topics[0].Partitions, func(p kmsg.ListOffsetsResponseTopicPartition) string {
		if p.ErrorCode != 0 && (p.Offset != -1 || p.Timestamp != -1 || p.LeaderEpoch != -1) {
			w.t.Errorf("an error with a position: %+v", p)
		}
		if p.Timestamp == -1 {
			return outcome(p.ErrorCode, strconv.FormatInt(p.Offset, 10))
		}
		return fmt.Sprintf("%d at %+d", p.Offset, p.Timestamp-recently)
	})
}

func (w *wire) offsetAt(p wirePartition, timestamp int64) string {
	w.t.Helper()
	return w.listOffsets(offsetQuery(10, p, timestamp))
}

// epochAt gives the leader epoch of the offset that a timestamp leads to.
func (w *wire) epochAt(p wirePartition, timestamp int64) string {
	w.t.Helper()
	found := answerTo[*kmsg.ListOffsetsResponse](w, offsetQuery(10, p, timestamp)).Topics[0].Partitions[0]
	return outcome(found.ErrorCode, fmt.Sprint("epoch ", found.LeaderEpoch))
}

// draftAfter returns a batch whose records are the given milliseconds after recently.
func draftAfter(millis ...int64) *draftBatch {
	var timestamps []int64
	for _, m := range millis {
		timestamps = append(timestamps, recently+m)
	}
	return draftAt(timestamps...)
}

func (w *wire) checkListOffsets() {
	p, empty := w.newTopic(1), w.newTopic(1)
	w.fill(p, draftAfter(10, 30, 20), draftAfter(15, 50, 50).in(2), draftAfter(40, 50))
	for _, c := range []struct {
		timestamp         int64
		since             int16
		want, epoch       string
		empty, emptyEpoch string
	}{
		{harness.Latest, 1, "8", "epoch 0", "0", "epoch 0"},
		{harness.Earliest, 1, "0", "epoch 0", "0", "epoch 0"},
		{harness.Newest, 7, "4 at +50", "epoch 0", "-1", "epoch -1"},
		{harness.EarliestLocal, 8, "0", "epoch 0", "0", "epoch 0"},
		{harness.LatestTiered, 9, "-1", "epoch -1", "-1", "epoch -1"},
		{0, 1, "0 at +10", "epoch 0", "-1", "epoch -1"},
		{recently + 11, 1, "1 at +30", "epoch 0", "-1", "epoch -1"},
		{recently + 30, 1, "1 at +30", "epoch 0", "-1", "epoch -1"},
		{recently + 31, 1, "4 at +50", "epoch 0", "-1", "epoch -1"},
		{recently + 51, 1, "-1", "epoch -1", "-1", "epoch -1"},
	} {
		what := fmt.Sprintf("timestamp %d", c.timestamp)
		for _, version := range w.versions(kmsg.ListOffsets) {
			want := c.want
			if version < c.since {
				want = "UNSUPPORTED_VERSION"
			}
			w.expect(what+" in "+atVersion(version), w.listOffsets(offsetQuery(version, p, c.timestamp)), want)
		}
		w.expect(what, w.epochAt(p, c.timestamp), c.epoch)
		w.expect(what+" of an empty log", w.offsetAt(empty, c.timestamp), c.empty)
		w.expect(what+" of an empty log", w.epochAt(empty, c.timestamp), c.emptyEpoch)
	}
	w.expect("timestamp -6", w.offsetAt(p, -6), "UNSUPPORTED_VERSION")
	w.expect("timestamp -100", w.offsetAt(p, -100), "UNSUPPORTED_VERSION")
	w.expect("an unknown topic", w.offsetAt(absentPartition, harness.Latest), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown partition", w.offsetAt(p.sibling(1), harness.Latest), "UNKNOWN_TOPIC_OR_PARTITION")

	req := offsetQuery(10, p, harness.Latest)
	req.IsolationLevel = 1
	w.expect("read_committed", w.listOffsets(req), "8")
	req.Topics[0].Partitions[0].CurrentLeaderEpoch = 1
	w.expect("a future epoch", w.listOffsets(req), "UNKNOWN_LEADER_EPOCH")
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions...)
	w.expect("a partition twice", w.listOffsets(req), "INVALID_REQUEST")
}

func (w *wire) epochEnd(version int16, p wirePartition, current, epoch int32) string {
	w.t.Helper()
	end := answerTo[*kmsg.OffsetForLeaderEpochResponse](w, &kmsg.OffsetForLeaderEpochRequest{
		Version: version, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}},
	}).Topics[0].Partitions[0]
	if version == 0 {
		end.LeaderEpoch = epoch // which that version leaves out
	}
	return outcome(end.ErrorCode, fmt.Sprintf("epoch %d ends at %d", end.LeaderEpoch, end.EndOffset))
}

func (w *wire) checkEpochEnds() {
	p := w.newTopic(1)
	w.expect("an empty log", w.epochEnd(4, p, -1, 0), "epoch 0 ends at 0")
	w.fill(p, draftOf(3))
	for _, version := range w.versions(kmsg.OffsetForLeaderEpoch) {
		w.expect(atVersion(version), w.epochEnd(version, p, 0, 0), "epoch 0 ends at 3")
	}
	w.expect("an epoch yet to come", w.epochEnd(4, p, -1, 1), "epoch -1 ends at -1")
	w.expect("no epoch", w.epochEnd(4, p, -1, -1), "epoch -1 ends at -1")
	w.expect("a client from the future", w.epochEnd(4, p, 1, 0), "UNKNOWN_LEADER_EPOCH")
	w.expect("an unknown topic", w.epochEnd(4, absentPartition, -1, 0), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown partition", w.epochEnd(4, p.sibling(1), -1, 0), "UNKNOWN_TOPIC_OR_PARTITION")
}

func (w *wire) deleteRecords(version int16, p wirePartition, before int64) string {
	w.t.Helper()
	got := answerTo[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{
		Version: version, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: before}}},
		},
	}).Topics[0].Partitions[0]
	return outcome(got.ErrorCode, strconv.FormatInt(got.LowWatermark, 10))
}

func (w *wire) checkDeleteRecords() {
	p := w.newTopic(1)
	w.fill(p, draftAfter(1, 2), draftAfter(3, 4, 5), draftAfter(6))
	for _, version := range w.versions(kmsg.DeleteRecords) {
		w.expect(atVersion(version), w.deleteRecords(version, p, int64(version)+1), strconv.Itoa(int(version)+1))
	}
	w.expect("below the log start", w.deleteRecords(2, p, 1), "3")
	w.expect("past the end", w.deleteRecords(2, p, 7), "OFFSET_OUT_OF_RANGE")
	w.expect("offset -2", w.deleteRecords(2, p, -2), "OFFSET_OUT_OF_RANGE")
	w.expect("an unknown topic", w.deleteRecords(2, absentPartition, 0), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown partition", w.deleteRecords(2, p.sibling(1), 0), "UNKNOWN_TOPIC_OR_PARTITION")

	w.expect("the log start", w.offsetAt(p, harness.Earliest), "3")
	w.expect("the local start", w.offsetAt(p, harness.EarliestLocal), "3")
	w.expect("a deleted time", w.offsetAt(p, recently), "3 at +4")
	w.expect("a deleted offset", w.fetch(fetchFrom(12, p, 2)), "OFFSET_OUT_OF_RANGE")
	w.expect("a log start inside a batch", w.fetch(fetchFrom(12, p, 3)), "[2 5] of 3..6")

	w.expect("all", w.deleteRecords(2, p, -1), "6")
	w.expect("what is left", w.fetch(fetchFrom(12, p, 6)), "[] of 6..6")
	w.expect("a time in what is left", w.offsetAt(p, recently), "-1")
	next := answerTo[*kmsg.ProduceResponse](w, produceTo(12, 1, p, draftOf(1).encode())).Topics[0].Partitions[0]
	w.expect("the next batch", fmt.Sprintf("%d after %d", next.BaseOffset, next.LogStartOffset), "6 after 6")

	kept := w.newTopic(1, "cleanup.policy=")
	w.fill(kept, draftOf(2))
	w.expect("a topic with no cleanup policy", w.deleteRecords(2, kept, 1), "1")
}
