package integration

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func (w *wire) checkReadCommitted(flow wireFlow) {
	topic, slow, quick := w.newTopic(1), w.newTransactional(flow), w.newTransactional(flow)
	w.fill(topic, draftAfter(-10))
	w.expect("a slow transaction", slow.write(topic, 0), "1")
	w.expect("a quick one", quick.write(topic, 0), "2")
	quick.finish(aborting)
	w.fill(topic, draftOf(1))
	for _, version := range w.versions(kmsg.Fetch) {
		at := " in " + atVersion(version)
		w.differs("the start"+at, w.readCommitted(version, topic, 0), "[0] without [], stable to 1 of 5", "[0] without [2], stable to 1 of 5")
		w.expect("inside the transaction"+at, w.readCommitted(version, topic, 2), "[] without [], stable to 1 of 5")
		w.expect("read_uncommitted"+at, w.transactionsInWords(answerTo[*kmsg.FetchResponse](w, fetchFrom(version, topic, 0))),
			"[0 1 2 abort 4] without [], stable to 1 of 5")
	}
	stableAt := func(version int16, timestamp int64) string {
		req := offsetQuery(version, topic, timestamp)
		req.IsolationLevel = 1
		return w.listOffsets(req)
	}
	for _, version := range w.versions(kmsg.ListOffsets) {
		at := " in " + atVersion(version)
		w.expect("the latest offset"+at, stableAt(version, harness.Latest), since(2, version, "1", "5"))
		w.expect("a time before the transaction"+at, stableAt(version, recently-20), "0 at -10")
		w.expect("a time inside it"+at, stableAt(version, recently), since(2, version, "-1", "1 at +0"))
	}

	poller, poll := w.dial(w.t), waitingLong(fetchFrom(12, topic, 1))
	poll.IsolationLevel = 1
	poller.post(poll)
	slow.finish(committing)
	woken := &kmsg.FetchResponse{Version: 12}
	if !poller.receive(woken) {
		w.t.Fatal("the server hung up on a long poll")
	}
	w.expect("a long poll", w.transactionsInWords(woken), "[1 2 abort 4 commit] without [2], stable to 6 of 6")
	w.expect("from an abort", w.readCommitted(12, topic, 3), "[abort 4 commit] without [2], stable to 6 of 6")
	w.expect("past it", w.readCommitted(12, topic, 4), "[4 commit] without [], stable to 6 of 6")
	w.expect("the latest offset", stableAt(10, harness.Latest), "6")
}

func (w *wire) checkTxnOffsetCommit() {
	group, topic := w.unusedGroup(), w.newTopic(1)
	for _, version := range w.versions(kmsg.AddOffsetsToTxn) {
		at, p := " in "+atVersion(version), w.newTransactional(olderFlow)
		w.expect("another epoch"+at, p.at(1).addGroup(version, group), since(2, version, fenced, staleEpoch))
		w.expect("another producer id"+at, p.with(p.name, p.id+1, 0).addGroup(version, group), wrongID)
		w.expect("an empty id"+at, p.with("", p.id, 0).addGroup(version, group), "INVALID_REQUEST")
		w.expect("a group"+at, p.addGroup(version, group), "ok")
		w.expect("what it adds"+at, p.described().Topics[0].Topic, "__consumer_offsets")
	}
	for _, version := range w.versions(kmsg.TxnOffsetCommit) {
		at, p := " in "+atVersion(version), w.newTransactional(since(newerFlow.commit, version, newerFlow, olderFlow))
		sound := p.commitOf(version, group, topic, int64(version))
		if !p.flow.bumps {
			w.expect("a group that was not added"+at, w.sendTxnCommit(sound), since(4, version, abortable, wrongState))
			w.expect("the group"+at, p.addGroup(3, group), "ok")
		}
		w.expect("another epoch"+at, w.sendTxnCommit(p.at(1).commitOf(version, group, topic, 99)), staleEpoch)
		w.expect("another producer id"+at, w.sendTxnCommit(p.with(p.name, p.id+1, 0).commitOf(version, group, topic, 99)), wrongID)
		w.expect("an offset"+at, w.sendTxnCommit(sound), "ok")
		w.expect("an absent partition"+at, w.sendTxnCommit(p.commitOf(version, group, topic.sibling(1), 99)), "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("an absent topic"+at, w.sendTxnCommit(p.commitOf(version, group, absentPartition, 99)), since(6, version, "UNKNOWN_TOPIC_ID", "UNKNOWN_TOPIC_OR_PARTITION"))
		w.expect("no group"+at, w.sendTxnCommit(p.commitOf(version, "", topic, 99)), "INVALID_GROUP_ID")
		wordy := p.commitOf(version, group, topic, 99)
		wordy.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4097))
		w.expect("too long a note"+at, w.sendTxnCommit(wordy), "OFFSET_METADATA_TOO_LARGE")
		p.finish(committing)
		w.expect("what is stored"+at, w.fetchStable(8, group, topic), fmt.Sprintf(`%d in epoch %d "note"`, version, since(2, version, 7, -1)))
	}
}

