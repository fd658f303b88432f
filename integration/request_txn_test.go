package integration

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	fenced     = "PRODUCER_FENCED"
	staleEpoch = "INVALID_PRODUCER_EPOCH"
	wrongID    = "INVALID_PRODUCER_ID_MAPPING"
	wrongState = "INVALID_TXN_STATE"
	abortable  = "TRANSACTION_ABORTABLE"
)

func (w *wire) checkTransactionalInit() {
	for _, version := range w.versions(kmsg.InitProducerID) {
		at, first := " in "+atVersion(version), w.unusedTransactionalID(olderFlow)
		w.expect("the first life"+at, first.init(version), "epoch 0")
		second := first.successor()
		w.expect("the second"+at, second.init(version), "epoch 1")
		w.expect("its id"+at, fmt.Sprint(second.id), fmt.Sprint(first.id))
		if version < 3 {
			continue
		}
		w.expect("the first asks again"+at, first.init(version), since(4, version, fenced, staleEpoch))
		w.expect("the second asks again"+at, second.init(version), "epoch 2")
		w.expect("its retry"+at, second.at(1).init(version), "epoch 2")
		w.expect("an epoch to come"+at, second.at(3).init(version), since(4, version, fenced, staleEpoch))
		w.expect("another producer id"+at, second.with(second.name, second.id+1, 2).init(version), since(4, version, fenced, staleEpoch))
		w.expect("the state"+at, second.describe(), "Empty in 2 []")
	}
	p := w.unusedTransactionalID(olderFlow)
	for _, p.timeout = range []time.Duration{-time.Millisecond, 0, 15*time.Minute + time.Millisecond} {
		w.expect(fmt.Sprint("a timeout of ", p.timeout), p.init(5), "INVALID_TRANSACTION_TIMEOUT")
	}
	p.timeout = 15 * time.Minute
	w.expect("an unknown id that claims an epoch", p.with(p.name, 5, 5).init(5), "epoch 0")
}

