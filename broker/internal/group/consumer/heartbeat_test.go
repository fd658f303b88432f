package consumer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestBadHeartbeatsAreRefusedAndWriteNothing(t *testing.T) {
	const invalid = "INVALID_REQUEST"
	long := strings.Repeat("x", 1<<15)
	for name, tc := range map[string]struct {
		spoil func(*request)
		want  string
	}{
		"no member id":             {func(q *request) { q.MemberID = "" }, invalid},
		"no member id, later on":   {func(q *request) { q.Version, q.MemberID, q.MemberEpoch = 0, "", 2 }, invalid},
		"blank group":              {func(q *request) { q.Group = " \t" }, invalid},
		"empty instance id":        {func(q *request) { q.InstanceID = new("") }, invalid},
		"empty rack":               {func(q *request) { q.RackID = new("") }, invalid},
		"long member id":           {func(q *request) { q.MemberID = long }, invalid},
		"long topic name":          {func(q *request) { subscribing(q, "a", long) }, invalid},
		"epoch -3":                 {func(q *request) { q.MemberEpoch = -3 }, invalid},
		"away, but not static":     {func(q *request) { q.MemberEpoch = awayEpoch }, invalid},
		"no rebalance timeout":     {func(q *request) { q.RebalanceTimeoutMillis = -1 }, invalid},
		"silent on what it owns":   {func(q *request) { q.Topics = nil }, invalid},
		"owns something":           {func(q *request) { q.Topics = ownership{{}} }, invalid},
		"no subscription":          {func(q *request) { q.SubscribedTopicNames = nil }, invalid},
		"unknown assignor":         {func(q *request) { voting(q, "sticky") }, "UNSUPPORTED_ASSIGNOR"},
		"unbalanced regex":         {func(q *request) { matching(q, "a)|(b") }, "INVALID_REGULAR_EXPRESSION"},
		"lookahead":                {func(q *request) { matching(q, "(?!a).*") }, "INVALID_REGULAR_EXPRESSION"},
		"long regex":               {func(q *request) { matching(q, long) }, "INVALID_REGULAR_EXPRESSION"},
		"regex that would explode": {func(q *request) { matching(q, strings.Repeat(".{999}x", 11)) }, "INVALID_REGULAR_EXPRESSION"},
		"unknown member":           {func(q *request) { q.MemberEpoch = 2 }, "UNKNOWN_MEMBER_ID"},
		"unknown instance":         {func(q *request) { as(q, "i").MemberEpoch = 2 }, "UNKNOWN_MEMBER_ID"},
		"unknown leaver":           {func(q *request) { q.MemberEpoch = leaveEpoch }, "UNKNOWN_MEMBER_ID"},
	} {
		t.Run(name, func(t *testing.T) {
			r, req := newRig(t), join("x", "a")
			tc.spoil(req)
			if r.expect(req, tc.want); len(r.log) > 0 || !r.Gone() {
				t.Errorf("it wrote %d records", len(r.log))
			}
		})
	}
}

func TestVersion0GetsAMemberID(t *testing.T) {
	r, req := newRig(t), join("", "a")
	req.Version = 0
	first, _ := r.send(req)
	if resp, err := r.send(req); err != nil || *resp.MemberID == *first.MemberID || resp.HeartbeatIntervalMillis != 5000 {
		t.Fatalf("got %+v, %v", resp, err)
	}
	r.expect(beat(*first.MemberID, leaveEpoch), "-1")
	r.expectState("Assigning", 1)
}

func TestAPartitionMovesOnlyOnceItIsGivenUp(t *testing.T) {
	r := newRig(t)
	r.expect(join("x", "a"), "2 [a0 a1 a2 a3]")
	r.expectState("Stable", 1)
	r.expect(join("y", "a"), "3 []")
	r.expect(beat("x", 2), "2 [a0 a1]")
	r.expect(beat("x", 2), "2")
	r.expect(r.owning(beat("x", 2), 0, 1, 2), "2")
	r.expect(beat("y", 3), "3")
	r.expect(r.owning(beat("x", 2), 0, 1), "3")
	r.expectState("Reconciling", 2)
	r.expect(beat("y", 3), "3 [a2 a3]")
	r.expectState("Stable", 2)

	r.expect(beat("x", leaveEpoch), "-1")
	r.expectState("Assigning", 1)
	r.expect(beat("y", 3), "4 [a0 a1 a2 a3]")
	r.expect(beat("y", leaveEpoch), "-1")
	r.expectState("Empty", 0)
}