func (w *wire) checkTxnOffsetCommitOfMembers() {
	topic, p, m := w.newTopic(1), w.newTransactional(olderFlow), w.newClassicMember()
	m.instance = new("static")
	w.expect("a join", m.join(5), "plain in 1, leads wish")
	w.expect("a sync", m.sync(3), "task")
	absent := w.unusedGroup()
	for _, group := range []string{m.group, absent} {
		w.expect("a group", p.addGroup(3, group), "ok")
	}
	for _, version := range w.versions(kmsg.TxnOffsetCommit)[3:] {
		commitAs := func(group, member string, instance *string, generation int32) string {
			req := p.commitOf(version, group, topic, 5)
			req.MemberID, req.InstanceID, req.Generation = member, instance, generation
			return w.sendTxnCommit(req)
		}
		at := " in " + atVersion(version)
		w.expect("the member"+at, commitAs(m.group, m.id, m.instance, 1), "ok")
		w.expect("nobody"+at, commitAs(m.group, "", nil, -1), "ok")
		w.expect("another generation"+at, commitAs(m.group, m.id, m.instance, 2), "ILLEGAL_GENERATION")
		w.expect("a stranger"+at, commitAs(m.group, "ghost", nil, 1), "UNKNOWN_MEMBER_ID")
		w.expect("a replaced instance"+at, commitAs(m.group, "ghost", m.instance, 1), "FENCED_INSTANCE_ID")
		w.expect("an absent group"+at, commitAs(absent, m.id, nil, 1), since(6, version, "GROUP_ID_NOT_FOUND", "ILLEGAL_GENERATION"))
	}
}

func (w *wire) checkStableOffsets(flow wireFlow) {
	const unstable = "UNSTABLE_OFFSET_COMMIT"
	group, topic, p := w.unusedGroup(), w.newTopic(2), w.newTransactional(flow)
	stored := func(offset int) string { return fmt.Sprintf(`%d in epoch 7 "note"`, offset) }
	w.expect("a plain commit", w.sendCommit(commitOf(8, group, topic, 1, "note")), "ok")
	w.expect("one in a transaction", p.commitOffset(group, topic, 2), "ok")
	for _, version := range w.versions(kmsg.OffsetFetch)[7:] {
		at := " in " + atVersion(version)
		w.expect("any offset"+at, w.fetchCommitted(version, group, topic), stored(1))
		w.expect("stable ones"+at, w.fetchStable(version, group, topic, topic.sibling(1)), unstable+"; "+uncommitted)
		w.expect("all stable ones"+at, w.fetchStable(version, group), unstable)
	}
	p.finish(aborting)
	w.expect("after an abort", w.fetchStable(8, group, topic), stored(1))

	w.expect("a partition's first offset", p.commitOffset(group, topic.sibling(1), 3), "ok")
	w.expect("it is awaited", w.fetchStable(8, group, topic.sibling(1)), unstable)
	w.expect("but not listed", w.fetchStable(8, group), stored(1))
	w.expect("an offset", p.commitOffset(group, topic, 4), "ok")
	w.expect("a plain commit overtakes it", w.sendCommit(commitOf(8, group, topic, 5, "note")), "ok")
	p.finish(committing)
	w.expect("after a commit", w.fetchStable(8, group, topic, topic.sibling(1)), stored(5)+"; "+stored(3))
}
