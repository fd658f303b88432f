package compact

import (
	"maps"

	"github.com/firn/firn/protocol/record"
)

// recordOverhead is about what a record takes besides its key and its value.
const recordOverhead = 8

// Appraisal is what a Sieve would drop from one segment.
type Appraisal struct {
	// Waste is the size of the records that may stay without harm.
	Waste int64
	// Urgent is set if there is one that may not: a tombstone deletes it, it is a
	// tombstone whose time has come, or it has no key.
	Urgent bool

	// List is the segment's, with that waste noted, or nil if it would be too long.
	// Amended is set if it says more than the one that was given.
	List    *List
	Amended bool
	// Stale is for the Sieve, should it go on to sift the segment.
	Stale []int64

	sieve  *Sieve
	living Living
	notes  []note // a buffer
}

// Appraise begins an Appraisal to which the segment's batches are then added.
func (s *Sieve) Appraise() *Appraisal {
	return &Appraisal{sieve: s, living: maps.Clone(s.Living), List: new(List), Amended: true}
}

// Review appraises a segment by its List, which it takes over.
func (s *Sieve) Review(l *List) *Appraisal {
	a := &Appraisal{sieve: s, List: l}
	for position, n := range l.all() {
		if n.kind == stale {
			a.Stale = append(a.Stale, n.offset)
		}
		if k := a.judge(n); k != n.kind {
			l.notes[position], a.Amended = byte(k), true
		}
	}
	return a
}

// Add takes in the next batch of a segment that no abort touches.
func (a *Appraisal) Add(batch record.Batch) error {
	notes, err := a.take(batch)
	for _, n := range notes {
		if n.kind = a.judge(n); a.List == nil {
			continue
		}
		if a.List.add(n); a.List.Bytes() > MaxListBytes {
			a.List = nil
		}
	}
	return err
}

// Cut returns the List and begins another, if the segment had better end here: the List is
// nearly full, and no transaction with a record left is open. It otherwise returns nil.
func (a *Appraisal) Cut() (full *List) {
	if a.List != nil && a.List.Bytes() >= cutListBytes && len(a.living) == 0 {
		full, a.List = a.List, new(List)
	}
	return full
}

// take returns the notes of a batch, which share its size between them.
func (a *Appraisal) take(batch record.Batch) ([]note, error) {
	id := batch.ProducerID()
	if batch.Control() {
		living := a.living[id]
		if delete(a.living, id); living {
			return nil, nil
		}
		return []note{{kind: marker, offset: batch.BaseOffset(), bytes: int64(len(batch))}}, nil
	}
	if batch.Transactional() && batch.Count() > 0 {
		a.living[id] = true
	}
	var plain int64
	a.notes = a.notes[:0]
	err := batch.Entries(func(e record.Entry) error {
		n := note{kind: value, key: a.sieve.Keys.digest(e.Key), offset: e.Offset, bytes: int64(len(e.Key) + len(e.Value) + recordOverhead)}
		if e.Key == nil {
			n.kind = keyless
		} else if e.Value == nil {
			n.kind = tombstone
		}
		a.notes, plain = append(a.notes, n), plain+n.bytes
		return nil
	})
	for i := range a.notes {
		a.notes[i].bytes = max(1, a.notes[i].bytes*int64(len(batch))/plain)
	}
	return a.notes, err
}

// judge counts a note, and returns what kind it is from now on. A tombstone that is
// replaced stays one, so that it goes in its time like any other.
func (a *Appraisal) judge(n note) kind {
	s := a.sieve
	expired := n.offset < s.Agreed
	switch {
	case n.offset >= s.Learned:
	case n.kind == keyless, n.kind == tombstone && expired:
		a.Urgent = true
	case n.kind == marker:
		if expired {
			a.Waste += n.bytes
		}
	default:
		replaced, deleted := s.Keys.fate(n.key, n.offset)
		if a.Urgent = a.Urgent || deleted; replaced || n.kind == stale {
			if a.Waste += n.bytes; n.kind == value {
				return stale
			}
		}
	}
	return n.kind
}