func (w *wire) checkAddPartitions() {
	topic := w.newTopic(2)
	for _, version := range w.versions(kmsg.AddPartitionsToTxn) {
		at, p := " in "+atVersion(version), w.newTransactional(olderFlow)
		w.expect("absent partitions"+at, p.add(version, topic, topic.sibling(2), absentPartition), "OPERATION_NOT_ATTEMPTED; UNKNOWN_TOPIC_OR_PARTITION; UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("another epoch"+at, p.at(1).add(version, topic), since(2, version, fenced, staleEpoch))
		w.expect("another producer id"+at, p.with(p.name, p.id+1, 0).add(version, topic), wrongID)
		w.expect("an unknown id"+at, w.unusedTransactionalID(olderFlow).add(version, topic), wrongID)
		w.expect("an empty id"+at, p.with("", p.id, 0).add(version, topic), "INVALID_REQUEST")
		w.expect("what was refused"+at, p.describe(), "Empty in 0 []")
		w.expect("a partition"+at, p.add(version, topic), "ok")
		if version >= 4 {
			w.expect("a check"+at, p.addOrVerify(version, true, topic, topic.sibling(1)), "ok; "+abortable)
			w.expect("a check of another epoch"+at, p.at(1).addOrVerify(version, true, topic), fenced)
			w.expect("what was only checked"+at, p.describe(), "Ongoing in 0 [0]")
		}
		w.expect("it again, and another"+at, p.add(version, topic, topic.sibling(1)), "ok; ok")
		w.expect("what was added"+at, p.describe(), "Ongoing in 0 [0 1]")
	}
	w.unusedGroup()
	p, offsets, states := w.newTransactional(olderFlow), wirePartition{topic: "__consumer_offsets"}, wirePartition{topic: "__transaction_state"}
	w.expect("a client adds an internal topic", p.add(3, topic, offsets, states), "OPERATION_NOT_ATTEMPTED; TOPIC_AUTHORIZATION_FAILED; TOPIC_AUTHORIZATION_FAILED")
	w.expect("a leader adds the offsets", p.add(5, offsets), "ok")
	w.differs("a leader adds the coordinators' log", p.add(5, states), "TOPIC_AUTHORIZATION_FAILED", "ok")
}

func (w *wire) checkOlderEnd() {
	topic := w.newTopic(1)
	for _, version := range w.versions(kmsg.EndTxn)[:newerFlow.end] {
		at, p := " in "+atVersion(version), w.newTransactional(olderFlow)
		w.expect("a commit of nothing"+at, p.end(version, committing), wrongState)
		w.expect("an abort of nothing"+at, p.end(version, aborting), wrongState)
		for _, commit := range []bool{committing, aborting} {
			w.expect("a partition"+at, p.add(3, topic), "ok")
			w.expect("another epoch"+at, p.at(1).end(version, commit), since(2, version, fenced, staleEpoch))
			w.expect("another producer id"+at, p.with(p.name, p.id+1, 0).end(version, commit), wrongID)
			w.expect("the end"+at, p.end(version, commit), "ok")
			w.expect("its retry"+at, p.end(version, commit), "ok")
			w.expect("the other outcome"+at, p.end(version, !commit), wrongState)
		}
		w.expect("the state"+at, p.describe(), "CompleteAbort in 0 []")
		w.expect("an unknown id"+at, w.unusedTransactionalID(olderFlow).end(version, committing), wrongID)
		w.expect("an empty id"+at, p.with("", p.id, 0).end(version, committing), "INVALID_REQUEST")
	}
}

func (w *wire) checkNewerEnd() {
	topic, p := w.newTopic(1), w.newTransactional(newerFlow)
	w.expect("a commit of nothing", p.end(5, committing), wrongState)
	w.expect("an abort of nothing", p.end(5, aborting), "epoch 1")
	w.expect("its retry", p.at(0).end(5, aborting), "epoch 1")
	w.expect("a record", p.write(topic, 0), "0")
	w.expect("that retry, late", p.at(0).end(5, aborting), fenced)
	w.expect("another producer id", p.with(p.name, p.id+1, 1).end(5, committing), wrongID)
	w.expect("a commit", p.end(5, committing), "epoch 2")
	w.expect("its retry", p.at(1).end(5, committing), "epoch 2")
	w.expect("the other outcome", p.at(1).end(5, aborting), wrongState)
	w.expect("a second commit", p.end(5, committing), wrongState)
	w.expect("a record that comes late", p.at(1).write(topic, 1), staleEpoch)
	w.expect("a sequence that goes on", p.write(topic, 1), "OUT_OF_ORDER_SEQUENCE_NUMBER")
	w.expect("one that starts anew", p.write(topic, 0), "2")
	w.expect("an abort", p.end(5, aborting), "epoch 3")
	w.expect("the other outcome", p.at(2).end(5, committing), wrongState)
	w.expect("two epochs back", p.at(1).end(5, aborting), fenced)
	w.expect("a second abort", p.end(5, aborting), "epoch 4")
	w.expect("the log", w.readCommitted(12, topic, 0), "[0 commit 2 abort] without [2], stable to 4 of 4")
	w.expect("the producer", w.producersOf(topic), "epoch 3 to -1, open at -1, coordinator 0")
}

func (w *wire) checkTransactionalProduce() {
	for _, version := range w.versions(kmsg.Produce)[3:] {
		at, topic, p := " in "+atVersion(version), w.newTopic(1), w.newTransactional(olderFlow)
		w.expect("another epoch"+at, p.at(1).produce(version, topic, 0), staleEpoch)
		w.expect("another producer id"+at, p.with(p.name, p.id+1, 0).produce(version, topic, 0), wrongID)
		w.expect("an unknown id"+at, p.with("unknown", p.id, 0).produce(version, topic, 0), wrongID)
		if version < newerFlow.produce {
			w.expect("a partition that was not added"+at, p.produce(version, topic, 0), since(11, version, abortable, wrongState))
			w.expect("the partition"+at, p.add(3, topic), "ok")
		}
		w.expect("a record"+at, p.produce(version, topic, 0), "0")
		w.expect("its retry"+at, p.produce(version, topic, 0), "0")
		w.expect("a gap"+at, p.produce(version, topic, 2), "OUT_OF_ORDER_SEQUENCE_NUMBER")
		w.expect("a record outside the transaction"+at, w.write(topic, draftOf(1).from(p.id, 0, 1)), wrongState)
		w.expect("the state"+at, p.describe(), "Ongoing in 0 [0]")
		if version < newerFlow.produce {
			p.finish(committing)
			w.expect("a record that comes late"+at, p.produce(version, topic, 1), since(11, version, abortable, wrongState))
			w.expect("the next transaction's"+at, p.write(topic, 1), "2")
		}
	}
	w.expect("a first record in mid sequence", w.newTransactional(newerFlow).write(w.newTopic(1), 5), "OUT_OF_ORDER_SEQUENCE_NUMBER")

	topic, p := w.newTopic(1), w.newTransactional(olderFlow)
	w.expect("a record", p.write(topic, 0), "0")
	p.finish(committing)
	w.expect("a copy that comes late", p.produce(11, topic, 0), abortable)
	w.differs("the next transaction's record", p.write(topic, 1), "2", "OUT_OF_ORDER_SEQUENCE_NUMBER")
	hasty := produceTo(12, 2, w.newTopic(1), draftOf(1).from(p.id, 0, 0).transactional().encode())
	hasty.TransactionID = &p.name
	w.expect("acks=2", w.produce(hasty), "INVALID_REQUIRED_ACKS")
	w.differs("the partitions after it", p.describe(), "Ongoing in 0 [0]", "Ongoing in 0 [0 0]")
}

func (w *wire) checkFencing(flow wireFlow) {
	group, topic, zombie := w.unusedGroup(), w.newTopic(2), w.newTransactional(flow)
	w.expect("a record", zombie.write(topic, 0), "0")
	w.expect("an offset", zombie.commitOffset(group, topic, 5), "ok")
	next := zombie.successor()
	w.differs("a successor", next.init(5), "epoch 2", "CONCURRENT_TRANSACTIONS")
	if w.kafka {
		next.awaitMarkers()
		w.expect("its retry", next.init(5), "epoch 2")
	}
	w.expect("the log", w.readCommitted(12, topic, 0), "[0 abort] without [0], stable to 2 of 2")
	w.expect("the offset", w.fetchStable(8, group, topic), uncommitted)

	w.expect("the zombie writes on", zombie.produce(flow.produce, topic, 1), staleEpoch)
	w.expect("it writes elsewhere", zombie.produce(flow.produce, topic.sibling(1), 0), staleEpoch)
	w.expect("it adds a partition", zombie.add(3, topic), fenced)
	w.expect("it adds a group", zombie.addGroup(3, group), fenced)
	w.expect("it commits an offset", w.sendTxnCommit(zombie.commitOf(flow.commit, group, topic, 6)), staleEpoch)
	stale := zombie.commitOf(flow.commit, group, topic, 6)
	stale.MemberID, stale.Generation = "ghost", 1
	w.expect("it does so as a member that is gone", w.sendTxnCommit(stale), staleEpoch)
	w.expect("it commits", zombie.end(flow.end, committing), fenced)
	w.expect("it aborts", zombie.end(flow.end, aborting), fenced)
	w.expect("it asks for an epoch", zombie.init(5), fenced)

	w.expect("the successor's record", next.write(topic, 0), "2")
	w.differs("the zombie asks meanwhile", zombie.init(5), fenced, "CONCURRENT_TRANSACTIONS")
	next.awaitMarkers()
	w.differs("the successor's transaction", next.describe(), "Ongoing in 2 [0]", "CompleteAbort in 3 []")
}

func (w *wire) checkTransactionTimeout(flow wireFlow) {
	topic, p := w.newTopic(1), w.unusedTransactionalID(flow)
	p.timeout = time.Millisecond
	w.expect("a hasty producer", p.init(5), "epoch 0")
	w.expect("a partition", p.add(3, topic), "ok")
	w.await("the timeout", p.describe, "CompleteAbort in 1 []")
	w.expect("the log", w.readCommitted(12, topic, 0), "[abort] without [], stable to 1 of 1")
	w.expect("a record", p.produce(flow.produce, topic, 0), staleEpoch)
	w.expect("a partition again", p.add(3, topic), fenced)
	w.expect("a commit", p.end(flow.end, committing), since(newerFlow.end, flow.end, wrongState, fenced))
	w.expect("an abort", p.at(0).end(flow.end, aborting), since(newerFlow.end, flow.end, "epoch 1", fenced))
	p.timeout = time.Minute
	w.expect("it asks for an epoch", p.init(5), "epoch 1")
	w.expect("its next record", p.write(topic, 0), "1")
	p.finish(committing)
}

func (w *wire) checkVerificationSetting() {
	const key = "transaction.partition.verification.enable"
	topic, p := w.newTopic(1), w.newTransactional(olderFlow)
	unadded := func() string { return p.produce(11, topic, 0) }
	w.expect("by default", unadded(), abortable)
	w.expect("turn it off", w.editSettings(1, false, allBrokers, key+"=false"), "ok")
	w.shows("without the check", unadded, "0")
	w.expect("transaction version 2", w.newTransactional(newerFlow).at(1).write(topic, 0), staleEpoch)
	w.expect("turn it on", w.editSettings(1, false, allBrokers, key+"=true"), "ok")
	w.shows("with it again", func() string { return p.produce(11, w.newTopic(1), 0) }, abortable)
	w.expect("the default", w.editSettings(1, false, allBrokers, "delete "+key), "ok")
}

func (w *wire) checkTransactionFeature() {
	const feature = "transaction.version"
	for _, version := range w.versions(kmsg.ApiVersions)[3:] {
		resp := answerTo[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "wire", ClientSoftwareVersion: "1"})
		supported, finalized := map[string]string{}, map[string]string{}
		for _, f := range resp.SupportedFeatures {
			supported[f.Name] = fmt.Sprint(f.MinVersion, "-", f.MaxVersion)
		}
		for _, f := range resp.FinalizedFeatures {
			finalized[f.Name] = fmt.Sprint(f.MinVersionLevel, "-", f.MaxVersionLevel)
		}
		w.differs("the levels that may be set", supported[feature], "2-2", since(4, version, "0-2", ""))
		w.expect("the level in force", fmt.Sprint(finalized[feature], " ", resp.FinalizedFeaturesEpoch >= 0), "2-2 true")
	}
}

