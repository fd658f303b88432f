package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	firstProduceOfBatches = 3

	// smallLimit is a max.message.bytes that any sound batch fits.
	smallLimit = 1000
)

// playWrites produces to topics of every kind, deletes records, and reads what is left.
func (h *history) playWrites() {
	h.createFilled("ledger", [][]int32{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}})
	h.subjects = []string{"ledger", "ledger"}
	for _, kind := range []struct {
		name     string
		settings harness.Settings
	}{
		{"stamped", harness.Settings{"message.timestamp.type": "LogAppendTime"}},
		{"strict", harness.Settings{"max.message.bytes": "1000", "message.timestamp.before.max.ms": "86400000"}},
		{"recoded-gzip", harness.Settings{"compression.type": "gzip"}},
		{"recoded-plain", harness.Settings{"compression.type": "uncompressed"}},
		{"compacted", harness.Settings{"cleanup.policy": "compact"}},
	} {
		h.createFilled(kind.name, [][]int32{{1, 2}, {1, 3}}, untiered, kind.settings)
		h.subjects = append(h.subjects, kind.name)
	}
	p := producers{}
	produce := func() { h.produce(p) }
	for range 25 {
		h.play(40, produce)
		h.play(2, h.deleteRecords, h.deleteRecords, h.initProducerID)
		h.settleLogs()
		h.play(16, h.fetch, h.fetch, h.listOffsets, h.offsetForLeaderEpoch)
	}
	h.play(40, h.initProducerID)
	h.play(4, h.produceTwice)
	h.settleLogs()
	for _, name := range h.subjects {
		for _, p := range h.topics[name].partitions {
			h.readThrough(p)
		}
	}
}

func produceOf(version int16, p *partition, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: patience, Topics: []kmsg.ProduceRequestTopic{
		{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: records}}},
	}}
}

func (h *history) write(p *partition, b *batch) { h.send(p.leader, produceOf(12, p, b.encode(h.t))) }

func (h *history) produce(known producers) {
	all, broker := h.selections()
	req := &kmsg.ProduceRequest{Version: h.version(kmsg.Produce), Acks: mostly[int16](h, pick[int16](h, -1, 1), 0, 0, 2, -2), TimeoutMillis: patience}
	if req.Version < firstProduceOfBatches {
		h.provoke(oldProduce)
	}
	if h.oneIn(40) {
		all = []selection{{h.topics[offsetsTopic], h.topics[offsetsTopic].partitions[:1]}}
	}
	for _, s := range withoutRepeats(all) {
		t := kmsg.ProduceRequestTopic{Topic: s.name, TopicID: s.id}
		for _, p := range s.chosen {
			b := h.soundBatch(today)
			switch h.IntN(4) {
			case 0:
				pick(h, oddities...)(h, b)
			case 1:
				known.sign(h, p, b)
			}
			t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: b.encode(h.t)})
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(broker, req)
}

// produceTwice names one partition twice, in one topic or in two of one name.
func (h *history) produceTwice() {
	p := h.topics["ledger"].partitions[0]
	req := produceOf(pick[int16](h, 9, 13), p, h.soundBatch(today).encode(h.t))
	again := produceOf(req.Version, p, h.soundBatch(today).encode(h.t)).Topics[0]
	if h.oneIn(2) {
		req.Topics = append(req.Topics, again)
	} else {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, again.Partitions...)
	}
	h.send(p.leader, req)
}

// producers holds the headers that an idempotent producer has sent to each partition.
type producers map[*partition][]kmsg.RecordBatch

// sign makes b the producer's next batch, a retry of a recent one, or one out of turn.
func (known producers) sign(h *history, p *partition, b *batch) {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = unissued, 0, 0
	if sent := known[p]; len(sent) > 0 {
		last, earlier := sent[len(sent)-1], sent[max(0, len(sent)-1-h.IntN(7))]
		b.ProducerEpoch, b.FirstSequence = last.ProducerEpoch, last.FirstSequence+last.NumRecords
		switch h.IntN(8) {
		case 0, 1:
			for b.NumRecords != earlier.NumRecords {
				*b = *h.soundBatch(today)
			}
			h.provoke(retriedBatch)
			b.ProducerID, b.ProducerEpoch, b.FirstSequence = earlier.ProducerID, earlier.ProducerEpoch, earlier.FirstSequence
			return
		case 2:
			b.ProducerEpoch, b.FirstSequence = b.ProducerEpoch+pick[int16](h, -1, 0, 1), pick(h, 1, b.FirstSequence+1, math.MaxInt32)
			return
		case 3:
			b.ProducerEpoch, b.FirstSequence = b.ProducerEpoch+1, 0
		}
	}
	known[p] = append(known[p], b.RecordBatch)
}

func (h *history) initProducerID() {
	req := &kmsg.InitProducerIDRequest{
		Version: h.version(kmsg.InitProducerID), TransactionalID: mostly(h, nil, new("")),
		TransactionTimeoutMillis: pick[int32](h, 1000, -1, math.MaxInt32),
		ProducerID:               pick[int64](h, -1, -1, 5), ProducerEpoch: pick[int16](h, -1, -1, 0),
	}
	h.send(h.anyBroker(), req)
}

func (h *history) deleteBefore(p *partition, offset int64) {
	h.settleLogs()
	h.send(p.leader, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: patience, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: p.topic.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: offset}}},
	}})
}

func (h *history) deleteRecords() {
	h.settleLogs()
	all, broker := h.selections()
	req := &kmsg.DeleteRecordsRequest{Version: h.version(kmsg.DeleteRecords), TimeoutMillis: patience}
	for _, s := range all {
		t := kmsg.DeleteRecordsRequestTopic{Topic: s.name}
		for _, p := range s.chosen {
			offset := pick(h, p.start+h.Int64N(5), p.start+h.Int64N(5), h.offsetIn(p))
			t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p.index, Offset: offset})
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(broker, req)
}
