package integration

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func produceTo(version, acks int16, p wirePartition, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: p.topic, TopicID: p.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: records}}},
	}}
}

// produced reads an answer: for each partition of its topic, the offset or the error.
func (w *wire) produced(version int16) string {
	w.t.Helper()
	resp := &kmsg.ProduceResponse{Version: version}
	if !w.receive(resp) {
		return "closed"
	}
	byIndex := make([]kmsg.ProduceResponseTopicPartition, 0, 2)
	for _, p := range resp.Topics[0].Partitions {
		if p.ErrorCode != 0 && p.BaseOffset != -1 {
			w.t.Errorf("offset %d comes with %s", p.BaseOffset, outcome(p.ErrorCode, ""))
		}
		byIndex = append(byIndex, p)
	}
	slices.SortFunc(byIndex, func(a, b kmsg.ProduceResponseTopicPartition) int { return int(a.Partition - b.Partition) })
	return inWords(byIndex, func(p kmsg.ProduceResponseTopicPartition) string {
		return outcome(p.ErrorCode, strconv.FormatInt(p.BaseOffset, 10))
	})
}

func (w *wire) produce(req *kmsg.ProduceRequest) string {
	w.t.Helper()
	w.post(req)
	return w.produced(req.Version)
}

// write produces one batch with acks=all.
func (w *wire) write(p wirePartition, d *draftBatch) string {
	w.t.Helper()
	return w.produce(produceTo(12, -1, p, d.encode()))
}

// fill writes batches that must be taken.
func (w *wire) fill(p wirePartition, batches ...*draftBatch) {
	w.t.Helper()
	for _, d := range batches {
		if got := w.write(p, d); got[0] > '9' {
			w.t.Fatalf("write to %s: %s", p.topic, got)
		}
	}
}

func (w *wire) checkProduce() {
	p, end := w.newTopic(1), 0
	for _, version := range w.versions(kmsg.Produce) {
		if version < 3 {
			w.differs(atVersion(version), w.produce(produceTo(version, 1, p, draftOf(2).encode())), "UNSUPPORTED_VERSION", "closed")
			continue
		}
		w.post(produceTo(version, 0, p, draftOf(2).encode()))
		w.expect("acks=1 in "+atVersion(version), w.produce(produceTo(version, 1, p, draftOf(2).encode())), strconv.Itoa(end+2))
		all := answerTo[*kmsg.ProduceResponse](w, produceTo(version, -1, p, draftOf(2).encode())).Topics[0].Partitions[0]
		if all.ErrorCode != 0 || all.BaseOffset != int64(end+4) || all.LogAppendTime != -1 || version >= 5 && all.LogStartOffset != 0 {
			w.t.Errorf("acks=all in version %d after offset %d: %+v", version, end+3, all)
		}
		end += 6
	}
	w.expect("the end", w.offsetAt(p, harness.Latest), strconv.Itoa(end))
}

func (w *wire) checkProduceRefusals() {
	p, batch := w.newTopic(2), draftOf(1).encode()
	for _, c := range []struct {
		what string
		req  *kmsg.ProduceRequest
		want string
	}{
		{"acks=2", produceTo(12, 2, p, batch), "INVALID_REQUIRED_ACKS"},
		{"acks=-2", produceTo(12, -2, p, batch), "INVALID_REQUIRED_ACKS"},
		{"unknown topic", produceTo(12, 1, absentPartition, batch), "UNKNOWN_TOPIC_OR_PARTITION"},
		{"unknown topic id", produceTo(13, 1, absentPartition, batch), "UNKNOWN_TOPIC_ID"},
		{"unknown partition", produceTo(12, 1, p.sibling(2), batch), "UNKNOWN_TOPIC_OR_PARTITION"},
		{"unknown partition of a topic id", produceTo(13, 1, p.sibling(2), batch), "UNKNOWN_TOPIC_OR_PARTITION"},
		{"negative partition", produceTo(12, 1, p.sibling(-1), batch), "UNKNOWN_TOPIC_OR_PARTITION"},
		{"an error with acks=0", produceTo(12, 0, p.sibling(2), batch), "closed"},
		{"zstd before version 7", produceTo(6, 1, p, draftOf(1).in(4).encode()), "UNSUPPORTED_COMPRESSION_TYPE"},
		{"a transaction without its id", produceTo(12, -1, p, draftOf(1).from(1, 0, 0).transactional().encode()), "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"},
	} {
		w.expect(c.what, w.produce(c.req), c.want)
	}
	w.expect("the end", w.offsetAt(p, harness.Latest), "0")

	mixed := produceTo(12, -1, p, batch[:len(batch)-1])
	mixed.Topics[0].Partitions = append(mixed.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: 1, Records: batch})
	w.expect("a bad batch beside a good one", w.produce(mixed), "INVALID_RECORD; 0")
}