func TestKafkaToolBrokerAndFirnExpireTransactionalIDsAlike(t *testing.T) {
	wireScripts{"expiry": (*wire).checkIDExpiry}.run(t, harness.Settings{
		"transactional.id.expiration.ms": "200", "transaction.state.log.num.partitions": "1",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "100",
	})
}

func (w *wire) checkIDExpiry() {
	topic, busy := w.newTopic(1), w.unusedTransactionalID(olderFlow)
	w.await("a transaction begins before its id expires", func() string {
		busy.init(5)
		return busy.add(3, topic)
	}, "ok")
	idle := w.newTransactional(olderFlow)
	w.await("the idle id", idle.describe, "TRANSACTIONAL_ID_NOT_FOUND")
	w.expect("an older one in a transaction", busy.described().State, "Ongoing")
	w.expect("the idle one adds a partition", idle.add(3, topic), wrongID)
	w.expect("it writes", idle.produce(newerFlow.produce, topic, 0), wrongID)
	w.expect("it aborts", idle.end(newerFlow.end, aborting), wrongID)
	old := idle.id
	w.expect("it asks for an epoch", idle.init(5), "epoch 0")
	w.expect("with a new id", fmt.Sprint(idle.id != old), "true")
}

func TestKafkaToolBrokerAndFirnRunOutOfEpochsAlike(t *testing.T) {
	harness.OnlyFull(t)
	wireScripts{"the last epoch": (*wire).checkLastEpoch}.run(t, harness.Settings{"transaction.state.log.num.partitions": "1"})
}

