package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wireFlow is the versions in which a client runs its transactions.
type wireFlow struct {
	name                 string
	produce, commit, end int16
	// bumps is set in transaction version 2, where a write adds its partition and an
	// end takes a new epoch.
	bumps bool
}

var (
	olderFlow = wireFlow{name: "the older flow", produce: 11, commit: 4, end: 4}
	newerFlow = wireFlow{name: "transaction version 2", produce: 12, commit: 5, end: 5, bumps: true}
)

// inBothFlows plays a script once in each.
func inBothFlows(script func(*wire, wireFlow)) func(*wire) {
	return func(w *wire) {
		for _, flow := range []wireFlow{olderFlow, newerFlow} {
			w.t.Run(flow.name, func(t *testing.T) { script(w.dial(t), flow) })
		}
	}
}

// A wireProducer is one life of a transactional id, or one to be. A copy of it stays
// behind in its epoch.
type wireProducer struct {
	w       *wire
	flow    wireFlow
	name    string
	timeout time.Duration
	id      int64
	epoch   int16
}

// unusedTransactionalID returns a producer that has no id yet, once its coordinator serves.
func (w *wire) unusedTransactionalID(flow wireFlow) *wireProducer {
	w.t.Helper()
	p := &wireProducer{w: w, flow: flow, name: "writer-of-" + w.newName(), timeout: 10 * time.Minute, id: -1, epoch: -1}
	w.await("the coordinator", func() string { return w.findCoordinator(4, 1, p.name) }, "ok from 1")
	w.await("its load", p.describe, "TRANSACTIONAL_ID_NOT_FOUND")
	w.newProducer(4)
	return p
}

func (w *wire) newTransactional(flow wireFlow) *wireProducer {
	w.t.Helper()
	p := w.unusedTransactionalID(flow)
	w.expect("a new transactional id", p.init(5), "epoch 0")
	return p
}

// with returns a copy of p that claims to be another.
func (p *wireProducer) with(name string, id int64, epoch int16) *wireProducer {
	other := *p
	other.name, other.id, other.epoch = name, id, epoch
	return &other
}

func (p *wireProducer) at(epoch int16) *wireProducer { return p.with(p.name, p.id, epoch) }

// successor returns the producer that a restart of p's application makes.
func (p *wireProducer) successor() *wireProducer { return p.with(p.name, -1, -1) }

func (p *wireProducer) init(version int16) string {
	p.w.t.Helper()
	resp := answerTo[*kmsg.InitProducerIDResponse](p.w, &kmsg.InitProducerIDRequest{
		Version: version, TransactionalID: &p.name, TransactionTimeoutMillis: int32(p.timeout.Milliseconds()), ProducerID: p.id, ProducerEpoch: p.epoch,
	})
	return p.become(resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch)
}

func (p *wireProducer) become(code int16, id int64, epoch int16) string {
	p.w.t.Helper()
	if code == 0 {
		p.id, p.epoch = id, epoch
	} else if id != -1 || epoch != -1 {
		p.w.t.Errorf("producer %d in epoch %d comes with %s", id, epoch, outcome(code, ""))
	}
	return outcome(code, fmt.Sprint("epoch ", epoch))
}

// add gives an outcome for each partition.
func (p *wireProducer) add(version int16, partitions ...wirePartition) string {
	p.w.t.Helper()
	return p.addOrVerify(version, false, partitions...)
}

func (p *wireProducer) addOrVerify(version int16, verify bool, partitions ...wirePartition) string {
	p.w.t.Helper()
	req := &kmsg.AddPartitionsToTxnRequest{Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch}
	in := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, VerifyOnly: verify}
	for _, part := range partitions {
		t := kmsg.AddPartitionsToTxnRequestTopic{Topic: part.topic, Partitions: []int32{part.index}}
		req.Topics, in.Topics = append(req.Topics, t), append(in.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	req.Transactions = append(req.Transactions, in)
	resp, codes := answerTo[*kmsg.AddPartitionsToTxnResponse](p.w, req), map[wirePartition]string{}
	for _, t := range resp.Topics {
		for _, part := range t.Partitions {
			codes[wirePartition{topic: t.Topic, index: part.Partition}] = outcome(part.ErrorCode, "")
		}
	}
	for _, out := range resp.Transactions {
		for _, t := range out.Topics {
			for _, part := range t.Partitions {
				codes[wirePartition{topic: t.Topic, index: part.Partition}] = outcome(part.ErrorCode, "")
			}
		}
	}
	return inWords(partitions, func(part wirePartition) string { return codes[wirePartition{topic: part.topic, index: part.index}] })
}

func (p *wireProducer) addGroup(version int16, group string) string {
	p.w.t.Helper()
	return outcome(answerTo[*kmsg.AddOffsetsToTxnResponse](p.w, &kmsg.AddOffsetsToTxnRequest{
		Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group,
	}).ErrorCode, "")
}

// produce sends one record, whether or not its partition was added.
func (p *wireProducer) produce(version int16, to wirePartition, sequence int32) string {
	p.w.t.Helper()
	req := produceTo(version, -1, to, draftOf(1).from(p.id, p.epoch, sequence).transactional().encode())
	req.TransactionID = &p.name
	return p.w.produce(req)
}

// write sends one record as a client of p's flow does.
func (p *wireProducer) write(to wirePartition, sequence int32) string {
	p.w.t.Helper()
	if !p.flow.bumps {
		p.w.expect("a partition is added", p.add(3, to), "ok")
	}
	return p.produce(p.flow.produce, to, sequence)
}

func (p *wireProducer) commitOf(version int16, group string, of wirePartition, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: of.topic, TopicID: of.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: of.index, Offset: offset, LeaderEpoch: 7, Metadata: new("note")},
		}}},
	}
}