// checkPipelining has each answer wait for a sync, so that later requests overtake it if they can.
func (w *wire) checkPipelining() {
	const requests = 100
	synced, unsynced := w.newTopic(1, "flush.messages=1"), w.newTopic(1)
	for range requests {
		w.post(produceTo(9, -1, synced, draftOf(1).encode()))
		w.post(produceTo(9, 1, unsynced, draftOf(2).encode()))
	}
	w.post(offsetQuery(7, synced, harness.Latest))
	for i := range requests {
		w.expect("a synced batch", w.produced(9), strconv.Itoa(i))
		w.expect("an unsynced batch", w.produced(9), strconv.Itoa(2*i))
	}
	end := &kmsg.ListOffsetsResponse{Version: 7}
	if !w.receive(end) || end.Topics[0].Partitions[0].Offset != requests {
		w.t.Errorf("the request behind %d batches saw %+v", requests, end.Topics)
	}
}

// newProducer waits, since Kafka asks its controller for ids only once it needs some.
func (w *wire) newProducer(version int16) (id int64) {
	w.t.Helper()
	w.shows("a new producer", func() string {
		resp := answerTo[*kmsg.InitProducerIDResponse](w, &kmsg.InitProducerIDRequest{Version: version, ProducerID: -1, ProducerEpoch: -1})
		id = resp.ProducerID
		return outcome(resp.ErrorCode, fmt.Sprint("epoch ", resp.ProducerEpoch))
	}, "epoch 0")
	return id
}

func (w *wire) checkInitProducerID() {
	given := map[int64]bool{}
	for _, version := range w.versions(kmsg.InitProducerID) {
		id := w.newProducer(version)
		if id < 0 || given[id] {
			w.t.Errorf("version %d gave id %d after %v", version, id, given)
		}
		given[id] = true
	}
	old := w.newProducer(4)
	ask := func(transaction *string, id int64, epoch int16) string {
		resp := answerTo[*kmsg.InitProducerIDResponse](w, &kmsg.InitProducerIDRequest{
			Version: 4, TransactionalID: transaction, TransactionTimeoutMillis: 1000, ProducerID: id, ProducerEpoch: epoch,
		})
		return outcome(resp.ErrorCode, fmt.Sprintf("new id %t, epoch %d", resp.ProducerID != old, resp.ProducerEpoch))
	}
	w.expect("a producer that has an id", ask(nil, old, 0), "new id true, epoch 0")
	w.expect("an id without an epoch", ask(nil, old, -1), "INVALID_REQUEST")
	w.expect("an empty transactional id", ask(new(""), -1, -1), "INVALID_REQUEST")
}

func (w *wire) checkIdempotence() {
	p, id, other := w.newTopic(1), w.newProducer(4), w.newProducer(4)
	const outOfOrder = "OUT_OF_ORDER_SEQUENCE_NUMBER"
	for _, step := range []struct {
		what  string
		batch *draftBatch
		want  string
	}{
		{"the first batch", draftOf(2).from(id, 0, 0), "0"},
		{"its retry", draftOf(2).from(id, 0, 0), "0"},
		{"a retry of another length", draftOf(3).from(id, 0, 0), outOfOrder},
		{"a gap", draftOf(1).from(id, 0, 3), outOfOrder},
		{"an overlap", draftOf(2).from(id, 0, 1), outOfOrder},
		{"the second", draftOf(1).from(id, 0, 2), "2"},
		{"the third", draftOf(1).from(id, 0, 3), "3"},
		{"the fourth", draftOf(1).from(id, 0, 4), "4"},
		{"the fifth", draftOf(1).from(id, 0, 5), "5"},
		{"a retry five batches back", draftOf(2).from(id, 0, 0), "0"},
		{"the sixth", draftOf(1).from(id, 0, 6), "6"},
		{"a retry six batches back", draftOf(2).from(id, 0, 0), outOfOrder},
		{"a new epoch that does not start at 0", draftOf(1).from(id, 1, 7), outOfOrder},
		{"a new epoch", draftOf(1).from(id, 1, 0), "7"},
		{"the old epoch", draftOf(1).from(id, 0, 7), "INVALID_PRODUCER_EPOCH"},
		{"a retry in the old epoch", draftOf(1).from(id, 0, 6), "INVALID_PRODUCER_EPOCH"},
		{"an unknown producer in mid sequence", draftOf(2).from(other, 0, math.MaxInt32), "8"},
		{"the batch after a wrap", draftOf(1).from(other, 0, 1), "10"},
		{"a retry across the wrap", draftOf(2).from(other, 0, math.MaxInt32), "8"},
	} {
		w.expect(step.what, w.write(p, step.batch), step.want)
	}
	w.expect("the log", w.fetch(fetchFrom(12, p, 0)), "[0 2 3 4 5 6 7 8 10] of 0..11")
	w.expect("mid sequence in a log that has never held a record", w.write(w.newTopic(1), draftOf(1).from(id, 0, 5)), "0")
}
