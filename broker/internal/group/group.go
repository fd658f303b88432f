package group

import (
	"github.com/firn/firn/broker/internal/coordinator"
)

// A group is all that is kept under one id.
type group struct {
	id      string
	members membership
	// former is what members has replaced in the current step, whose tombstones are
	// yet to be applied.
	former  membership
	offsets map[Partition]Offset
	// pending holds the offsets of open transactions, in the order of the log. No list is empty.
	pending map[Partition][]pendingOffset
	// listed keeps a group that has lost its offsets until the periodic sweep, as in Kafka.
	listed bool

	touched    bool  // it is in machine.touched
	generation int32 // as of the last step
	coordinator.Timer
}

func (g *group) empty() bool { return g.members.kind == nil || g.members.Empty() }

func (g *group) hasOffsets() bool { return len(g.offsets) > 0 || len(g.pending) > 0 }

func (g *group) subscribes(topic string) bool { return !g.empty() && g.members.Subscribes(topic) }

// dissolve ends an empty group whose offsets are going.
func (g *group) dissolve(s *coordinator.Step) {
	g.listed = false
	if g.members.kind != nil {
		g.members.Delete(s)
	}
}

// applyMembers applies a record that protocol k owns.
func (g *group) applyMembers(m *machine, k *kind, r coordinator.Record) error {
	switch {
	case g.members.kind == k:
	case g.former.kind == k:
		return g.former.Apply(r)
	case r.Value == nil: // compaction has taken what it deletes
		return nil
	default:
		g.members = membership{k.make(m, g.id), k}
	}
	return g.members.Apply(r)
}

// tidy ends a step, and reports whether anything is left of the group.
func (g *group) tidy() (left bool) {
	if g.former.kind != nil && !g.former.Gone() { // its tombstones could not be written
		g.members = g.former
	}
	g.former = membership{}
	if g.members.kind != nil && g.members.Gone() {
		g.members, g.generation = membership{}, 0
	}
	return g.members.kind != nil || g.hasOffsets() || g.listed
}
