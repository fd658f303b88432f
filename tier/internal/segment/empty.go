package segment

import (
	"math"

	"github.com/firn/firn/protocol/record"
)

// Solid returns the offsets between which to read for a consumer at offset: from the
// first batch that has a record for it, to before two empty ones in a row within
// maxBytes. kafka-go gets past neither an answer without a record nor such a pair.
// After a fault it returns what it has found so far, and the read meets the fault again.
func (s *Segment) Solid(offset int64, maxBytes int) (from, to int64) {
	if from, to = offset, math.MaxInt64; offset >= min(s.Gaps, s.End) {
		return from, to
	}
	_ = s.walk(func(c *cursor) (err error) {
		if from, err = s.skipSpent(c, offset); err != nil {
			return err
		}
		start, firstEmpty := c.position, int64(-1)
		_, err = c.skipWhile(func(h record.Batch) bool {
			switch {
			case h.Count() > 0:
				firstEmpty = -1
			case firstEmpty < 0:
				firstEmpty = h.BaseOffset()
			default:
				to = firstEmpty
			}
			return to == math.MaxInt64 && c.position-start < int64(maxBytes)
		})
		return err
	})
	return from, to
}

// skipSpent moves c to the first batch with a record from offset on. It returns the
// end of the last batch that it has passed for having none, or else offset.
func (s *Segment) skipSpent(c *cursor, offset int64) (int64, error) {
	first, err := s.seek(c, offset)
	if err != nil {
		return offset, err
	}
	if base := first.BaseOffset(); base < offset && int64(first.Count()) < first.NextOffset()-base {
		batch, err := c.batch()
		if err != nil {
			return offset, err
		}
		if found, _, err := batch.FindNewest(offset); found >= 0 || err != nil {
			return offset, err
		}
		offset, c.position = batch.NextOffset(), c.position+int64(len(batch))
	}
	_, err = c.skipWhile(func(h record.Batch) bool {
		if h.Count() == 0 {
			offset = h.NextOffset()
		}
		return h.Count() == 0
	})
	return offset, err
}
