package record

import "math"

// FindTime returns the first record at or after both minOffset and timestamp, if there is one.
func (b Batch) FindTime(timestamp, minOffset int64) (offset, ts int64, ok bool, err error) {
	if b.MaxTimestamp() < timestamp {
		return -1, NoTimestamp, false, nil
	}
	offset, ts = -1, NoTimestamp
	err = b.walk(minOffset, func(o, t int64) bool {
		if ok = t >= timestamp; ok {
			offset, ts = o, t
		}
		return !ok
	})
	return offset, ts, ok, err
}

// FindNewest returns the first record with the largest timestamp among those at or after minOffset.
// If there are none, offset and timestamp are both -1.
func (b Batch) FindNewest(minOffset int64) (offset, ts int64, err error) {
	offset, ts = -1, NoTimestamp
	err = b.walk(minOffset, func(o, t int64) bool {
		if offset < 0 || t > ts {
			offset, ts = o, t
		}
		return offset < 0 || ts != b.MaxTimestamp()
	})
	return offset, ts, err
}

// walk shows visit the records from minOffset on, as a consumer sees them, until it returns false.
func (b Batch) walk(minOffset int64, visit func(offset, timestamp int64) bool) error {
	if len(b) < HeaderSize || len(b) != b.Size() {
		return corrupt("%d bytes are not one whole batch", len(b))
	}
	// A stored batch met the limit in force when it was produced, whatever that was.
	s, err := openScanner(b, math.MaxInt64)
	if err != nil {
		return err
	}
	defer s.close()
	for range b.Count() {
		offsetDelta, timestampDelta, err := s.next()
		if err != nil {
			return err
		}
		offset, ts := b.BaseOffset()+int64(offsetDelta), b.int64(baseTimestampAt)+timestampDelta
		if b.LogAppendTime() {
			ts = b.MaxTimestamp()
		}
		if offset >= minOffset && !visit(offset, ts) {
			break
		}
	}
	return nil
}
