package integration

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// mark writes a marker of p's behind its coordinator's back.
func (p *wireProducer) mark(version int16, to wirePartition, commit bool, coordinatorEpoch int32) string {
	p.w.t.Helper()
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: commit, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: to.topic, Partitions: []int32{to.index}}},
	}
	if p.flow.bumps {
		marker.TransactionVersion = 2
	}
	resp := answerTo[*kmsg.WriteTxnMarkersResponse](p.w, &kmsg.WriteTxnMarkersRequest{Version: version, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
	return outcome(resp.Markers[0].Topics[0].Partitions[0].ErrorCode, "")
}

func (w *wire) checkWriteTxnMarkers() {
	for _, version := range w.versions(kmsg.WriteTxnMarkers) {
		at, topic, p := " in "+atVersion(version), w.newTopic(1), w.newTransactional(olderFlow)
		w.expect("a second epoch"+at, p.init(5), "epoch 1")
		w.expect("a record"+at, p.write(topic, 0), "0")
		w.expect("an earlier epoch"+at, p.at(0).mark(version, topic, aborting, 3), staleEpoch)
		w.expect("an absent partition"+at, p.mark(version, topic.sibling(1), aborting, 3), "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("an absent topic"+at, p.mark(version, absentPartition, aborting, 3), "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("an abort"+at, p.mark(version, topic, aborting, 3), "ok")
		w.expect("an earlier coordinator"+at, p.mark(version, topic, committing, 2), "TRANSACTION_COORDINATOR_FENCED")
		w.expect("a retry"+at, p.mark(version, topic, aborting, 3), "ok")
		w.expect("the log"+at, w.readCommitted(12, topic, 0), "[0 abort abort] without [0], stable to 3 of 3")
		w.expect("the producer"+at, w.producersOf(topic), "epoch 1 to 0, open at -1, coordinator 3")
	}
	topic, p := w.newTopic(1), w.newTransactional(newerFlow)
	w.expect("a record", p.write(topic, 0), "0")
	w.expect("the last transaction's marker, late", p.mark(2, topic, aborting, 0), staleEpoch)
	w.expect("this one's", p.at(1).mark(2, topic, committing, 0), "ok")
	w.expect("the log", w.readCommitted(12, topic, 0), "[0 commit] without [], stable to 2 of 2")
	if !w.kafka { // whose coordinator could not load its log again
		w.expect("the coordinators' log", p.mark(2, wirePartition{topic: "__transaction_state"}, aborting, 0), "INVALID_TOPIC_EXCEPTION")
	}
}

func (w *wire) checkDescribeProducers() {
	topic, p := w.newTopic(1), w.newTransactional(olderFlow)
	w.expect("none", w.producersOf(topic), "ok")
	w.fill(topic, draftOf(1), draftOf(3).from(w.newProducer(4), 2, 0))
	w.expect("a record", p.write(topic, 0), "4")
	const idempotent = "; epoch 2 to 2, open at -1, coordinator -1"
	w.expect("in a transaction", w.producersOf(topic), "epoch 0 to 0, open at 4, coordinator -1"+idempotent)
	p.finish(committing)
	w.expect("after it", w.producersOf(topic), "epoch 0 to 0, open at -1, coordinator 0"+idempotent)
	w.expect("an absent partition", w.producersOf(topic.sibling(1)), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an absent topic", w.producersOf(absentPartition), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an illegal name", w.producersOf(wirePartition{topic: "a b"}), "INVALID_TOPIC_EXCEPTION")
}

func (w *wire) checkDescribeTransactions() {
	topic, p, before := w.newTopic(1), w.newTransactional(olderFlow), time.Now().UnixMilli()
	details := func() string {
		got := p.described()
		return fmt.Sprint(got.ProducerID == p.id, got.TimeoutMillis, got.StartTimestamp >= before && got.StartTimestamp <= time.Now().UnixMilli())
	}
	w.expect("before a transaction", fmt.Sprint(details(), " ", p.described().StartTimestamp), "true 600000 false -1")
	w.expect("a record", p.write(topic, 0), "0")
	w.expect("in one", details()+" "+p.described().Topics[0].Topic, "true 600000 true "+topic.topic)
	p.finish(committing)
	w.expect("after it", details()+" "+p.describe(), "true 600000 true CompleteCommit in 0 []")
	w.expect("an empty id", p.with("", -1, -1).describe(), "INVALID_REQUEST")
}

func (w *wire) checkListTransactions() {
	idle, busy := w.newTransactional(olderFlow), w.newTransactional(olderFlow)
	w.expect("a record", busy.write(w.newTopic(1), 0), "0")
	list := func(req kmsg.ListTransactionsRequest, olderThan int64) string {
		req.DurationFilterMillis = olderThan
		resp := answerTo[*kmsg.ListTransactionsResponse](w, &req)
		words := resp.UnknownStateFilters
		for _, s := range resp.TransactionStates {
			if s.TransactionalID == idle.name && s.ProducerID == idle.id || s.TransactionalID == busy.name && s.ProducerID == busy.id {
				words = append(words, s.TransactionState)
			}
		}
		slices.Sort(words)
		return outcome(resp.ErrorCode, strings.Join(words, " "))
	}
	type filter = kmsg.ListTransactionsRequest
	w.await("every partition's load", func() string { return list(filter{}, -1) }, "Empty Ongoing")
	for _, version := range w.versions(kmsg.ListTransactions) {
		at := " in " + atVersion(version)
		w.expect("all"+at, list(filter{Version: version}, -1), "Empty Ongoing")
		w.expect("by state"+at, list(filter{Version: version, StateFilters: []string{"Ongoing", "PrepareEpochFence", "Dead"}}, -1), "Ongoing")
		w.expect("an unknown state"+at, list(filter{Version: version, StateFilters: []string{"ongoing"}}, -1), "ongoing")
		w.expect("by producer"+at, list(filter{Version: version, ProducerIDFilters: []int64{idle.id, -1}}, -1), "Empty")
	}
	w.await("by age", func() string { return list(filter{Version: 1}, 0) }, "Empty Ongoing")
	w.expect("by a greater age", list(filter{Version: 1}, time.Hour.Milliseconds()), "Empty")
	for pattern, want := range map[string]string{"": "Empty Ongoing", "writer-.*": "Empty Ongoing", busy.name: "Ongoing", "writer": "ok", "(": "INVALID_REGULAR_EXPRESSION"} {
		w.expect("the pattern "+pattern, list(filter{Version: 2, TransactionalIDPattern: &pattern}, -1), want)
	}
}
