package tier

import (
	"time"

	"github.com/firn/firn/tier/internal/remote"
)

// BucketTrouble is what stands between a log and the bucket, and when each was last
// met. A log's Status has only the later of the two.
type BucketTrouble struct {
	// Upload keeps closed segments from the bucket. Read is about an object that
	// could not be had from it, and names the object.
	Upload, Read     error
	UploadAt, ReadAt time.Time
}

// BucketTroubles returns those of the logs that have any. It does no I/O.
func (e *Engine) BucketTroubles() map[ID]BucketTrouble {
	all := map[ID]BucketTrouble{}
	for _, l := range e.openLogs() {
		l.mu.Lock()
		load, upload, read := l.troubles[loading], l.troubles[uploading], l.troubles[reading]
		l.mu.Unlock()
		if time.Since(read.at) >= readFaultAge {
			read = trouble{}
		}
		if load.err != nil { // No upload is tried meanwhile.
			upload = load
		}
		if remote.Lost(load.err) {
			read = load
		}
		if upload.err != nil || read.err != nil {
			all[l.id] = BucketTrouble{Upload: upload.err, UploadAt: upload.at, Read: read.err, ReadAt: read.at}
		}
	}
	return all
}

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
