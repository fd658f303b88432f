package tier

import "time"

// Backlog sums the closed segments that leaders have yet to upload, the oldest since then.
func (e *Engine) Backlog() (pending Amount, since time.Time) {
	for _, l := range e.openLogs() {
		if s := l.Status(); s.Leader && s.Pending.Segments > 0 {
			pending = Amount{pending.Segments + s.Pending.Segments, pending.Bytes + s.Pending.Bytes}
			since = earliest(since, s.PendingSince)
		}
	}
	return pending, since
}
