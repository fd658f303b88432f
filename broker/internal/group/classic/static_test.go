package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	r := newRig(t)
	a, old := r.dynamic("a"), r.static("b")
	r.form(a, old)
	b := r.static("b")
	equal(t, b.join().joined(nil).Generation, 1)
	for range 2 {
		equal(t, b.sync().assigned(nil), "b")
		is(t, a.heartbeat(), nil)
		is(t, old.heartbeat(), kerr.FencedInstanceID)
		is(t, old.leave(), kerr.FencedInstanceID)
		old.sync().assigned(kerr.FencedInstanceID)
		old.join().joined(kerr.FencedInstanceID)
		r.failOver()
	}
}

func TestAStaticLeaderThatRestartsDoesNotAssignAgain(t *testing.T) {
	r := newRig(t)
	r.form(r.static("a"), r.dynamic("b"))
	j := r.static("a").join().joined(nil)
	if !j.SkipAssignment || j.Leader != j.MemberID || len(j.Members) != 2 {
		t.Errorf("version 9 got %+v, want to lead and to skip the assignment", j)
	}
	older := r.static("a")
	older.req.Version = skipAssignmentSince - 1
	if got := older.join().joined(nil); got.SkipAssignment || got.Leader != j.MemberID || len(got.Members) != 0 {
		t.Errorf("version 8 got %+v, want to follow its last id", got)
	}
	older.join() // It does lead.
	r.expect("PreparingRebalance", 1, "a", "b")
}

func TestAStaticMemberThatChangesTheVoteRebalances(t *testing.T) {
	r := newRig(t)
	a := r.dynamic("a", "range", "sticky")
	r.form(a, r.static("b", "range", "sticky"))
	b := r.static("b", "sticky").join()
	a.join()
	equal(t, b.joined(nil).Protocol, "sticky")
}

func TestAStaticMemberThatRestartsInARebalanceFencesWhatWaits(t *testing.T) {
	r, a, first, c := completingGroup(t)
	first.sync()
	second := r.static("b").join()
	first.assigned(kerr.FencedInstanceID)
	r.expect("PreparingRebalance", 1, "a", "b", "c")
	third := r.static("b").join()
	second.joined(kerr.FencedInstanceID)
	a.join()
	c.join()
	equal(t, third.joined(nil).Generation, 2)
}

func TestAStaticMemberLearnsNoIDThatIsNotWritten(t *testing.T) {
	r := newRig(t)
	r.form(r.static("a"))
	r.refusing = true
	a := r.static("a")
	equal(t, a.join().joined(errRefused).MemberID, "")
	r.refusing = false
	a.join().joined(nil)
	r.failOver()
	equal(t, a.sync().assigned(nil), "a")
}

func TestASuccessorDoesNotFenceAnIDGivenOutInARebalance(t *testing.T) {
	for name, interrupt := range map[string]func(old, other *actor){
		"restarted":         func(_, other *actor) { other.req.Protocols[0].Metadata = nil },
		"left and returned": func(old, _ *actor) { is(t, old.leave(), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			old, b := r.static("a"), r.dynamic("b")
			r.form(old, b)
			interrupt(old, b)
			r.reserved("slow")
			b.join()
			a := r.static("a").join()
			r.pass(sessionTimeout)
			equal(t, a.joined(nil).Generation, 2)

			r.failOver()
			a.sync().assigned(kerr.IllegalGeneration)
			is(t, old.heartbeat(), kerr.FencedInstanceID)
			r.form(a, b)
			r.expect("Stable", 2, "a", "b")
		})
	}
}
