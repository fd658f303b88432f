package classic

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestASessionLastsFromTheLastHeartbeatOrCommit(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a"), r.static("b")
	r.form(a, b)
	r.passAlive(3*rebalanceTimeout, a, b)
	is(t, b.commit(), nil)
	r.passAlive(sessionTimeout-1, a)
	r.expect("Stable", 1, "a", "b")
	r.pass(1)
	r.expect("PreparingRebalance", 1, "a")
	is(t, b.heartbeat(), kerr.UnknownMemberID)

	r.pass(sessionTimeout)
	r.expect("Empty", 2)
	equal(t, r.Deadline(), time.Time{})
}

func TestTheRebalanceTimeoutRemovesOnlyDynamicMembers(t *testing.T) {
	r := newRig(t)
	a, b, c := r.dynamic("a"), r.static("b"), r.dynamic("c")
	r.form(a, b, c)
	c.req.Protocols[0].Metadata = reading("other")
	c.join() // It outlasts its session, since it waits.
	r.passAlive(rebalanceTimeout-1, a, b)
	waits(t, c.joinReply)
	r.pass(1)
	r.expect("CompletingRebalance", 2, "b", "c")
	equal(t, c.joined(nil).Leader, c.req.MemberID)
	is(t, b.heartbeat(), kerr.IllegalGeneration)
}

func TestAGenerationNeedsAMemberThatHasJoined(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a"), r.static("b")
	b.req.RebalanceTimeoutMillis = 0
	r.form(a, b)
	is(t, a.leave(), nil)
	r.passAlive(rebalanceTimeout, b)
	r.expect("PreparingRebalance", 1, "b")
	equal(t, b.join().joined(nil).Generation, 2)
}

func TestVersionZeroRebalancesWithinTheSessionTimeout(t *testing.T) {
	r := newRig(t)
	a, b := r.dynamic("a"), r.dynamic("b")
	a.req.Version, b.req.Version = 0, 0
	r.form(a)
	b.join()
	r.passAlive(sessionTimeout, a)
	r.expect("CompletingRebalance", 2, "b")
}

func TestANewMemberDoesNotWaitForEver(t *testing.T) {
	r := newRig(t)
	a := r.dynamic("a")
	a.req.RebalanceTimeoutMillis = int32(time.Hour.Milliseconds())
	r.form(a)
	b := r.dynamic("b").join()
	r.passAlive(noviceTimeout-1, a)
	waits(t, b.joinReply)
	r.pass(1)
	b.joined(kerr.UnknownMemberID)
	r.expect("PreparingRebalance", 1, "a")
}

func TestMembersLeaveTogetherAndByInstance(t *testing.T) {
	r := newRig(t)
	a, b, c, d := r.dynamic("a"), r.static("b"), r.static("c"), r.static("d")
	r.form(a, b, c, d)
	var got []error
	r.step(func(s *coordinator.Step) {
		got = r.Leave(s, []kmsg.LeaveGroupRequestMember{
			{MemberID: a.req.MemberID}, {InstanceID: new("b")}, {MemberID: c.req.MemberID},
			{MemberID: a.req.MemberID}, {InstanceID: new("b")}, {}, {MemberID: "x", InstanceID: new("d")},
		})
	})
	want := []error{nil, nil, nil, kerr.UnknownMemberID, kerr.UnknownMemberID, kerr.UnknownMemberID, kerr.FencedInstanceID}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	r.form(d)
	r.expect("Stable", 2, "d")
	is(t, a.leave(), kerr.UnknownMemberID)
	r.expect("Stable", 2, "d")
}

func TestWhoMayCommit(t *testing.T) {
	r := newRig(t)
	tool, a := r.dynamic("tool"), r.static("a")
	tool.generation = -1
	is(t, tool.commit(), nil)
	is(t, r.dynamic("stranger").commit(), kerr.UnknownMemberID)

	r.form(a)
	is(t, a.commit(), nil)
	is(t, tool.commit(), kerr.UnknownMemberID)

	r.dynamic("b").join()
	is(t, a.commit(), nil) // before it gives up its partitions
	stale := *a
	a.join().joined(nil)
	is(t, a.commit(), kerr.RebalanceInProgress)
	is(t, a.heartbeat(), nil)
	a.sync().assigned(nil)
	is(t, a.commit(), nil)
	is(t, stale.commit(), kerr.IllegalGeneration)

	r.static("a").join()
	is(t, a.commit(), kerr.FencedInstanceID)
}

func TestAHeartbeatAllocatesNothing(t *testing.T) {
	r := newRig(t)
	a := r.dynamic("a")
	r.form(a)
	s, req := &coordinator.Step{Now: r.now}, &kmsg.HeartbeatRequest{MemberID: a.req.MemberID, Generation: 1}
	equal(t, testing.AllocsPerRun(10, func() { is(t, r.Heartbeat(s, req), nil) }), 0)
}