func (w *wire) sendTxnCommit(req *kmsg.TxnOffsetCommitRequest) string {
	w.t.Helper()
	return outcome(answerTo[*kmsg.TxnOffsetCommitResponse](w, req).Topics[0].Partitions[0].ErrorCode, "")
}

// commitOffset does that as a client of p's flow does.
func (p *wireProducer) commitOffset(group string, of wirePartition, offset int64) string {
	p.w.t.Helper()
	if !p.flow.bumps {
		p.w.expect("a group is added", p.addGroup(3, group), "ok")
	}
	return p.w.sendTxnCommit(p.commitOf(p.flow.commit, group, of, offset))
}

// The outcomes of a transaction.
const committing, aborting = true, false

// end returns once the markers are written, if there are to be any.
func (p *wireProducer) end(version int16, commit bool) string {
	p.w.t.Helper()
	resp := answerTo[*kmsg.EndTxnResponse](p.w, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	})
	p.awaitMarkers()
	if version < newerFlow.end {
		return outcome(resp.ErrorCode, "")
	}
	return p.become(resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch)
}

// finish is an end in p's flow that must succeed.
func (p *wireProducer) finish(commit bool) {
	p.w.t.Helper()
	want := since(newerFlow.end, p.flow.end, fmt.Sprint("epoch ", p.epoch+1), "ok")
	p.w.expect("the end of a transaction", p.end(p.flow.end, commit), want)
}

func (p *wireProducer) awaitMarkers() {
	p.w.t.Helper()
	p.w.await("markers are on their way", func() string { return fmt.Sprint(strings.HasPrefix(p.describe(), "Prepare")) }, "false")
}

func (p *wireProducer) described() kmsg.DescribeTransactionsResponseTransactionState {
	p.w.t.Helper()
	return answerTo[*kmsg.DescribeTransactionsResponse](p.w, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}).TransactionStates[0]
}

// describe gives the state and epoch of p's transactional id, and the indexes of its partitions.
func (p *wireProducer) describe() string {
	p.w.t.Helper()
	state, indexes := p.described(), []int32{}
	for _, t := range state.Topics {
		indexes = append(indexes, t.Partitions...)
	}
	slices.Sort(indexes)
	return outcome(state.ErrorCode, fmt.Sprint(state.State, " in ", state.ProducerEpoch, " ", indexes))
}

// readCommitted gives each batch that such a consumer gets, and where the aborted
// transactions among them begin.
func (w *wire) readCommitted(version int16, p wirePartition, offset int64) string {
	w.t.Helper()
	req := fetchFrom(version, p, offset)
	req.IsolationLevel = 1
	return w.transactionsInWords(answerTo[*kmsg.FetchResponse](w, req))
}

func (w *wire) transactionsInWords(resp *kmsg.FetchResponse) string {
	w.t.Helper()
	got := resp.Topics[0].Partitions[0]
	var batches []string
	for _, batch := range w.decodeBatches(got.RecordBatches) {
		word := fmt.Sprint(batch.FirstOffset)
		if batch.Attributes&0x20 != 0 {
			var marker kmsg.Record
			w.must(marker.ReadFrom(batch.Records))
			word = map[string]string{"\x00\x00\x00\x00": "abort", "\x00\x00\x00\x01": "commit"}[string(marker.Key)]
		}
		batches = append(batches, word)
	}
	var aborted []int64
	for _, a := range got.AbortedTransactions {
		aborted = append(aborted, a.FirstOffset)
	}
	slices.Sort(aborted)
	return outcome(got.ErrorCode, fmt.Sprintf("%v without %v, stable to %d of %d", batches, aborted, got.LastStableOffset, got.HighWatermark))
}

// producersOf gives the epoch and last sequence of each, and where its open transaction begins.
func (w *wire) producersOf(p wirePartition) string {
	w.t.Helper()
	got := answerTo[*kmsg.DescribeProducersResponse](w, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}},
	}).Topics[0].Partitions[0]
	type producer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	slices.SortFunc(got.ActiveProducers, func(a, b producer) int { return int(a.ProducerID - b.ProducerID) })
	return outcome(got.ErrorCode, inWords(got.ActiveProducers, func(a producer) string {
		return fmt.Sprintf("epoch %d to %d, open at %d, coordinator %d", a.ProducerEpoch, a.LastSequence, a.CurrentTxnStartOffset, a.CoordinatorEpoch)
	}))
}
