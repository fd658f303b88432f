package segment

import (
	"errors"

	"github.com/firn/firn/protocol/record"
)

// FindTime returns the first record from minOffset on that is no older than
// timestamp.
func (s *Segment) FindTime(timestamp, minOffset int64) (hit Hit, found bool, err error) {
	if s.Newest < timestamp || s.End <= max(minOffset, s.Base) {
		return Hit{}, false, nil
	}
	from, err := s.olderUpTo(timestamp)
	if err != nil {
		return Hit{}, false, err
	}
	err = s.search(max(from, minOffset), func(header record.Batch) bool { return header.MaxTimestamp() >= timestamp },
		func(batch record.Batch) (_ bool, err error) {
			hit.Epoch = batch.LeaderEpoch()
			hit.Offset, hit.Timestamp, found, err = batch.FindTime(timestamp, minOffset)
			return found, err
		})
	return hit, found, err
}

// olderUpTo returns an offset below which every record is older than timestamp.
func (s *Segment) olderUpTo(timestamp int64) (int64, error) {
	older, err := s.times.last(func(e entry) bool { return e.timestamp() < timestamp })
	if err == nil && older != nil {
		if err = s.walk(func(c *cursor) error { return s.confirm(c, older) }); err == nil {
			return s.Base + older.timeOffset(), nil
		}
	}
	if err = blameIndex(err); errors.Is(err, errBadIndex) {
		err = nil
	}
	return s.Base, err
}

// confirm checks an entry of the time index against the batch that it names.
func (s *Segment) confirm(c *cursor, e entry) error {
	last := s.Base + e.timeOffset()
	header, err := s.seek(c, last)
	if err == nil && (header.NextOffset()-1 != last || header.MaxTimestamp() != e.timestamp()) {
		return errBadIndex
	}
	return err
}

// FindNewest returns the first record with the largest timestamp among those
// from minOffset on, in the batches that end at or below limit.
func (s *Segment) FindNewest(minOffset, limit int64) (hit Hit, found bool, err error) {
	if s.Newest < 0 || s.End <= minOffset || s.Base >= limit {
		return Hit{}, false, nil
	}
	from := minOffset
	if minOffset <= s.Base && s.newestAt < limit {
		from = s.newestAt
	}
	hit.Timestamp = -1
	err = s.search(from, func(h record.Batch) bool { return h.MaxTimestamp() > hit.Timestamp && h.NextOffset() <= limit },
		func(batch record.Batch) (bool, error) {
			offset, timestamp, err := batch.FindNewest(minOffset)
			if err == nil && timestamp > hit.Timestamp {
				hit = Hit{Offset: offset, Timestamp: timestamp, Epoch: batch.LeaderEpoch()}
			}
			return hit.Timestamp == s.Newest, err
		})
	return hit, hit.Timestamp >= 0, err
}

// search opens each batch from offset on whose header is promising, until open
// reports that it is done.
func (s *Segment) search(offset int64, promising func(record.Batch) bool, open func(record.Batch) (done bool, err error)) error {
	return s.walk(func(c *cursor) error {
		if _, err := s.seek(c, offset); err != nil {
			return err
		}
		for {
			header, err := c.skipWhile(func(h record.Batch) bool { return !promising(h) })
			if header == nil {
				return err
			}
			batch, err := c.batch()
			if err != nil {
				return err
			}
			done, err := open(batch)
			if err != nil {
				return c.damaged(err)
			}
			if done {
				return nil
			}
			c.position += int64(len(batch))
		}
	})
}
