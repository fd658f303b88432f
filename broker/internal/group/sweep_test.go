package group

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestAnOutsidersOffsetsExpireEachByItsCommit(t *testing.T) {
	r := newRig(t)
	r.commitTo(outsider("g"), "a")
	r.pass(3 * time.Hour)
	r.commitTo(outsider("g"), "b")
	r.pass(retention - 3*time.Hour - 1)
	r.holds("just before the first is due", "g", "[a b]")
	r.pass(1)
	r.holds("when it is due", "g", "[b]")
	r.pass(3 * time.Hour)
	r.holds("when the last is due", "g", "gone")
	if due := r.Deadline(); !due.IsZero() {
		t.Errorf("a machine without groups wants to be woken at %v", due)
	}
}

func TestOffsetsStayWhileAMemberSubscribesAndThenAgeFromItsLeaving(t *testing.T) {
	r := newRig(t)
	member := r.classicMember("g", "consumer", "a")
	r.commitTo(member, "a", "b")
	r.pass(3 * retention)
	r.holds("with a member that reads a", "g", "[a]")
	r.leave(member)
	r.pass(retention - checkEvery)
	r.machine = r.load(r.log) // The time of leaving is stored.
	r.pass(checkEvery - 1)
	r.holds("just before the retention is over", "g", "[a]")
	r.pass(1)
	r.holds("afterwards", "g", "gone")
	if n := len(r.load(r.log).groups); n > 0 {
		t.Errorf("a successor finds %d groups", n)
	}
}

func TestAnEmptyGroupChangesProtocolAndKeepsItsOffsets(t *testing.T) {
	r := newRig(t)
	first := r.classicMember("g", "consumer", "a")
	r.commitTo(first, "a", "b")
	r.leave(first)
	second, err := r.consumerMember("g", "a")
	expect(t, "a join", err, nil)
	r.holds("under the other protocol", "g", "[a b]")
	r.pass(2 * retention)
	r.holds("with a member that reads a", "g", "[a]")
	r.leave(second)
	r.pass(checkEvery) // Under this protocol an offset ages from its commit.
	r.holds("soon after it has left", "g", "gone")
}

func TestNothingExpiresWhileSubscriptionsAreUnknown(t *testing.T) {
	r := newRig(t)
	r.commitTo(r.classicMember("other protocol", "connect"), "b")
	r.commitTo(outsider("rebalancing"), "b")
	r.joinClassic("rebalancing", "consumer", "a")
	r.pass(3 * retention)
	r.holds("later", "other protocol", "[b]")
	r.holds("later", "rebalancing", "[b]")
}

func TestAClientsRetentionAndTimestampOutrankTheBrokers(t *testing.T) {
	r := newRig(t)
	for id, millis := range map[string]int64{"brief": 5, "negative": math.MinInt64, "endless": math.MaxInt64} {
		who := outsider(id)
		who.RetentionMillis = millis
		r.commitTo(who, "a")
	}
	old := r.offset("a", 0, 1)
	old.Committed = r.now.Add(-retention).UnixMilli()
	expect(t, "a commit", r.tryCommit(outsider("old"), old), nil)
	r.machine = r.load(r.log)
	r.pass(checkEvery)
	for _, id := range []string{"brief", "negative", "old"} {
		r.holds("at the first check", id, "gone")
	}
	r.pass(3 * retention)
	r.holds("much later", "endless", "[a]")
}

func TestAnEmptyGroupWithoutOffsetsGoesAtTheNextCheck(t *testing.T) {
	r := newRig(t)
	r.pass(10 * checkEvery) // No check has fallen due meanwhile.
	r.leave(r.classicMember("left", "consumer", "a"))
	r.classicMember("busy", "consumer", "a")
	r.holds("at first", "left", "[]")
	r.pass(checkEvery)
	r.holds("after a check", "left", "gone")
	r.holds("after a check", "busy", "[]")
}

func TestOffsetsGoWithTheirTopicEvenIfItReturnedWhileNobodyLed(t *testing.T) {
	r := newRig(t)
	r.commitTo(r.classicMember("g", "consumer", "a"), "a", "b")
	r.commitTo(outsider("only a"), "a")
	r.deleteTopic("a")
	r.createTopic("a")
	r.machine = r.load(r.log)
	p := Partition{"a", 0}
	if got, err := r.fetch(Fetch{Group: "g", Partitions: []Partition{p}}); err != nil || got[0] != NoOffset(p) {
		t.Errorf("before any sweep the new topic has %v, %v", got, err)
	}
	r.pass(0)
	r.holds("after the load", "g", "[b]")
	r.holds("after the load", "only a", "[]")
	r.pass(checkEvery)
	r.holds("after a check", "only a", "gone")
}

func TestASweepOutlastsRefusedWritesAndReachesEveryGroup(t *testing.T) {
	r := newRig(t)
	for i := range 3 * maxSwept {
		r.commitTo(outsider(fmt.Sprint(i)), "a")
	}
	r.refusal = errRefusedWrite
	r.pass(retention + time.Second)
	r.holds("while nothing can be written", "7", "[a]")
	r.refusal = nil
	r.pass(0)
	if n := len(r.groups); n > 0 {
		t.Errorf("%d groups are left", n)
	}
}
