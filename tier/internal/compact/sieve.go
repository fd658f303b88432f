package compact

import (
	"errors"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// ErrFull means that a Sieve has learned as many keys as it has room for.
var ErrFull = errors.New("the key map is full")

// Sieve is one pass over a log. It first learns the keys of the records that no
// earlier pass has seen, and then sifts every batch up to the last of them.
type Sieve struct {
	Keys *Keys
	// Learned is exclusive. Sifting leaves only the latest record of each key below it.
	Learned int64
	// Agreed is the offset below which no replica has a record that a tombstone deletes.
	Agreed int64
	// TombstoneAge is how long a tombstone stays after it is first sifted.
	TombstoneAge time.Duration
	// Partial is set once a part of the log has been passed over. What a later
	// tombstone deletes may still be there, so its time does not begin.
	Partial bool
	// Cold is set for a pass in the bucket. Every tombstone and marker below Agreed has
	// then had its time, so no batch is dated and no date counts. Aborted records go even
	// beyond Learned, so that nothing need say any more that they were aborted.
	Cold bool
	// Stale lists, in order, the offsets of records that earlier passes found replaced.
	Stale []int64
	// Aborts are those of the log. Every transaction that the pass meets has ended.
	Aborts segment.Aborts
	// Living is as of the batch that is next to be sifted. It may not be nil.
	Living Living

	// Tombstones is one past the last tombstone or marker that was learned, or zero.
	Tombstones int64
	// Purged is one past the last tombstone or marker that was given up for its age, or zero.
	Purged int64
	// Next is the tombstone or marker that was kept and is the first to expire.
	Next *Tombstone
}

// Living is the producers of whose current transactions a record is left.
type Living map[int64]bool

// Tombstone is a record that deletes its key, or a marker whose records are gone.
type Tombstone struct {
	Offset int64 `json:"offset"`
	// Horizon is when it expires, in milliseconds.
	Horizon int64 `json:"horizon"`
}

// Learn takes in the records from Learned on of the log's next batch.
func (s *Sieve) Learn(batch record.Batch) error {
	switch {
	case batch.NextOffset() <= s.Learned:
		return nil
	case batch.Control():
		s.Tombstones = batch.NextOffset()
	case !s.aborted(batch):
		err := batch.Entries(func(e record.Entry) error {
			switch {
			case e.Offset < s.Learned || e.Key == nil:
			case !s.Keys.Put(e.Key, e.Offset, e.Value == nil):
				s.Learned = e.Offset
				return ErrFull
			case e.Value == nil:
				s.Tombstones = e.Offset + 1
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	s.Learned = batch.NextOffset()
	return nil
}

func (s *Sieve) aborted(batch record.Batch) bool {
	return batch.Transactional() && s.Aborts.Has(batch.ProducerID(), batch.BaseOffset())
}

// Sift returns what is left of the log's next batch, which may be no record, or nil
// if that is the batch as it is. It is spent if readers have no more use for it. A
// batch may be sifted again, once Living is as it was.
func (s *Sieve) Sift(batch record.Batch, now time.Time) (rest record.Batch, spent bool, err error) {
	switch aborted := !batch.Control() && s.aborted(batch); {
	case batch.BaseOffset() >= s.Learned && (!aborted || !s.Cold):
		spent = batch.Count() == 0
	case batch.Control():
		rest, spent, err = s.siftMarker(batch, now)
	case aborted:
		rest, err = batch.Filter(func(record.Entry) bool { return false }, record.NoTimestamp)
		spent = true
	default:
		var left bool
		if rest, left, err = s.siftRecords(batch, now); left && batch.Transactional() {
			s.Living[batch.ProducerID()] = true
		}
		spent = !left
	}
	return rest, spent, err
}

func (s *Sieve) stale(offset int64) bool {
	_, found := slices.BinarySearch(s.Stale, offset)
	return found
}

// horizon returns when a batch's tombstones or marker expire, and whether they have.
func (s *Sieve) horizon(batch record.Batch, now time.Time) (horizon int64, expired bool) {
	switch horizon, dated := batch.DeleteHorizon(); {
	case s.Cold:
		return record.NoTimestamp, true
	case dated:
		return horizon, horizon <= now.UnixMilli()
	case batch.NextOffset() <= s.Learned && !s.Partial:
		return now.Add(s.TombstoneAge).UnixMilli(), false
	}
	return record.NoTimestamp, false // A later pass dates it.
}

// purge reports whether a tombstone or marker goes, and notes it either way.
func (s *Sieve) purge(batch record.Batch, t Tombstone, expired bool) bool {
	if expired && t.Offset < s.Agreed {
		s.Purged = max(s.Purged, t.Offset+1)
		return true
	}
	if batch.NextOffset() <= s.Learned && (s.Next == nil || t.Horizon < s.Next.Horizon) {
		s.Next = &t
	}
	return false
}

func (s *Sieve) siftRecords(batch record.Batch, now time.Time) (rest record.Batch, left bool, err error) {
	horizon, expired := s.horizon(batch, now)
	rest, err = batch.Filter(func(e record.Entry) bool {
		keep := e.Key != nil && !s.stale(e.Offset) && !s.Keys.Replaced(e.Key, e.Offset) &&
			(e.Value != nil || !s.purge(batch, Tombstone{e.Offset, horizon}, expired))
		left = left || keep
		return keep
	}, horizon)
	return rest, left, err
}

// siftMarker treats a marker as a tombstone once its transaction has no record left.
// It never empties one: that would leave a replica that copies it none the wiser.
func (s *Sieve) siftMarker(batch record.Batch, now time.Time) (rest record.Batch, spent bool, err error) {
	living := s.Living[batch.ProducerID()]
	if delete(s.Living, batch.ProducerID()); living || s.Partial {
		return nil, false, nil
	}
	horizon, expired := s.horizon(batch, now)
	rest, err = batch.Filter(func(record.Entry) bool { return true }, horizon)
	return rest, s.purge(batch, Tombstone{batch.BaseOffset(), horizon}, expired), err
}
