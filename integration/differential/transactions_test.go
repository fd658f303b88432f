package differential

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// longTimeout is one that no transaction of a history reaches, and the longest allowed.
const longTimeout = 900_000

// A claim is who a request says that it is from.
type claim struct {
	name  string
	id    int64
	epoch int16
}

// A transactor is a transactional id, as Kafka last described it. Its requests take any
// version, so it mixes both flows of transactions even within one.
type transactor struct {
	*history
	claim
	open  bool
	added []*partition
}

// playTransactions runs the transactions of three ids side by side, and reads what they
// leave: in the end from the bucket.
func (h *history) playTransactions() {
	h.create("accounts", [][]int32{{1, 2, 3}, {2, 3, 1}})
	h.create("audit", [][]int32{{1, 3}, {3, 2}}, untiered)
	h.subjects = []string{"accounts", "audit"}
	all := []*transactor{h.newTransactor("teller-a"), h.newTransactor("teller-b"), h.newTransactor("teller-c")}
	anyone := func() identity { return outsider(mostly(h, pick(h, "clerk-a", "clerk-b"), "", "absent")) }
	for range 60 {
		for range 16 {
			t := pick(h, all...)
			commit := func() { t.commitOffsets(anyone()) }
			h.play(1, t.addPartitions, t.addPartitions, t.produce, t.produce, t.produce, t.produce, t.end, t.end,
				commit, commit, func() { t.addOffsets(anyone().group) }, pick(h, t.initialize, t.writeMarkers, h.writePlainly))
			h.describeTransactions(t)
		}
		h.settleLogs()
		fetch := func() { h.offsetFetch(anyone()) }
		h.play(16, h.fetch, h.fetch, h.fetch, h.listOffsets, h.describeProducers, fetch, fetch, func() { h.listTransactions(all) })
		h.play(1, func() { h.offsetCommit(anyone()) }, func() { h.administer(anyone().group) })
	}
	for _, t := range all {
		t.restart()
	}
	h.settleLogs()
	h.cluster.MakeCold("accounts")
	h.topics["accounts"].cold = true
	for _, p := range h.topics["accounts"].partitions {
		h.awaitCold(p)
	}
	h.play(200, h.fetch, h.fetch, h.listOffsets, h.describeProducers)
}

func (h *history) writePlainly() {
	h.write(pick(h, h.topics[pick(h, h.subjects...)].partitions...), h.soundBatch(today))
}

func (h *history) newTransactor(name string) *transactor {
	t := &transactor{history: h, claim: claim{name: name}}
	t.restart()
	return t
}

// refresh waits for the markers of t's last transaction, and learns its state.
func (t *transactor) refresh() {
	var state kmsg.DescribeTransactionsResponseTransactionState
	t.await("the markers are written", func(s *side) error {
		resp, err := query[*kmsg.DescribeTransactionsResponse](s, coordinatorOf(t.name), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{t.name}})
		if err != nil {
			return err
		}
		s.generalize(resp)
		if state = resp.TransactionStates[0]; strings.HasPrefix(state.State, "Prepare") {
			return errors.New(state.State)
		}
		return kerr.ErrorForCode(state.ErrorCode)
	})
	for _, p := range t.added {
		t.unsettled[p.topic.name] = true
	}
	t.id, t.epoch, t.open, t.added = state.ProducerID, state.ProducerEpoch, state.State == "Ongoing", nil
	for _, topic := range state.Topics {
		for _, index := range topic.Partitions {
			if topic.Topic != offsetsTopic {
				t.added = append(t.added, t.topics[topic.Topic].partitions[index])
			}
		}
	}
	slices.SortFunc(t.added, func(a, b *partition) int {
		return 2*int(a.index-b.index) + strings.Compare(a.topic.name, b.topic.name)
	})
}

// tell sends a request that may change t.
func (t *transactor) tell(broker int32, req kmsg.Request) kmsg.Response {
	defer t.refresh()
	return t.send(broker, req)
}

// claimed mostly returns who t is, and else gets one thing about it wrong.
func (t *transactor) claimed() claim {
	who := t.claim
	switch t.IntN(20) {
	case 0, 1, 2:
		who.epoch = pick(t.history, who.epoch-1, who.epoch-1, who.epoch-2, who.epoch+1, -1, math.MaxInt16)
	case 3:
		who.id = pick[int64](t.history, unissued, -1)
	case 4:
		who.name = pick(t.history, "", "absent")
	}
	return who
}

