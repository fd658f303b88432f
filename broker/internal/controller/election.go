package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// elect gives tr the leader that it can have without a survey. A partition that
// is left with none keeps its ISR, as the record of who has its data.
func (pl *Planner) elect(tr *meta.Transition) {
	leader := tr.Leader
	if !pl.im.Live(leader) || !slices.Contains(tr.ISR, leader) {
		leader = meta.NoLeader
	}
	if !pl.im.Active(leader) {
		// A leader that is stopping stays on if nobody can take over.
		if b := pl.successor(tr); b != nil {
			leader = b.Member()
		}
	}
	if leader == meta.NoLeader {
		tr.Leader = leader
		return
	}
	pl.install(tr, leader)
}

// successor returns the active broker that is known to hold all that was
// committed, or as much of it as anyone does, or nil.
func (pl *Planner) successor(tr *meta.Transition) *meta.Broker {
	for _, members := range [][]meta.Member{tr.ISR, tr.Electable} {
		for _, id := range tr.Replicas {
			if b := pl.im.Broker(id); b.Active() && slices.Contains(members, b.Member()) {
				return b
			}
		}
	}
	// A new incarnation may have lost its tail. If no other broker was in sync,
	// though, there is no better log to wait for.
	if ids := pl.candidates(tr); len(ids) == 1 && pl.im.Broker(ids[0]).Active() {
		return pl.im.Broker(ids[0])
	}
	return nil
}

// holders returns the brokers that have been in the ISR since it last met the
// minimum, in order of preference. Each once held all that is committed.
func holders(tr *meta.Transition) []int32 {
	return slices.DeleteFunc(slices.Clone(tr.Replicas), func(id int32) bool { return !names(tr.ISR, id) && !names(tr.Electable, id) })
}

// candidates returns the holders that can still come back.
func (pl *Planner) candidates(tr *meta.Transition) []int32 {
	return slices.DeleteFunc(holders(tr), func(id int32) bool { return pl.im.Broker(id) == nil })
}

// names reports whether members has any incarnation of broker id.
func names(members []meta.Member, id int32) bool {
	return slices.ContainsFunc(members, func(m meta.Member) bool { return m.ID == id })
}

// install makes leader the leader, in an ISR of the members that are active.
//
// If those are too few, nothing more is committed, and the rest stay on record
// as electable. That goes for incarnations that are over too: should the leader
// crash before others have caught up, theirs may be the only whole logs.
func (pl *Planner) install(tr *meta.Transition, leader meta.Member) {
	isr := slices.DeleteFunc(slices.Clone(tr.ISR), func(m meta.Member) bool { return m != leader && pl.inactive(m) })
	if !slices.Contains(isr, leader) {
		isr = append(isr, leader)
	}
	tr.Leader = leader
	if slices.Equal(isr, tr.ISR) {
		return
	}
	var electable []meta.Member
	if len(isr) < pl.minISR(tr) {
		for _, m := range slices.Concat(tr.ISR, tr.Electable) {
			if !names(isr, m.ID) && !names(electable, m.ID) {
				electable = append(electable, m)
			}
		}
	}
	tr.ISR, tr.Electable = isr, electable
}

// Prefer gives a partition to its first replica, if that is in sync.
func (pl *Planner) Prefer(tr *meta.Transition) error {
	first := tr.Replicas[0]
	if tr.Leader.ID == first {
		return meta.Refuse(kerr.ElectionNotNeeded, "broker %d, the preferred leader, leads already", first)
	}
	pl.elect(tr)
	b := pl.im.Broker(first)
	if !b.Active() || !slices.Contains(tr.ISR, b.Member()) {
		return meta.Refuse(kerr.PreferredLeaderNotAvailable, "broker %d, the preferred leader, is not in sync", first)
	}
	pl.install(tr, b.Member())
	return nil
}

// preferences returns the transitions that restore preferred leaders.
func (pl *Planner) preferences() (transitions []meta.Transition) {
	for _, t := range pl.im.Topics() {
		for i, p := range t.Partitions {
			if p.Leader.ID == p.Replicas[0] || !pl.sound(p) {
				continue
			}
			if tr := t.Transition(int32(i)); pl.Prefer(&tr) == nil {
				transitions = append(transitions, tr)
			}
		}
	}
	return transitions
}
