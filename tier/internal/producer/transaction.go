package producer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
)

// Transaction is a producer's transaction in one log.
type Transaction struct {
	ProducerID int64
	First      int64 // the offset of its first record
}

func byFirst(t Transaction, first int64) int { return cmp.Compare(t.First, first) }

// Outcome is how a transaction ended.
type Outcome struct {
	Transaction
	Aborted bool
}

// Oldest returns the open transaction that began first.
func (s *State) Oldest() (Transaction, bool) {
	if len(s.open) == 0 {
		return Transaction{}, false
	}
	return s.open[0], true
}

// Open reports whether a producer has a transaction open in an epoch. It fails if
// that epoch is over.
func (s *State) Open(id int64, epoch int16) (bool, error) {
	p := s.producers[id]
	if p != nil && epoch < p.epoch {
		return false, p.fences(id, epoch)
	}
	return p != nil && epoch == p.epoch && p.first != none, nil
}

// CheckMarker says whether a marker may be appended. One that is sent again may.
func (s *State) CheckMarker(m record.Marker) error {
	switch p := s.producers[m.ProducerID]; {
	case m.ProducerID < 0:
		return fmt.Errorf("a marker needs a producer id: %w", kerr.InvalidProducerIDMapping)
	case p == nil:
	case m.ProducerEpoch < p.epoch:
		return p.fences(m.ProducerID, m.ProducerEpoch)
	case m.Bumped && m.ProducerEpoch == p.epoch && p.first != none && p.epoch != math.MaxInt16:
		return fmt.Errorf("the marker is for a transaction of producer %d before epoch %d: %w", m.ProducerID, p.epoch, kerr.InvalidProducerEpoch)
	case m.CoordinatorEpoch < p.coordinator:
		return fmt.Errorf("the coordinator of producer %d has epoch %d, and %d has replaced it: %w",
			m.ProducerID, m.CoordinatorEpoch, p.coordinator, kerr.TransactionCoordinatorFenced)
	case m.CoordinatorEpoch == p.coordinator && m.Sent.Number > 0 && m.Sent.Number <= p.sending:
		return fmt.Errorf("another copy of the marker of producer %d has overtaken this one: %w", m.ProducerID, kerr.TransactionCoordinatorFenced)
	}
	return nil
}

// end applies a control batch.
func (s *State) end(p *producer, batch record.Batch) (Outcome, bool) {
	m, ok := batch.Marker()
	if !ok {
		return Outcome{}, false
	}
	if p.coordinator, p.sending = m.CoordinatorEpoch, 0; p.first == none {
		return Outcome{}, false
	}
	at, _ := slices.BinarySearchFunc(s.open, p.first, byFirst)
	outcome := Outcome{s.open[at], !m.Commit}
	s.open, p.first = slices.Delete(s.open, at, at+1), none
	return outcome, true
}

// NoteEnd follows the Apply of a marker that leaves its producer free to go on in
// the same epoch. Nothing then tells a late batch of the old transaction from the
// first of a new one, except when it was checked: see EndedSince.
func (s *State) NoteEnd(m record.Marker, end int64) {
	p := s.producers[m.ProducerID]
	p.ended, p.sending = end, m.Sent.Number
}

// EndedSince reports whether NoteEnd may have seen a marker of a producer's at or
// above offset. No snapshot keeps that.
func (s *State) EndedSince(id, offset int64) bool {
	if p := s.producers[id]; p != nil {
		return p.ended > offset
	}
	return s.forgotten > offset
}
