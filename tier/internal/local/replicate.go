package local

import (
	"time"

	"github.com/firn/firn/tier/internal/segment"
)

// Replicate writes verified batches that continue the log, as they are. After an
// error the log may hold the first of them. It reports whether a segment closed.
func (l *Log) Replicate(batches []byte, now time.Time) (rolled bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false, segment.ErrGone
	}
	for len(batches) > 0 {
		run := batches[:l.room(batches, now)]
		if len(run) == 0 {
			if err := l.roll(); err != nil {
				return rolled, err
			}
			rolled = true
			continue
		}
		from := l.active().End
		if err := l.active().Append(run, l.limits.IndexInterval, now); err != nil {
			return rolled, err
		}
		l.arrivals.note(from, now)
		for batch := range segment.Batches(run) {
			l.apply(batch, now)
		}
		batches = batches[len(run):]
	}
	return rolled, nil
}

// room returns the size of the first batches that the active segment takes. Its
// indexes are judged as they are now, so they may pass their limit by one run.
func (l *Log) room(batches []byte, now time.Time) (size int) {
	grown := *l.active()
	for batch := range segment.Batches(batches) {
		if l.mustRoll(&grown, batch, now) {
			break
		}
		if grown.Bytes == 0 {
			grown.First, grown.Begun = batch.MaxTimestamp(), now
		}
		grown.Bytes += int64(len(batch))
		size += len(batch)
	}
	return size
}
