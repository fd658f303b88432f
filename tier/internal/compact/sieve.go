package compact

import (
	"errors"
	"time"

	"github.com/firn/firn/protocol/record"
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

	// Purged is one past the last tombstone that was dropped for its age, or zero.
	Purged int64
	// Next is the tombstone that was kept and is the first to expire.
	Next *Tombstone
}

// Tombstone is a record that deletes its key.
type Tombstone struct {
	Offset int64 `json:"offset"`
	// Horizon is when it expires, in milliseconds.
	Horizon int64 `json:"horizon"`
}

// Learn takes in the records from Learned on of the log's next batch.
func (s *Sieve) Learn(batch record.Batch) error {
	if !batch.Control() {
		err := batch.Entries(func(e record.Entry) error {
			if e.Offset >= s.Learned && e.Key != nil && !s.Keys.Put(e.Key, e.Offset) {
				s.Learned = e.Offset
				return ErrFull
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

// Sift returns what is left of a batch, which may be no record, or nil if that is
// the batch as it is. Sifting a batch twice does no harm.
func (s *Sieve) Sift(batch record.Batch, now time.Time) (record.Batch, error) {
	if batch.Control() || batch.BaseOffset() >= s.Learned {
		return nil, nil
	}
	horizon, dated := batch.DeleteHorizon()
	switch {
	case dated:
	case batch.NextOffset() <= s.Learned && !s.Partial:
		horizon = now.Add(s.TombstoneAge).UnixMilli()
	default:
		horizon = record.NoTimestamp // A later pass dates it.
	}
	expired := dated && horizon <= now.UnixMilli()
	return batch.Filter(func(e record.Entry) bool {
		switch {
		case e.Key == nil, s.Keys.Replaced(e.Key, e.Offset):
			return false
		case e.Value != nil:
		case expired && e.Offset < s.Agreed:
			s.Purged = max(s.Purged, e.Offset+1)
			return false
		case batch.NextOffset() <= s.Learned && (s.Next == nil || horizon < s.Next.Horizon):
			s.Next = &Tombstone{e.Offset, horizon}
		}
		return true
	}, horizon)
}