func (w *wire) checkLastEpoch() {
	topic, p := w.newTopic(1), w.newTransactional(newerFlow)
	for range math.MaxInt16 - 1 {
		p.init(5)
	}
	last := p.at(p.epoch)
	w.expect("the last epoch", p.describe(), "Empty in 32766 []")
	w.expect("a record", p.write(topic, 0), "0")
	w.expect("a commit", p.end(5, committing), "epoch 0")
	w.expect("it takes a new id", fmt.Sprint(p.id != last.id), "true")
	retry := last.at(last.epoch)
	w.expect("its retry", retry.end(5, committing), "epoch 0")
	w.expect("the id that it gets", fmt.Sprint(retry.id), fmt.Sprint(p.id))
	w.expect("the other outcome", last.end(5, aborting), wrongState)
	w.expect("a record that comes late", last.write(topic, 1), staleEpoch)
	w.expect("a partition that comes late", last.add(3, topic), wrongID)
	w.expect("the next record", p.write(topic, 0), "2")
	w.expect("the producers", w.producersOf(topic), "epoch 32767 to -1, open at -1, coordinator 0; epoch 0 to 0, open at 2, coordinator -1")
	p.finish(aborting)
	w.expect("the log", w.readCommitted(12, topic, 0), "[0 commit 2 abort] without [2], stable to 4 of 4")
}