func (t *transactor) restart() {
	t.sendInit(coordinatorOf(t.name), &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &t.name, TransactionTimeoutMillis: longTimeout, ProducerID: -1, ProducerEpoch: -1,
	})
}

func (t *transactor) initialize() {
	who := pick(t.history, claim{id: -1, epoch: -1}, t.claim, claim{id: t.id, epoch: t.epoch - 1}, t.claimed())
	if t.open && who.id != -1 { // see staleInit
		who = t.claim
	}
	t.sendInit(t.brokerFor(t.name), &kmsg.InitProducerIDRequest{
		Version: t.version(kmsg.InitProducerID), TransactionalID: &t.name, ProducerID: who.id, ProducerEpoch: who.epoch,
		TransactionTimeoutMillis: mostly[int32](t.history, longTimeout-t.Int32N(2), longTimeout+1, 0, -1),
	})
}

// sendInit repeats the request to Kafka if that has only aborted the open transaction,
// and compares Firn's one answer with both.
func (t *transactor) sendInit(broker int32, req *kmsg.InitProducerIDRequest) {
	if t.open {
		t.provoke(abortingInit)
	}
	x := t.post(broker, "test", req)
	firn, kafka := t.firn.answer(t.receive(x, x.firn)), t.kafka.answer(t.receive(x, x.kafka))
	t.compare(x, firn, kafka)
	t.refresh()
	if kafka.parts["ErrorCode"].value == kerr.ConcurrentTransactions.Message {
		x.cases = nil
		t.compare(x, firn, t.kafka.answer(t.receive(x, t.postTo(t.kafka, broker, "test", req))))
		t.refresh()
	}
}

func (t *transactor) addPartitions() {
	who := t.claimed()
	req := &kmsg.AddPartitionsToTxnRequest{Version: t.version(kmsg.AddPartitionsToTxn), TransactionalID: who.name, ProducerID: who.id, ProducerEpoch: who.epoch}
	in := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: who.name, ProducerID: who.id, ProducerEpoch: who.epoch, VerifyOnly: t.oneIn(2)}
	all, _ := t.selections()
	for _, s := range all {
		topic := kmsg.AddPartitionsToTxnRequestTopic{Topic: s.name, Partitions: s.indexes()}
		req.Topics, in.Topics = append(req.Topics, topic), append(in.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	req.Transactions = append(req.Transactions, in)
	t.tell(t.brokerFor(who.name), req)
}

func (t *transactor) addOffsets(group string) {
	who := t.claimed()
	t.tell(t.brokerFor(who.name), &kmsg.AddOffsetsToTxnRequest{
		Version: t.version(kmsg.AddOffsetsToTxn), TransactionalID: who.name, ProducerID: who.id, ProducerEpoch: who.epoch, Group: group,
	})
}

func (t *transactor) produce() {
	who := t.claimed()
	req := &kmsg.ProduceRequest{
		Version: max(t.version(kmsg.Produce), pick[int16](t.history, firstProduceOfBatches, 11, 12)), TransactionID: &who.name,
		Acks: mostly[int16](t.history, -1, 1, 0), TimeoutMillis: patience,
	}
	all, broker := t.selections()
	if len(t.added) > 0 && t.oneIn(2) {
		p := pick(t.history, t.added...)
		all, broker = []selection{{p.topic, []*partition{p}}}, p.leader
	}
	for _, s := range withoutRepeats(all) {
		topic := kmsg.ProduceRequestTopic{Topic: s.name, TopicID: s.id}
		for _, p := range s.chosen {
			b := t.soundBatch(today)
			b.ProducerID, b.ProducerEpoch, b.FirstSequence = who.id, who.epoch, t.sequenceFor(p, b)
			if b.Attributes |= transactionalBit; who.epoch > t.epoch {
				b.FirstSequence = math.MaxInt32 // Kafka would hold a lower one against the true epoch.
			}
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: b.encode(t.t)})
		}
		req.Topics = append(req.Topics, topic)
	}
	t.provoke(retriedBatch)
	t.tell(broker, req)
}

