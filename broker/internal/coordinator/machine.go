// Package coordinator runs state machines over the partitions of an internal
// topic. It loads one for each partition that this broker leads, and drops it
// when that ends.
//
// A handler turns a request into records and answers. The records are appended
// and then applied, so a machine's state is always that of its log's end. The
// answers wait until the log is committed that far, so no client learns of
// anything that a failover could take back.
package coordinator

import "time"

// Machine is the state of one partition. It does no I/O and reads no clock, and
// the runtime calls it from one goroutine at a time.
type Machine interface {
	// Apply changes the state by a record that the log holds, at load and live.
	// Nothing else may change what a successor would have to know. The record's
	// bytes are valid only during the call. An error means that they make no sense.
	Apply(Record) error
	// Resume is called once, after the load, to begin the timers.
	Resume(now time.Time)
	// Deadline returns a time no later than Expire's next work, or zero if it has none.
	Deadline() time.Time
	// Expire does some of what is due, and is called again while Deadline has
	// passed. If its records cannot be written, it must find that work still due.
	Expire(*Step)
}

// Record is one change to a machine. A nil Value deletes its key.
type Record struct{ Key, Value []byte }

// Step is what one request or timer does to a machine. Its records are written
// whole or not at all; if not, every reply that it has sent fails instead.
type Step struct {
	Now time.Time

	records []Record
	replies []func(verdict)
}

// verdict is how a step's write went.
type verdict struct {
	end int64 // exclusive; the log must be committed to here
	err error
}

// Write adds records to the step. They are applied after the handler has returned.
func (s *Step) Write(records ...Record) { s.records = append(s.records, records...) }

// Records returns what the step has written so far.
func (s *Step) Records() []Record { return s.records }

// Finish applies the step's records to m and releases its replies, with no log in
// between. It lets a machine be simulated. A failure stands for a refused write.
func (s *Step) Finish(m interface{ Apply(Record) error }, failure error) error {
	defer s.release(verdict{err: failure})
	if failure != nil {
		return nil
	}
	for _, r := range s.records {
		if err := m.Apply(r); err != nil {
			return err
		}
	}
	return nil
}

// reset empties the step, and keeps its room for the next.
func (s *Step) reset() {
	clear(s.records)
	clear(s.replies)
	s.records, s.replies = s.records[:0], s.replies[:0]
}

func (s *Step) release(v verdict) {
	for _, reply := range s.replies {
		reply(v)
	}
}

// Reply is the way back to one waiting request. A handler answers in its own step,
// or keeps the Reply for a later one. Only the first answer counts, and a client
// that has gone away is no error.
type Reply[T any] struct{ arrived chan answer[T] }

type answer[T any] struct {
	value T
	verdict
}

// NewReply returns a Reply that has no answer yet.
func NewReply[T any]() *Reply[T] { return &Reply[T]{arrived: make(chan answer[T], 1)} }

// Send answers once the step is committed. Another goroutine reads value, so it
// must share nothing that the machine will change.
func (r *Reply[T]) Send(s *Step, value T, err error) {
	s.replies = append(s.replies, func(v verdict) {
		a := answer[T]{verdict: v}
		if v.err == nil {
			a.value, a.err = value, err
		}
		select {
		case r.arrived <- a:
		default:
		}
	})
}

// Take returns the answer of a finished step, if there is one, without waiting.
func (r *Reply[T]) Take() (value T, answered bool, err error) {
	select {
	case a := <-r.arrived:
		return a.value, true, a.err
	default:
		return value, false, nil
	}
}
