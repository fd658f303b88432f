package tier

import (
	"maps"
	"slices"
	"time"
)

const (
	// A file is closed between one and two of these after its last use.
	upkeepInterval = 2 * time.Second
	// bucketRetry spaces the checks of a bucket that cannot be used.
	bucketRetry = 2 * time.Second
	// roundInterval spaces the visits to logs that have no timer of their own.
	roundInterval = 10 * time.Minute
)

// every calls do at an interval, until the Engine stops.
func (e *Engine) every(interval time.Duration, do func()) { e.onTicks(time.NewTicker(interval), do) }

func (e *Engine) onTicks(ticker *time.Ticker, do func()) {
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

// keepUp does the small chores that can wait a moment.
func (e *Engine) keepUp() {
	e.pool.CloseIdle()
	e.restamp()
	e.tendRemnants()
	e.heedReaders()
	e.saveScrubIfDue()
	e.mu.Lock()
	unwanted := slices.Collect(maps.Keys(e.unwanted))
	e.mu.Unlock()
	for _, id := range unwanted {
		e.removeAgain(id)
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

// SetProducerExpiry replaces Config.ProducerExpiry.
func (e *Engine) SetProducerExpiry(expiry time.Duration) {
	if e.producerExpiry.Swap(int64(expiry)) != int64(expiry) {
		e.rounds.Reset(max(time.Second, min(expiry, roundInterval)))
	}
}

// makeRound expires producers, and lets each log see whether a survey is due.
func (e *Engine) makeRound() {
	cutoff := time.Now().Add(-time.Duration(e.producerExpiry.Load()))
	for _, l := range e.openLogs() {
		if hot := l.view().hot; hot != nil {
			hot.ExpireProducers(cutoff)
		}
		l.coldTask.kick()
	}
}
