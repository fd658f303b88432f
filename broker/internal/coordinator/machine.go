// Package coordinator runs state machines over the partitions of an internal
// topic. It loads one for each partition that this broker leads, and drops it
// when that ends.
//
// A handler turns a request into records and answers. The records are appended
// and then applied, so a machine's state is always that of its log's end. The
// answers wait until the log is committed that far, so no client learns of
// anything that a failover could take back.
package coordinator

import (
	"context"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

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
type Record struct {
	Key, Value []byte
	// Role and ProducerID are the runtime's to set.
	Role       Role
	ProducerID int64
}

// Role is a record's part in a producer's transaction.
type Role int8

// The last two are markers, which have neither key nor value.
const (
	Plain   Role = iota // it has none
	Pending             // it counts once the transaction has committed
	Commit
	Abort
)

func markerRecord(m record.Marker) Record {
	if m.Commit {
		return Record{Role: Commit, ProducerID: m.ProducerID}
	}
	return Record{Role: Abort, ProducerID: m.ProducerID}
}

// Transaction is a producer's, as a step joins it.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Guard is from the machine's own partition. It is nil if writes are not checked.
	Guard *tier.Guard
}

// A Sequel is the work outside the log that a step has decided on. It runs once the step
// is committed, is given the term's leader epoch, and must end with ctx. It returns a last
// step or nil, which is repeated until its records are written or the term is over.
type Sequel func(ctx context.Context, epoch int32) (last func(*Step))

// Step is what one request or timer does to a machine. Its records are written
// whole or not at all; if not, every reply that it has sent fails instead.
type Step struct {
	Now time.Time

	records []Record
	replies []func(verdict)
	within  *Transaction
	marker  *record.Marker
	sequel  Sequel
}

// verdict is how a step's write went.
type verdict struct {
	end int64 // exclusive; the log must be committed to here
	err error
}

// Write adds records to the step. They are applied after the handler has returned.
func (s *Step) Write(records ...Record) { s.records = append(s.records, records...) }

// Within makes all of the step's records part of a transaction.
func (s *Step) Within(t Transaction) { s.within = &t }

// Mark has the step end a transaction, and write nothing else.
func (s *Step) Mark(m record.Marker) { s.marker = &m }

// Then gives the step its sequel.
func (s *Step) Then(sequel Sequel) { s.sequel = sequel }

// Sequel returns what Then was given, for a simulation to run.
func (s *Step) Sequel() Sequel { return s.sequel }

// Records returns what the step has written so far.
func (s *Step) Records() []Record { return s.records }

// Finish applies the step's records to m and releases its replies, with no log in
// between. It lets a machine be simulated. A failure stands for a refused write.
func (s *Step) Finish(m interface{ Apply(Record) error }, failure error) error {
	defer s.release(verdict{err: failure})
	if failure != nil {
		return nil
	}
	return s.apply(m)
}

func (s *Step) apply(m interface{ Apply(Record) error }) error {
	if s.marker != nil {
		return m.Apply(markerRecord(*s.marker))
	}
	for _, r := range s.records {
		if s.within != nil {
			r.Role, r.ProducerID = Pending, s.within.ProducerID
		}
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
	*s = Step{records: s.records[:0], replies: s.replies[:0]}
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
