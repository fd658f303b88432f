package local

import (
	"slices"
	"time"

	"github.com/firn/firn/tier/internal/segment"
)

// pin is an offset whose position in the segment at base is known.
type pin struct{ base, offset, position int64 }

// Pin makes Weigh and Arrival exact for offset, and gives up dating the records
// before it. It reads the disk once for an offset that lies inside a segment.
func (l *Log) Pin(offset int64, now time.Time) error {
	l.mu.Lock()
	s, last := *l.segments[l.find(offset)], l.pin
	l.arrivals = slices.Delete(l.arrivals, 0, max(0, l.arrivals.find(offset)))
	l.mu.Unlock()
	if offset <= s.Base || offset > s.End || last.base == s.Base && last.offset == offset {
		return nil
	}
	b, err := s.Boundary(offset)
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.pin = pin{s.Base, offset, b.Position}
	if b.Timestamp >= 0 && l.arrivals.find(offset) < 0 {
		// It came before the log was opened, and its timestamp is the best that is known.
		latest := []time.Time{time.UnixMilli(b.Timestamp), s.Written, now}
		if len(l.arrivals) > 0 {
			latest = append(latest, l.arrivals[0].at)
		}
		l.arrivals = slices.Insert(l.arrivals, 0, arrival{offset, slices.MinFunc(latest, time.Time.Compare)})
	}
	return nil
}

// Arrival returns when the record at offset, which the log must hold, was appended,
// or an earlier time. For one from before the log was opened, that is an estimate.
func (l *Log) Arrival(offset int64) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	begun := l.segments[l.find(offset)].Begun
	if i := l.arrivals.find(offset); i >= 0 && l.arrivals[i].at.After(begun) {
		return l.arrivals[i].at
	}
	return begun
}

// Weigh returns the bytes on disk between two offsets, without reading it. An offset
// that is neither pinned nor at either end of a segment is placed in proportion.
func (l *Log) Weigh(from, to int64) (bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[l.find(from):] {
		if s.Base >= to {
			break
		}
		bytes += max(0, l.position(s, to)-l.position(s, from))
	}
	return bytes
}

func (l *Log) position(s *segment.Segment, offset int64) int64 {
	switch {
	case offset <= s.Base:
		return 0
	case offset >= s.End:
		return s.Bytes
	}
	known := l.pin
	if known.base != s.Base || known.offset > offset || known.position > s.Bytes {
		known = pin{s.Base, s.Base, 0}
	}
	return known.position + int64(float64(s.Bytes-known.position)*float64(offset-known.offset)/float64(s.End-known.offset))
}
