// Package producer remembers the last batches of each idempotent producer, so
// that a log takes every batch once and in order, and which transactions are open.
package producer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
)

// window is the number of requests that a producer may have in flight, and so
// the number of batches that it may send again.
const window = 5

// none stands for an offset, a sequence or an epoch that a producer lacks.
const none = -1

// Batch is a batch that the log holds.
type Batch struct {
	Base, End    int64
	LastSequence int32
	// Appended is when the broker took it, in milliseconds. It is the broker's
	// clock, so that a producer of old records does not expire at once.
	Appended int64
}

type producer struct {
	epoch   int16
	batches []Batch // at most window, oldest first; none if a marker began the epoch
	// Both are milliseconds: seen by the broker's clock, and stamp by the last batch's.
	seen, stamp int64

	coordinator int32 // the epoch in its last marker
	first       int64 // where its open transaction begins, or none
	ended       int64 // exclusive; see NoteEnd
	sending     int64 // the Sent.Number of its last marker, if NoteEnd saw that
}

// attempt is the lowest sequence that a producer has tried to append in an epoch.
type attempt struct {
	epoch    int16
	sequence int32
	seen     int64
}

// State is the producers of one log as of some offset. The zero value knows
// none. It does no locking.
type State struct {
	producers map[int64]*producer
	// attempts are of producers that the log has nothing of. Nobody has vouched for
	// their epochs, so they fence no one.
	attempts map[int64]attempt
	open     []Transaction // by First
	// forgotten is the highest ended among the producers that have expired.
	forgotten int64
}

// Check says whether a client's batch, or the broker's own, may be appended. If
// the log holds it already, Check returns that first copy.
func (s *State) Check(batch record.Batch) (first *Batch, err error) {
	id, epoch, sequence := batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence()
	if id < 0 {
		return nil, nil
	}
	p, expected := s.producers[id], int32(0)
	switch {
	case p != nil && epoch < p.epoch:
		return nil, p.fences(id, epoch)
	case sequence < 0:
		return nil, nil // Only the broker's own batches have none.
	case p == nil:
		// Its state may have expired, or gone with a topic of the same name, so
		// any sequence could be the right one.
		expected = s.lowest(id, epoch, sequence)
	case epoch == p.epoch:
		for _, b := range p.batches {
			if b.LastSequence == batch.LastSequence() && b.End-b.Base == batch.NextOffset()-batch.BaseOffset() {
				return new(b), nil
			}
			expected = (b.LastSequence + 1) & math.MaxInt32
		}
	}
	switch {
	case sequence != expected:
		return nil, fmt.Errorf("producer %d sent sequence %d, and %d is next: %w", id, sequence, expected, kerr.OutOfOrderSequenceNumber)
	case p != nil && p.first != none && !batch.Transactional():
		return nil, fmt.Errorf("producer %d wrote outside its open transaction: %w", id, kerr.InvalidTxnState)
	}
	return nil, nil
}

func (p *producer) fences(id int64, epoch int16) error {
	return fmt.Errorf("producer %d has epoch %d, and %d has replaced it: %w", id, epoch, p.epoch, kerr.InvalidProducerEpoch)
}

// Expect notes a sequence that a producer has yet to get into the log. If the log
// holds nothing of that producer's, a later one must not be let in as if state had
// expired: the retry of this one would then be out of order for good.
func (s *State) Expect(id int64, epoch int16, sequence int32, now time.Time) {
	if id < 0 || sequence < 0 || s.producers[id] != nil {
		return
	}
	if s.attempts == nil {
		s.attempts = map[int64]attempt{}
	}
	s.attempts[id] = attempt{epoch, s.lowest(id, epoch, sequence), now.UnixMilli()}
}

func (s *State) lowest(id int64, epoch int16, sequence int32) int32 {
	if tried, ok := s.attempts[id]; ok && tried.epoch == epoch {
		return min(sequence, tried.sequence)
	}
	return sequence
}

// Apply takes in a whole batch that the log holds, as it is appended or replayed.
// If that ends a transaction with records, it says how.
func (s *State) Apply(batch record.Batch, now time.Time) (Outcome, bool) {
	id := batch.ProducerID()
	if id < 0 {
		return Outcome{}, false
	}
	delete(s.attempts, id)
	p := s.producer(id, batch.ProducerEpoch())
	p.seen, p.stamp = now.UnixMilli(), batch.MaxTimestamp()
	if batch.Control() {
		return s.end(p, batch)
	}
	b := Batch{Base: batch.BaseOffset(), End: batch.NextOffset(), LastSequence: batch.LastSequence(), Appended: p.seen}
	if batch.LogAppendTime() {
		b.Appended = p.stamp // A retry is answered with it.
	}
	p.add(b)
	// A batch that compaction has emptied may have outlived its marker.
	if batch.Transactional() && batch.Count() > 0 && p.first == none {
		p.first, s.open = b.Base, append(s.open, Transaction{id, b.Base})
	}
	return Outcome{}, false
}

// producer returns the entry for id, without batches if epoch is new.
func (s *State) producer(id int64, epoch int16) *producer {
	p := s.producers[id]
	if p == nil {
		if s.producers == nil {
			s.producers = map[int64]*producer{}
		}
		p = &producer{coordinator: none, first: none, ended: s.forgotten}
		s.producers[id] = p
	}
	if p.epoch != epoch {
		p.epoch, p.batches = epoch, p.batches[:0]
	}
	return p
}

func (p *producer) add(b Batch) {
	if len(p.batches) == window {
		p.batches = append(p.batches[:0], p.batches[1:]...)
	}
	p.batches, p.seen = append(p.batches, b), b.Appended
}

// Last reports whether batch is what a replica learns its producer's sequence
// from or, if there is none, its epoch.
func (s *State) Last(batch record.Batch) bool {
	switch p := s.producers[batch.ProducerID()]; {
	case p == nil:
		return false
	case len(p.batches) == 0:
		return batch.Control() && batch.ProducerEpoch() == p.epoch
	default:
		return p.batches[len(p.batches)-1].Base == batch.BaseOffset()
	}
}

// Expire forgets the producers that have been silent since cutoff, unless they
// have a transaction open.
func (s *State) Expire(cutoff time.Time) {
	maps.DeleteFunc(s.attempts, func(_ int64, a attempt) bool { return a.seen < cutoff.UnixMilli() })
	for id, p := range s.producers {
		if p.seen < cutoff.UnixMilli() && p.first == none {
			s.forgotten = max(s.forgotten, p.ended)
			delete(s.producers, id)
		}
	}
}

// Description is one producer. What it lacks is -1.
type Description struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// First is where its open transaction begins.
	First int64
}

// Describe returns the producers, by id.
func (s *State) Describe() []Description {
	all := make([]Description, 0, len(s.producers))
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		p := s.producers[id]
		d := Description{ID: id, Epoch: p.epoch, LastSequence: none, LastTimestamp: p.stamp, CoordinatorEpoch: p.coordinator, First: p.first}
		if n := len(p.batches); n > 0 {
			d.LastSequence = p.batches[n-1].LastSequence
		}
		all = append(all, d)
	}
	return all
}
