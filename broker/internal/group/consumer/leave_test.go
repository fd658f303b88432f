package consumer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestASilentMemberIsRemoved(t *testing.T) {
	r := newRig(t)
	r.pair(join("x", "a"), join("y", "a"))
	r.wait(session - time.Millisecond)
	r.expect(beat("y", 3), "3")
	r.refusal = kerr.NotCoordinator
	r.wait(time.Millisecond)
	r.expectState("Stable", 2)
	r.refusal = nil
	r.wait(0)
	r.expect(beat("x", 3), "UNKNOWN_MEMBER_ID")
	r.expect(beat("y", 3), "4 [a0 a1 a2 a3]")
	if r.wait(session); !r.Empty() || !r.Deadline().IsZero() {
		t.Errorf("the group is %s, with the deadline %v", r.State(), r.Deadline())
	}
}

func TestAMemberThatClingsToPartitionsIsRemoved(t *testing.T) {
	for _, reload := range []bool{false, true} {
		r := newRig(t)
		r.expect(join("x", "a"), "2 [a0 a1 a2 a3]")
		r.expect(join("y", "a"), "3 []")
		r.expect(beat("x", 2), "2 [a0 a1]")
		if reload { // which begins every timer again
			r.clock = r.clock.Add(time.Hour)
			r.Group = r.load()
		}
		r.wait(rebalanceTimeout - time.Millisecond)
		r.expect(r.owning(beat("x", 2), 0, 1, 2), "2")
		r.wait(time.Millisecond)
		r.expect(beat("x", 2), "UNKNOWN_MEMBER_ID")
		r.expect(beat("y", 3), "4 [a0 a1 a2 a3]")
	}
}

func TestGivingUpInTimeEndsTheRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	r.pair(join("x", "a"), join("y", "a"))
	r.wait(rebalanceTimeout)
	r.expectState("Stable", 2)
}

func TestAStaticMemberReturnsWithoutARebalance(t *testing.T) {
	r := newRig(t)
	r.pair(as(join("x", "a"), "i"), join("y", "a"))
	r.expect(as(join("z", "a"), "i"), "UNRELEASED_INSTANCE_ID")
	r.expect(as(beat("z", awayEpoch), "i"), "FENCED_INSTANCE_ID")
	r.expect(as(beat("x", awayEpoch), "i"), "-2")
	r.expect(as(beat("x", 3), "i"), "FENCED_MEMBER_EPOCH")
	r.expect(as(join("y", "a"), "i"), "INVALID_REQUEST")
	r.wait(session - time.Second)
	r.expect(beat("y", 3), "3")

	r.expect(as(join("z", "a"), "i"), "3 [a0 a1]")
	r.expect(as(beat("x", 3), "i"), "FENCED_INSTANCE_ID")
	r.wait(time.Second)
	r.expectState("Stable", 2)

	r.expect(as(beat("z", awayEpoch), "i"), "-2")
	r.expect(as(join("z", "a"), "i"), "3 [a0 a1]")
	r.expect(as(beat("z", awayEpoch), "i"), "-2")
	r.expect(as(join("w", "b"), "i"), "4 []")
}

func TestAStaticMemberThatStaysAwayLosesItsPartitions(t *testing.T) {
	r := newRig(t)
	r.pair(as(join("x", "a"), "i"), join("y", "a"))
	r.expect(as(beat("x", awayEpoch), "i"), "-2")
	r.wait(session - time.Second)
	r.expect(beat("y", 3), "3")
	r.wait(time.Second)
	r.expect(beat("y", 3), "4 [a0 a1 a2 a3]")
	r.expect(as(join("z", "a"), "i"), "5 []")
}

func TestAnOperatorEvictsMembers(t *testing.T) {
	r := newRig(t)
	r.pair(as(join("x", "a"), "i"), join("y", "a"))
	var got []string
	_ = r.step(func(s *coordinator.Step) {
		for _, err := range r.Evict(s, []kmsg.LeaveGroupRequestMember{
			{InstanceID: new("i")}, {MemberID: "x"}, {MemberID: "y", InstanceID: new("i")}, {InstanceID: new("j")}, {},
		}) {
			got = append(got, nameOf(err))
		}
	})
	if want := "[<nil> <nil> FENCED_INSTANCE_ID UNKNOWN_MEMBER_ID UNKNOWN_MEMBER_ID]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	r.expect(beat("y", 3), "4 [a0 a1 a2 a3]")
}

func TestADeletedGroupLeavesNoKey(t *testing.T) {
	r := newRig(t)
	r.pair(as(join("x", "a"), "i"), matching(join("y"), "a"))
	if r.wait(session); r.Gone() || r.load().Gone() {
		t.Fatal("an empty group should stay until it is deleted")
	}
	_ = r.step(r.Delete)
	if r.compact(len(r.log)); !r.Gone() || len(r.log) > 0 || len(r.statics)+len(r.holders) > 0 {
		t.Errorf("left: %v, %+v", r.log, r.Group)
	}
}

func TestManySilentMembersAreRemovedInStepsThatFitASegment(t *testing.T) {
	r := newRig(t)
	r.cfg.MaxSize = 20
	for i := range r.cfg.MaxSize {
		if _, err := r.send(join(strings.Repeat("x", 30_000+i), "a")); err != nil {
			t.Fatal(err)
		}
	}
	r.clock = r.clock.Add(session)
	if err := r.step(r.Expire); err != nil || len(r.members) != 17 {
		t.Fatalf("one step left %d members: %v", len(r.members), err)
	}
	r.wait(0)
	r.expectState("Empty", 0)
}