func TestOnlyTheLastEpochIsForgiven(t *testing.T) {
	const fenced = "FENCED_MEMBER_EPOCH"
	r := newRig(t)
	r.pair(join("x", "a"), join("y", "a"))
	r.expect(beat("x", 4), fenced)
	r.expect(beat("x", 2), fenced)
	r.expect(r.owning(beat("x", 2), 0, 2), fenced)
	r.expect(r.owning(beat("x", 1), 0), fenced)
	r.expect(r.owning(beat("x", 2), 0), "3")

	full := r.owning(join("x", "a"), 0, 1)
	full.MemberEpoch = 2
	r.expect(full, "3 [a0 a1]")
	r.expect(join("x", "a"), "3 [a0 a1]")
}

func TestAFullGroupTakesOnlyItsOwnMembers(t *testing.T) {
	r := newRig(t)
	r.cfg.MaxSize = 2
	r.pair(as(join("x", "a"), "i"), join("y", "a"))
	r.expect(join("z", "a"), "GROUP_MAX_SIZE_REACHED")
	r.expect(join("y", "a"), "3 [a2 a3]")
	r.expect(as(beat("x", awayEpoch), "i"), "-2")
	r.expect(as(join("z", "a"), "i"), "3 [a0 a1]")
}

func TestTheAssignorIsChosenByVote(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		req   *request
		want  string
		epoch int32
	}{
		{join("x", "a"), "uniform", 2},
		{voting(join("y", "a"), "range"), "range", 3},
		{voting(join("x", "a"), "uniform"), "uniform", 4},
		{voting(join("z", "a"), "range"), "range", 5},
		{voting(join("x", "a"), "range"), "range", 5},
	} {
		_, err := r.send(step.req)
		if d := r.Describe(); err != nil || d.AssignorName != step.want || d.Epoch != step.epoch {
			t.Fatalf("got %s at epoch %d (%v), want %s at %d", d.AssignorName, d.Epoch, err, step.want, step.epoch)
		}
	}
	r.expect(join("x", "a"), "5 [a0 a1]")
}

func TestMembersThatStartTogetherShareAnAssignment(t *testing.T) {
	r := newRig(t)
	r.timing.Assignment = time.Second
	r.expect(join("x", "a"), "2 [a0 a1 a2 a3]")
	r.expect(join("y", "a"), "2 []")
	r.expect(join("z", "a"), "2 []")
	r.expectState("Assigning", 3)
	// A member loses a topic that it has dropped without waiting for the assignor.
	r.expect(subscribing(beat("x", 2)), "2 []")
	r.expect(r.owning(beat("x", 2)), "2")
	r.wait(time.Second)
	r.expect(beat("y", 2), "5 [a0 a2]")
	r.expect(beat("z", 2), "5 [a1 a3]")
}

func TestARefusedWriteLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.refusal = kerr.NotCoordinator
	if r.expect(matching(join("x"), "a"), "NOT_COORDINATOR"); !r.Gone() || !r.Deadline().IsZero() {
		t.Fatal("the group is not gone")
	}
	r.refusal = nil
	r.expect(matching(join("x"), "a|b"), "2 [a0 a1 a2 a3]")
	r.expect(beat("x", 2), "2")
	r.cluster.set("b", 1)
	r.refusal = kerr.NotCoordinator
	r.expect(beat("x", 2), "NOT_COORDINATOR")
	r.refusal = nil
	r.expect(beat("x", 2), "3 [a0 a1 a2 a3 b0]")
}

// crowd returns a stable group of members "0", "1" and so on, with ten partitions each.
func crowd(t testingT, members int) *rig {
	r := newRig(t)
	r.cluster.set("b", int32(10*members))
	r.timing.Assignment = time.Second
	for round := 0; r.State() != "Stable"; round++ {
		for i := range members {
			if _, err := r.send(join(fmt.Sprint(i), "b")); err != nil || round > 3 {
				t.Fatalf("round %d: %v", round, err)
			}
		}
		r.wait(time.Second)
	}
	return r
}

func TestASteadyHeartbeatWritesNothingAndCostsTheSameInAnyGroup(t *testing.T) {
	allocations := func(members int) float64 {
		r := crowd(t, members)
		r.cluster.set("unrelated", 1)
		req, written := beat("0", r.current.epoch), len(r.log)
		defer func() {
			if len(r.log) != written {
				t.Errorf("%d records were written", len(r.log)-written)
			}
		}()
		return testing.AllocsPerRun(10, func() {
			if _, err := r.send(req); err != nil {
				t.Fatal(err)
			}
		})
	}
	if small, large := allocations(2), allocations(50); small != large {
		t.Errorf("it allocates %v times among 2 members, and %v among 50", small, large)
	}
}

func BenchmarkSteadyHeartbeat(b *testing.B) {
	for _, members := range []int{10, 1000} {
		b.Run(fmt.Sprint("members=", members), func(b *testing.B) {
			r := crowd(b, members)
			req, s := beat("0", r.current.epoch), &coordinator.Step{Now: r.clock}
			for b.Loop() {
				if _, err := r.Heartbeat(s, r.members["0"].client, r.sightOf("0"), req); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
