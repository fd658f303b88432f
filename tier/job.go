package tier

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/firn/firn/tier/internal/remote"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
)

// job is one kind of a log's background work, each of which fails and backs off
// on its own: a store that refuses deletions does not slow uploads.
type job int

const (
	syncing job = iota
	loading
	uploading
	tidying
	reading
	compacting
	checking
	copying
	merging
	jobs
)

var jobNames = [jobs]string{
	syncing:    "write to the disk",
	loading:    "load a partition",
	uploading:  "upload",
	tidying:    "tidy the bucket",
	reading:    "read",
	compacting: "compact",
	checking:   "read a segment",
	copying:    "copy a damaged log again",
	merging:    "merge small objects",
}

// trouble is a job's current run of failures. It is zero while the job works.
type trouble struct {
	err     error
	at      time.Time
	pause   time.Duration
	retryAt time.Time
}

// attempt runs do unless the job is backing off. It reports whether that
// worked, and otherwise when to try again.
func (l *Log) attempt(j job, do func() error) (ok bool, retryAt time.Time) {
	l.mu.Lock()
	retryAt = l.troubles[j].retryAt
	l.mu.Unlock()
	if time.Now().Before(retryAt) {
		return false, retryAt
	}
	err := do()
	if errors.Is(err, remote.ErrUnfinished) {
		return true, time.Time{} // A run of failures neither ends nor grows.
	}
	return err == nil, l.note(j, err)
}

// note records a job's outcome, and returns when to try it again. It logs once
// for a run of failures, and not at all if the whole bucket is known to be out.
func (l *Log) note(j job, err error) (retryAt time.Time) {
	if l.ctx.Err() != nil || l.engine.failOn(err) {
		return time.Time{}
	}
	l.mu.Lock()
	last := l.troubles[j]
	var next trouble
	if err != nil {
		next = trouble{err: err, at: time.Now(), pause: min(max(2*last.pause, firstPause), longestPause)}
		next.retryAt = next.at.Add(next.pause/2 + rand.N(next.pause/2))
	}
	l.troubles[j] = next
	l.mu.Unlock()

	if err != nil && last.err == nil && (j == syncing || j == compacting || j == checking || j == copying || l.engine.bucket.Err() == nil) {
		l.logger.Warn("cannot "+jobNames[j]+"; trying again", "error", err)
	}
	return next.retryAt
}
