package group

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/coordinator"
)

// machine is the groups of one partition of Topic.
type machine struct {
	*shared
	live   bool // the load is over
	groups map[string]*group
	timers coordinator.Timers[*group]
	sweep  sweep
	// touched holds the groups that the current step may have changed.
	touched []*group
	// enlisted holds, by producer, where its open transaction has put offsets.
	enlisted map[int64]map[slot]bool
	// refilling is set while the log holds refillMark.
	refilling bool
	// copied is set from the start of a copy until an offset changes, which calls changed.
	copied  bool
	changed func()
}

func newMachine(s *shared) *machine {
	return &machine{shared: s, groups: map[string]*group{}, enlisted: map[int64]map[slot]bool{}}
}

// find returns a group that the step may change, or nil.
func (m *machine) find(id string) *group {
	g := m.groups[id]
	if g != nil && !g.touched {
		g.touched, m.touched = true, append(m.touched, g)
	}
	return g
}

// open is find that makes a missing group. One that stays blank is forgotten again.
func (m *machine) open(id string) *group {
	if m.groups[id] == nil {
		m.groups[id] = &group{id: id}
	}
	return m.find(id)
}

// Apply implements coordinator.Machine.
func (m *machine) Apply(r coordinator.Record) error {
	if !m.live {
		defer m.settle()
	}
	if r.Role == coordinator.Commit || r.Role == coordinator.Abort {
		m.applyMarker(r.ProducerID, r.Role == coordinator.Commit)
		return nil
	}
	key := kbin.Reader{Src: r.Key}
	recordType, id := key.Int16(), key.String()
	if !key.Ok() {
		return fmt.Errorf("the key %.40q names no group", r.Key)
	}
	if recordType == offsetType {
		return m.applyOffset(m.open(id), key, r)
	}
	if k := kindOf(recordType); k != nil {
		return m.open(id).applyMembers(m, k, r)
	}
	return fmt.Errorf("a record of the unknown type %d; a later version of Firn may have written it", recordType)
}

// settle forgets the touched groups that are gone, and sets the others' timers.
func (m *machine) settle() {
	for _, g := range m.touched {
		g.touched, g.listed = false, g.listed && m.live
		if !g.tidy() {
			delete(m.groups, g.id)
		}
		var due time.Time
		if m.live && g.members.kind != nil {
			if generation := g.members.Generation(); generation != g.generation {
				g.generation = generation
				m.rebalances.Add(1)
			}
			due = g.members.Deadline()
		}
		m.timers.Set(g, due)
	}
	clear(m.touched)
	m.touched = m.touched[:0]
}

// Resume implements coordinator.Machine.
func (m *machine) Resume(now time.Time) {
	m.live = true
	for _, g := range m.groups {
		if g.members.kind != nil {
			g.members.Resume(now)
			g.generation = g.members.Generation()
			m.timers.Set(g, g.members.Deadline())
		}
		g.listed = g.hasOffsets()
	}
	m.beginSweep() // Topics may have been deleted while nobody led.
}

// Deadline implements coordinator.Machine. It follows every step, and so ends it.
func (m *machine) Deadline() time.Time {
	m.settle()
	due := m.sweepDue()
	if g, first := m.timers.First(); g != nil && (due.IsZero() || first.Before(due)) {
		return first
	}
	return due
}

// Expire implements coordinator.Machine. It serves one group, so that each has a
// batch of its own.
func (m *machine) Expire(s *coordinator.Step) {
	if g, due := m.timers.First(); g != nil && !due.After(s.Now) {
		m.find(g.id).members.Expire(s)
	} else {
		m.sweepSome(s)
	}
}
