package tier

import (
	"context"
	"fmt"
	"time"
)

// Exposure is the committed records of a tiered log that the bucket lacks: what the
// loss of every disk would take. It is zero if there are none.
type Exposure struct {
	Bytes int64
	// Since is when the oldest reached this replica.
	Since time.Time
	// Overdue is set once that is longer ago than the upload interval, if there is one.
	Overdue bool
}

func (l *Log) exposure(v *view) Exposure {
	from := v.untiered()
	if v.hot == nil || v.cfg.Tiering != Upload || v.committed <= from {
		return Exposure{}
	}
	since, interval := v.hot.Arrival(from), l.engine.UploadInterval()
	return Exposure{Bytes: max(1, v.hot.Weigh(from, v.committed)), Since: since, Overdue: interval > 0 && time.Since(since) > interval}
}

// blocker returns the open transaction that keeps the next upload back, if one does.
// Without an interval, that upload is of the closed segment which ends at end.
func (l *Log) blocker(v *view, end int64) *Transaction {
	if l.engine.UploadInterval() > 0 {
		end = v.untiered() + 1
	}
	if oldest, open := v.hot.Oldest(); open && oldest.First < end {
		return new(Transaction(oldest))
	}
	return nil
}

// Drain has the leaders upload their stable records at once, and waits until they have.
// Without an upload interval it does nothing, and with a bucket that is known to be
// failing it does not wait.
func (e *Engine) Drain(ctx context.Context) error {
	ends := map[*Log]int64{}
	for _, l := range e.openLogs() {
		l.mu.Lock()
		if v := l.viewLocked(); l.lacks(v.stable) {
			ends[l], l.draining = v.stable, true
			l.coldTask.kick()
		}
		l.mu.Unlock()
	}
	var behind int
	var failure error
	for l, end := range ends {
		err := l.await(ctx, func() (bool, error) {
			if !l.lacks(end) {
				return true, nil
			}
			return false, e.bucket.Err()
		})
		if err != nil {
			behind, failure = behind+1, err
		}
	}
	if failure != nil {
		return fmt.Errorf("the bucket lacks the latest records of %d of the partitions led here: %w", behind, failure)
	}
	return nil
}

// lacks reports whether an interval binds the log to upload records below end.
func (l *Log) lacks(end int64) bool {
	v := l.viewLocked()
	return l.rangeInterval(&v) > 0 && v.untiered() < end
}
