package tier

import "time"

const (
	// A file is closed between one and two idleFileAges after its last use.
	idleFileAge = 2 * time.Second
	// bucketRetry spaces the checks of a bucket that cannot be used.
	bucketRetry = 2 * time.Second
	// roundInterval spaces the visits to logs that have no timer of their own.
	roundInterval = 10 * time.Minute
)

// every calls do at an interval, until the Engine stops.
func (e *Engine) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-e.ctx.Done():
			return
		}
	}
}

// watchBucket checks the bucket at the start, and then for as long as it fails,
// whether or not any log needs it. The checks log their own verdicts.
func (e *Engine) watchBucket() {
	e.failOn(e.bucket.Check(e.ctx))
	e.every(bucketRetry, func() {
		if e.bucket.Err() != nil {
			e.failOn(e.bucket.Check(e.ctx))
		}
	})
}

// makeRound expires producers, and lets each log see whether a survey is due.
func (e *Engine) makeRound() {
	cutoff := time.Now().Add(-e.cfg.ProducerExpiry)
	for _, l := range e.openLogs() {
		if hot := l.view().hot; hot != nil {
			hot.ExpireProducers(cutoff)
		}
		l.coldTask.kick()
	}
}
