package txn

import (
	"errors"
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
)

// idRetry is how soon a timeout is tried again, if it needs a producer id and none is at hand.
const idRetry = time.Second

// machine is the transactional ids of one partition of Topic.
type machine struct {
	*shared
	entries map[string]*entry
	timers  coordinator.Timers[*entry]
}

type entry struct {
	id string
	State
	// These two are of the decision that State holds, if it holds one.
	delivering bool          // a sequel has taken it on
	done       chan struct{} // closed when it is complete; nil until somebody waits
	coordinator.Timer
}

func newMachine(s *shared) *machine { return &machine{shared: s, entries: map[string]*entry{}} }

// Apply implements coordinator.Machine.
func (m *machine) Apply(r coordinator.Record) error {
	if r.Role != coordinator.Plain {
		return errors.New("a transaction has written to the log of transactions")
	}
	id, err := parseID(r.Key)
	if err != nil {
		return err
	}
	e := m.entries[id]
	if r.Value == nil {
		if delete(m.entries, id); e != nil {
			m.timers.Set(e, time.Time{})
		}
		return nil
	}
	if e == nil {
		e = &entry{id: id}
		m.entries[id] = e
	}
	if e.State, err = parseState(r.Value); !e.decided() {
		if e.done != nil {
			close(e.done)
		}
		e.delivering, e.done = false, nil
	}
	m.timers.Set(e, m.due(e))
	return err
}

func (m *machine) due(e *entry) time.Time {
	switch {
	case e.delivering && e.decided():
		return time.Time{}
	case e.decided(): // by an earlier coordinator
		return coordinator.LongAgo
	case e.Phase == ongoing:
		return time.UnixMilli(e.Started + int64(e.TimeoutMillis))
	}
	return time.UnixMilli(e.updated).Add(m.IDExpiry)
}

// Resume implements coordinator.Machine. Every deadline follows from what is stored.
func (m *machine) Resume(time.Time) {}

// Deadline implements coordinator.Machine.
func (m *machine) Deadline() time.Time {
	_, due := m.timers.First()
	return due
}

// Expire implements coordinator.Machine.
func (m *machine) Expire(s *coordinator.Step) {
	switch e, _ := m.timers.First(); {
	case e.decided():
		m.finish(s, e, e.State, nil)
		m.timers.Set(e, time.Time{})
	case e.Phase != ongoing:
		s.Write(tombstone(e.id))
	default:
		if _, err := m.decide(s, e, prepareAbort, nextEpoch, &m.timedOut); err != nil {
			m.timers.Set(e, s.Now.Add(idRetry))
		}
	}
}

// wait returns the error for a request that has to wait for e's decision to be complete.
func (e *entry) wait() error {
	if e.done == nil {
		e.done = make(chan struct{})
	}
	return busy(e.done)
}

// write makes next the state of an id.
func write(s *coordinator.Step, id string, next State) {
	next.updated = s.Now.UnixMilli()
	s.Write(next.record(id))
}
