package tier

import (
	"cmp"
	"errors"

	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// Faults is what stands between an Engine and its bucket right now. A reason is
// one of [store.Reason], damaged or wrong_bucket.
type Faults struct {
	// Upload is the reason of the latest failure that keeps a segment from the
	// bucket, or empty.
	Upload string
	// Limited is set while an upload waits for the rate limit.
	Limited bool
	// Unreadable counts, by reason, the objects that readers have failed to get in
	// the last minute and not got since, and the manifests that are lost.
	Unreadable map[string]int
}

// Faults does no I/O.
func (e *Engine) Faults() Faults {
	f := Faults{Limited: e.uploadLimit.Waiting(), Unreadable: map[string]int{}}
	for _, err := range e.cache.Unreadable() {
		f.Unreadable[reasonOf(err)]++
	}
	var latest trouble
	for _, l := range e.openLogs() {
		l.mu.Lock()
		load, upload := l.troubles[loading], l.troubles[uploading]
		l.mu.Unlock()
		if remote.Lost(load.err) {
			f.Unreadable[reasonOf(load.err)]++
		}
		if load.err != nil { // No upload is tried meanwhile.
			upload = load
		}
		if upload.at.After(latest.at) {
			if s := l.Status(); s.Leader && s.Pending.Segments > 0 {
				latest = upload
			}
		}
	}
	if err := cmp.Or(latest.err, e.bucket.Err()); err != nil {
		f.Upload = reasonOf(err)
	}
	return f
}

func reasonOf(err error) string {
	switch _, corrupt := errors.AsType[*segment.CorruptError](err); {
	case errors.Is(err, remote.ErrWrongBucket), errors.Is(err, remote.ErrSuperseded):
		return "wrong_bucket"
	case corrupt:
		return "damaged"
	default:
		return store.Reason(err)
	}
}
