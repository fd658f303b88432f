package consumer

import (
	"slices"
	"testing"
)

// hide changes what a member sees, as a change of ACLs does.
func (r *rig) hide(id, initials string) {
	r.blind[id] = initials
	r.cluster.version++
}

func newSightRig(t *testing.T) *rig {
	r := newRig(t)
	r.cluster.set("b", 1)
	r.cluster.set("c", 1)
	return r
}

func TestAPatternGivesOnlyTheTopicsThatItsMemberSees(t *testing.T) {
	r := newSightRig(t)
	r.hide("x", "cd")
	r.expect(matching(join("x"), "[b-d]"), "2 [b0]")
	r.cluster.set("d", 1)
	r.expect(beat("x", 2), "2")
	if got := r.patterns["[b-d]"].matches; !slices.Equal(got, []string{"b"}) || r.Subscribes("c") {
		t.Errorf("the stored matches are %v", got)
	}
	r.hide("x", "d")
	r.expect(beat("x", 2), "3 [b0 c0]")
	r.hide("x", "bd")
	r.expect(beat("x", 3), "3 [c0]")
}

func TestMembersOfOnePatternGetWhatEachSees(t *testing.T) {
	r := newSightRig(t)
	r.hide("x", "c")
	r.hide("y", "b")
	r.expect(matching(join("x"), "[bc]"), "2 [b0]")
	r.expect(matching(join("y"), "[bc]"), "3 [c0]")
	r.expect(beat("x", 2), "3")

	// Together they see what they did, and must swap all the same.
	r.hide("x", "b")
	r.hide("y", "c")
	r.expect(r.owning(beat("x", 3)), "4 []")
	r.expect(r.owning(beat("y", 3)), "5 [b0]")
	r.expect(beat("x", 4), "5 [c0]")
}

func TestANewCoordinatorKeepsToWhatMembersSaw(t *testing.T) {
	r := newSightRig(t)
	r.hide("x", "c")
	r.hide("y", "c")
	r.expect(matching(join("x"), "[bc]"), "2 [b0]")
	r.expect(matching(join("y"), "[bc]"), "3 []")
	r.expect(beat("x", 2), "3")
	written := len(r.log)
	r.Group = r.load()
	r.expect(beat("y", 3), "3")
	r.expect(beat("x", 3), "3")
	if len(r.log) > written {
		t.Errorf("the change of coordinator wrote %d records", len(r.log)-written)
	}
}

func TestATargetOlderThanTheSightIsNotHandedOut(t *testing.T) {
	r := newRig(t)
	r.expect(matching(join("x"), "a"), "2 [a0 a1 a2 a3]")
	r.expect(matching(join("y"), "a"), "3 []")
	r.expect(beat("x", 2), "2 [a0 a1]")
	r.expect(r.owning(beat("x", 2), 0, 1), "3")
	r.timing.Assignment = session // the assignor does not run again
	r.hide("y", "a")
	r.expect(beat("y", 3), "3")
}