// sequenceFor mostly returns the one that p expects. Outside a transaction it always does,
// since Kafka would hold a wrong one against the batches that follow.
func (t *transactor) sequenceFor(p *partition, b *batch) int32 {
	resp, err := query[*kmsg.DescribeProducersResponse](t.kafka, p.leader, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}},
	})
	harness.Check(t.t, err)
	t.kafka.generalize(resp)
	for _, active := range resp.Topics[0].Partitions[0].ActiveProducers {
		switch next := active.LastSequence + 1; {
		case active.ProducerID != t.id || active.ProducerEpoch != int32(t.epoch):
		case active.CurrentTxnStartOffset >= 0 && t.oneIn(3):
			return pick(t.history, 0, next+1, max(next-b.NumRecords, 0))
		default:
			return next
		}
	}
	return 0
}

func (t *transactor) commitOffsets(member identity) {
	if t.oneIn(2) {
		t.addOffsets(member.group)
	}
	who, plain := t.claimed(), t.commitOf(member)
	req := &kmsg.TxnOffsetCommitRequest{
		Version: t.version(kmsg.TxnOffsetCommit), TransactionalID: who.name, ProducerID: who.id, ProducerEpoch: who.epoch,
		Group: member.group, MemberID: member.member, InstanceID: member.instance, Generation: member.generation,
	}
	for _, in := range plain.Topics {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: in.Topic, TopicID: in.TopicID}
		for _, p := range in.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
		req.Topics = append(req.Topics, topic)
	}
	t.tell(t.brokerFor(member.group), req)
}

// commitInTransaction is offsetCommit in the history's one transaction, which it often ends.
func (h *history) commitInTransaction(member identity) {
	if h.committer == nil {
		h.committer = h.newTransactor("of-" + h.t.Name())
	}
	if h.committer.commitOffsets(member); h.oneIn(2) {
		h.committer.end()
	}
}

// end often sends its request again, or for the other outcome.
func (t *transactor) end() {
	who := t.claimed()
	req := &kmsg.EndTxnRequest{
		Version: max(t.version(kmsg.EndTxn), pick[int16](t.history, 0, 0, 5)), TransactionalID: who.name, ProducerID: who.id, ProducerEpoch: who.epoch,
	}
	for range pick(t.history, 1, 1, 2) {
		if req.Commit = t.oneIn(2); t.asGuest && who.epoch == t.epoch-1 {
			t.provoke(falseRetry)
		}
		t.tell(t.brokerFor(who.name), req)
	}
}

// writeMarkers ends t's transaction in some partitions, behind its coordinator's back.
// It names no later epoch than there is: Kafka's coordinator would wait for good.
func (t *transactor) writeMarkers() {
	all, broker := t.selections()
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: mostly(t.history, t.id, unissued), ProducerEpoch: pick(t.history, t.epoch, t.epoch, max(t.epoch-1, 0)), Committed: t.oneIn(2),
		CoordinatorEpoch: mostly[int32](t.history, 0, -1), TransactionVersion: pick[int8](t.history, 0, 1, 2),
	}
	for _, s := range withoutRepeats(all) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: s.name, Partitions: s.indexes()})
		t.unsettled[s.name] = true
	}
	t.send(broker, &kmsg.WriteTxnMarkersRequest{Version: t.version(kmsg.WriteTxnMarkers), Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
}

func (h *history) describeTransactions(t *transactor) {
	h.send(h.brokerFor(t.name), &kmsg.DescribeTransactionsRequest{
		Version: h.version(kmsg.DescribeTransactions), TransactionalIDs: mostly(h, []string{t.name}, nil, []string{t.name, t.name}, []string{"", "absent", t.name}),
	})
}

func (h *history) listTransactions(all []*transactor) {
	h.send(h.anyBroker(), &kmsg.ListTransactionsRequest{
		Version: h.version(kmsg.ListTransactions), DurationFilterMillis: mostly[int64](h, -1, -2, 86_400_000, math.MaxInt64),
		StateFilters: pick(h, nil, some(h, func() string {
			return pick(h, "Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareAbort", "PrepareEpochFence", "Dead", "ongoing", "")
		})),
		ProducerIDFilters:      pick(h, nil, some(h, func() int64 { return mostly(h, pick(h, all...).id, unissued, -1) })),
		TransactionalIDPattern: pick(h, nil, new(""), new("teller-[ab]"), new("teller"), new(".*-c|absent"), new("(")),
	})
}

func (h *history) describeProducers() {
	all, broker := h.selections()
	req := &kmsg.DescribeProducersRequest{Version: h.version(kmsg.DescribeProducers)}
	for _, s := range all {
		req.Topics = append(req.Topics, kmsg.DescribeProducersRequestTopic{Topic: s.name, Partitions: s.indexes()})
	}
	h.send(broker, req)
}
