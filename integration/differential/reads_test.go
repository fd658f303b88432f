package differential

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// debuggingReplica, as a request's replica id, may read any replica.
const debuggingReplica = -2

func (h *history) playReads() {
	h.play(2000, h.fetch, h.fetch, h.listOffsets, h.listOffsets, h.offsetForLeaderEpoch)
}

// fetchOf asks for all from an offset on, without waiting and outside any session.
func fetchOf(version int16, p *partition, offset int64) *kmsg.FetchRequest {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.index, offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.Topics = version, []kmsg.FetchRequestTopic{{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	return req
}

// readThrough compares all of a partition's records.
func (h *history) readThrough(p *partition) {
	for offset := p.start; offset < p.end; {
		resp := h.send(p.leader, fetchOf(12, p, offset)).(*kmsg.FetchResponse)
		batches, _ := harness.SplitBatches(resp.Topics[0].Partitions[0].RecordBatches)
		if len(batches) == 0 {
			h.t.Fatalf("Kafka has nothing at offset %d of %s-%d", offset, p.topic.name, p.index)
		}
		offset = batches[len(batches)-1].End()
	}
}

func (h *history) fetch() {
	all, broker := h.selections()
	h.send(broker, h.fetchOfAll(h.version(kmsg.Fetch), all))
}

func (h *history) fetchOfAll(version int16, all []selection) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.IsolationLevel, req.Rack = version, pick[int8](h, 0, 1), mostly(h, "", "elsewhere")
	req.ReplicaID = mostly[int32](h, -1, debuggingReplica)
	req.MinBytes, req.MaxWaitMillis = mostly[int32](h, 0, 1, -1, math.MaxInt32), mostly[int32](h, 0, 1, -1)
	limits := []int32{0, 1, math.MaxInt32, 200, 300, 500}
	for _, s := range all {
		if strings.HasPrefix(s.name, "recoded") { // to sizes that depend on the compressor
			limits = limits[:3]
		}
	}
	// Kafka counts the part of a batch that it cuts off against the limit of all.
	if req.MaxBytes = mostly(h, 1<<20, limits...); len(all) != 1 || len(all[0].chosen) != 1 {
		req.MaxBytes = mostly(h, 1<<20, limits[:3]...)
	}
	for _, s := range all {
		t := kmsg.FetchRequestTopic{Topic: s.name, TopicID: s.id}
		for _, p := range s.chosen {
			part := kmsg.NewFetchRequestTopicPartition()
			part.Partition, part.FetchOffset, part.CurrentLeaderEpoch = p.index, h.offsetIn(p), h.epochOf(p)
			part.PartitionMaxBytes = pick(h, 1<<20, pick(h, limits...))
			part.LastFetchedEpoch = pick(h, -1, -1, h.Int32N(p.epoch+2))
			t.Partitions = append(t.Partitions, part)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

// playSessions opens fetch sessions, and changes them and the logs that they watch.
func (h *history) playSessions() {
	h.createFilled("watched", [][]int32{{1, 2}, {2, 1}, {1, 3}, {2, 3}})
	h.subjects = []string{"watched", "watched", "events"}
	for range 45 {
		version, id, epoch := h.version(kmsg.Fetch), int32(0), int32(0)
		for range 12 {
			if h.oneIn(6) {
				p := pick(h, h.topics["watched"].partitions...)
				h.write(p, h.soundBatch(today))
				h.settleLogs()
			}
			all, _ := h.selections()
			req := h.fetchOfAll(version, all)
			req.SessionID, req.SessionEpoch, req.MaxBytes = id, epoch, 1<<20
			if h.oneIn(10) {
				req.Version, req.SessionID, req.SessionEpoch = pick(h, version, 12, 13), pick(h, id, id, 0, 9999), pick(h, epoch, epoch+1, 0, -1, -2)
			}
			if forgotten, _ := h.selections(); h.oneIn(3) {
				for _, s := range forgotten {
					req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: s.name, TopicID: s.id, Partitions: s.indexes()})
				}
			}
			switch resp, _ := h.send(1, req).(*kmsg.FetchResponse); {
			case resp == nil || resp.ErrorCode != 0:
			case resp.SessionID == 0:
				id, epoch = 0, 0
			default:
				id, epoch = resp.SessionID, req.SessionEpoch+1
			}
		}
	}
}

func (h *history) listOffsets() {
	all, broker := h.selections()
	req := &kmsg.ListOffsetsRequest{
		Version: h.version(kmsg.ListOffsets), ReplicaID: mostly[int32](h, -1, debuggingReplica, 0, 2),
		IsolationLevel: pick[int8](h, 0, 1), TimeoutMillis: patience,
	}
	if h.asGuest && req.ReplicaID != -1 {
		h.provoke(replicaOffsets)
	}
	for _, s := range all {
		t := kmsg.ListOffsetsRequestTopic{Topic: s.name}
		for _, p := range s.chosen {
			part := kmsg.ListOffsetsRequestTopicPartition{Partition: p.index, CurrentLeaderEpoch: h.epochOf(p), Timestamp: h.timestampIn(s.topic)}
			if p.start > 0 && (part.Timestamp == harness.Newest || part.Timestamp >= 0 && part.Timestamp < today) {
				part.Timestamp = today // see deletedMatch
			}
			t.Partitions = append(t.Partitions, part)
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(broker, req)
}

// timestampIn returns a time to search for, or a place in the log.
func (h *history) timestampIn(t *topic) int64 {
	places := []int64{harness.Latest, harness.Earliest, harness.Newest, harness.EarliestLocal, harness.LatestTiered}
	switch {
	case t.name == "accounts", t.name == "audit": // whose newest batches are markers, by two clocks
		places = places[:2]
	case t.cold: // and Kafka has no second tier here
		places = places[:3]
	case t.name == "stamped": // by two clocks
		return pick[int64](h, harness.Latest, harness.Earliest, math.MaxInt64)
	}
	return mostly(h, pick(h, pick(h, places...), pick(h, today, lastMonth)+5*h.Int64N(200)), 0, -6, -100, math.MaxInt64, math.MinInt64)
}

func (h *history) offsetForLeaderEpoch() {
	all, broker := h.selections()
	req := &kmsg.OffsetForLeaderEpochRequest{Version: h.version(kmsg.OffsetForLeaderEpoch), ReplicaID: mostly[int32](h, -1, debuggingReplica, 2)}
	for _, s := range all {
		t := kmsg.OffsetForLeaderEpochRequestTopic{Topic: s.name}
		for _, p := range s.chosen {
			t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: p.index, CurrentLeaderEpoch: h.epochOf(p), LeaderEpoch: mostly(h, h.Int32N(p.epoch+1), p.epoch+1, -1, -2, math.MaxInt32),
			})
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(broker, req)
}
