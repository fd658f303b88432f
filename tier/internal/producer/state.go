// Package producer remembers the last batches of each idempotent producer, so
// that a log takes every batch once and in order.
package producer

import (
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
)

// window is the number of requests that a producer may have in flight, and so
// the number of batches that it may send again.
const window = 5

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
	batches []Batch // at most window, oldest first; none while only Refused has seen it
	refused int32   // while there are no batches, the lowest sequence that was refused
	seen    int64   // milliseconds
}

// State is the producers of one log as of some offset. The zero value knows
// none. It does no locking.
type State struct {
	producers map[int64]*producer
}

// Check says whether batch may be appended. If the log holds it already, Check
// returns that first copy.
func (s *State) Check(batch record.Batch) (first *Batch, err error) {
	id, epoch, sequence := batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence()
	if id < 0 {
		return nil, nil
	}
	expected := int32(0)
	switch p := s.producers[id]; {
	case p == nil:
		// Its state may have expired, or gone with a topic of the same name, so
		// any sequence could be the right one.
		return nil, nil
	case epoch > p.epoch:
	case epoch < p.epoch:
		return nil, fmt.Errorf("producer %d has epoch %d, and %d has replaced it: %w", id, epoch, p.epoch, kerr.InvalidProducerEpoch)
	case len(p.batches) == 0:
		expected = min(sequence, p.refused)
	default:
		for _, b := range p.batches {
			if b.LastSequence == batch.LastSequence() && b.End-b.Base == batch.NextOffset()-batch.BaseOffset() {
				return new(b), nil
			}
			expected = (b.LastSequence + 1) & math.MaxInt32
		}
	}
	if sequence != expected {
		return nil, fmt.Errorf("producer %d sent sequence %d, and %d is next: %w", id, sequence, expected, kerr.OutOfOrderSequenceNumber)
	}
	return nil, nil
}

// Refused notes a batch that passed Check but could not be written. If the log
// holds none of its producer's, the one behind it must not be let in as if state
// had expired: the retry of this one would then be out of order for good.
func (s *State) Refused(batch record.Batch, now time.Time) {
	id := batch.ProducerID()
	if p := s.producers[id]; id < 0 || p != nil && len(p.batches) > 0 {
		return
	}
	p := s.producer(id, batch.ProducerEpoch())
	p.refused, p.seen = batch.BaseSequence(), now.UnixMilli()
}

// Apply takes in a batch that the log holds, as it is appended or replayed.
func (s *State) Apply(batch record.Batch, now time.Time) {
	if batch.ProducerID() < 0 {
		return
	}
	b := Batch{Base: batch.BaseOffset(), End: batch.NextOffset(), LastSequence: batch.LastSequence(), Appended: now.UnixMilli()}
	if batch.LogAppendTime() {
		b.Appended = batch.MaxTimestamp() // A retry is answered with it.
	}
	s.producer(batch.ProducerID(), batch.ProducerEpoch()).add(b)
}

// producer returns the entry for id, begun afresh if epoch is new.
func (s *State) producer(id int64, epoch int16) *producer {
	p := s.producers[id]
	if p == nil || p.epoch != epoch {
		if s.producers == nil {
			s.producers = map[int64]*producer{}
		}
		p = &producer{epoch: epoch}
		s.producers[id] = p
	}
	return p
}

func (p *producer) add(b Batch) {
	if len(p.batches) == window {
		p.batches = append(p.batches[:0], p.batches[1:]...)
	}
	p.batches, p.seen = append(p.batches, b), b.Appended
}

// Last reports whether batch is the latest of its producer.
func (s *State) Last(batch record.Batch) bool {
	p := s.producers[batch.ProducerID()]
	return p != nil && len(p.batches) > 0 && p.batches[len(p.batches)-1].Base == batch.BaseOffset()
}

// Expire forgets the producers that have been silent since cutoff.
func (s *State) Expire(cutoff time.Time) {
	maps.DeleteFunc(s.producers, func(_ int64, p *producer) bool { return p.seen < cutoff.UnixMilli() })
}
