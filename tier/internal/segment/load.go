package segment

import (
	"errors"
	"fmt"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/vfs"
)

// Mark is a point in a segment, and how much of each of its files lies before it.
type Mark struct {
	Base           int64 `json:"segment"`
	End            int64 `json:"offset"`
	Bytes          int64 `json:"logBytes"`
	IndexBytes     int64 `json:"indexBytes"`
	TimeIndexBytes int64 `json:"timeIndexBytes"`
}

// Mark returns the point at the segment's end.
func (s *Segment) Mark() Mark {
	return Mark{
		Base: s.Base, End: s.End, Bytes: s.Bytes,
		IndexBytes: int64(s.offsets.len() * offsetWidth), TimeIndexBytes: int64(s.times.len() * timeWidth),
	}
}

// Load makes a new Segment describe its files up to a mark at which they were
// sealed and synced; a negative size stands for a missing index. It reads only
// their ends, unless the indexes have to be rebuilt, which it reports. Damage
// to the batches is a *CorruptError, and no file is changed.
func (s *Segment) Load(mark Mark, indexInterval int64) (rebuilt bool, err error) {
	if s.trustIndexes(mark) == nil {
		return false, nil
	}
	return true, s.rebuildIndexes(mark, indexInterval)
}

func (s *Segment) rebuildIndexes(mark Mark, indexInterval int64) error {
	s.forget()
	s.offsets.held, s.times.held = true, true
	err := s.scan(0, mark.Bytes, s.Base, func(batch record.Batch) error {
		s.observe(batch, indexInterval)
		return nil
	})
	if err != nil {
		return err
	}
	if s.End != mark.End {
		return &CorruptError{Name: s.log.path, Position: s.Bytes, Err: fmt.Errorf("it ends at offset %d, and should at %d", s.End, mark.End)}
	}
	s.Seal()
	// An index that cannot be stored, as on a full disk, serves from memory.
	if err := errors.Join(s.offsets.replace(), s.times.replace()); errors.Is(err, vfs.ErrSync) {
		return err
	}
	return nil
}

func (s *Segment) trustIndexes(mark Mark) error {
	if mark.Bytes == 0 && mark.End == s.Base {
		return nil
	}
	if mark.IndexBytes < 0 || mark.IndexBytes%offsetWidth != 0 || mark.TimeIndexBytes < 0 || mark.TimeIndexBytes%timeWidth != 0 {
		return errBadIndex
	}
	s.End, s.Bytes = mark.End, mark.Bytes
	s.offsets.stored, s.times.stored = int(mark.IndexBytes/offsetWidth), int(mark.TimeIndexBytes/timeWidth)

	always := func(entry) bool { return true }
	newest, err := s.times.last(always)
	if err != nil {
		return err
	}
	if newest != nil {
		s.Newest, s.indexedTime, s.newestAt = newest.timestamp(), newest.timestamp(), s.Base+newest.timeOffset()
	}
	return s.walk(func(c *cursor) error {
		first, err := c.header()
		if err != nil {
			return err
		}
		firstNewest := first.Newest()
		s.First = first.MaxTimestamp()
		if newest != nil {
			if err := s.confirm(c, newest); err != nil {
				return err
			}
		}
		if err := s.follow(c, always); err != nil {
			return err
		}
		s.unindexed = s.Bytes - c.position
		end, latest := s.Base, firstNewest
		_, err = c.skipWhile(func(h record.Batch) bool {
			end, latest = h.NextOffset(), max(latest, h.Newest())
			return true
		})
		if err != nil || end != s.End || latest > s.Newest {
			return errBadIndex
		}
		return nil
	})
}

// Recover takes in the batches between the end of s and the end of its file,
// which has size bytes. They were never synced, so the first bad one is a torn
// write: s ends there, and the damage is returned for the caller to Cut.
func (s *Segment) Recover(size, indexInterval int64, visit func(record.Batch)) (torn *CorruptError, err error) {
	err = s.scan(s.Bytes, size, s.End, func(batch record.Batch) error {
		s.observe(batch, indexInterval)
		visit(batch)
		return nil
	})
	if !errors.As(err, &torn) {
		return nil, err
	}
	return torn, nil
}

// Cut durably removes what the log file holds past the end of s.
func (s *Segment) Cut() error {
	return s.log.use(0, func(f vfs.File) error {
		if err := f.Truncate(s.Bytes); err != nil {
			return err
		}
		return vfs.Sync(f)
	})
}

// Date estimates when a loaded segment was begun and last written.
func (s *Segment) Date(modified time.Time) {
	s.Begun, s.Written = modified, modified
	if first := time.UnixMilli(s.First); s.First >= 0 && first.Before(modified) {
		s.Begun = first
	}
}
