// Package pace holds a broker's requests to the store to a number of bytes a second.
package pace

import (
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// burst is how much unused time can be saved up.
	burst = time.Second
	// longestNap keeps a large debt at a low rate within a Duration.
	longestNap = time.Hour
)

// Limiter lends a request its bytes, however many, once there is no debt, and has the
// next wait until they are earned. The zero value sets no limit, and then takes no lock.
type Limiter struct {
	rate atomic.Int64 // bytes a second, or 0 for no limit; changes under mu

	mu      sync.Mutex
	debt    float64 // bytes, as of settled; negative if some are saved up
	settled time.Time
	queue   []*waiter // by since, then by arrival; empty unless there is debt
	timer   *time.Timer
	waited  time.Duration
}

type waiter struct {
	since   time.Time
	bytes   int64
	granted chan struct{}
}

// SetRate takes effect at once, for those who wait too. Zero and the largest int64
// set no limit and forgive the debt, which is otherwise repaid at the new rate.
func (l *Limiter) SetRate(bytesPerSecond int64) {
	l.update(func() {
		if bytesPerSecond <= 0 || bytesPerSecond == math.MaxInt64 {
			bytesPerSecond = 0
		}
		l.rate.Store(bytesPerSecond)
	})
}

// Rate returns the bytes a second, which is the largest int64 if there is no limit.
func (l *Limiter) Rate() int64 {
	if rate := l.rate.Load(); rate > 0 {
		return rate
	}
	return math.MaxInt64
}

// Wait spends bytes once there is no debt, after those whose work has been due since
// earlier. If ctx ends first it spends nothing.
func (l *Limiter) Wait(ctx context.Context, since time.Time, bytes int64) error {
	if l.TrySpend(bytes) {
		return nil
	}
	w := &waiter{since: since, bytes: bytes, granted: make(chan struct{})}
	l.update(func() {
		at := sort.Search(len(l.queue), func(i int) bool { return l.queue[i].since.After(since) })
		l.queue = slices.Insert(l.queue, at, w)
	})
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	l.update(func() {
		if at := slices.Index(l.queue, w); at >= 0 {
			l.queue = slices.Delete(l.queue, at, at+1)
		} else {
			l.debt -= float64(bytes) // It was granted meanwhile.
		}
	})
	return context.Cause(ctx)
}

// TrySpend spends bytes if there is no debt and nobody waits.
func (l *Limiter) TrySpend(bytes int64) (spent bool) {
	if l.rate.Load() == 0 {
		return true
	}
	l.update(func() {
		if spent = l.debt <= 0 && len(l.queue) == 0; spent {
			l.debt += float64(bytes)
		}
	})
	return spent
}

// Spend counts bytes that cannot wait.
func (l *Limiter) Spend(bytes int64) {
	if l.rate.Load() != 0 {
		l.update(func() { l.debt += float64(bytes) })
	}
}

// Refund gives back bytes that were spent and then not moved.
func (l *Limiter) Refund(bytes int64) { l.Spend(-bytes) }

// Waited returns for how long, in all, at least one caller has been waiting.
func (l *Limiter) Waited() (total time.Duration) {
	l.update(func() { total = l.waited })
	return total
}

// Waiting reports whether the limit holds anyone back right now.
func (l *Limiter) Waiting() (waiting bool) {
	l.update(func() { waiting = len(l.queue) > 0 })
	return waiting
}

// update brings the debt up to the present, makes a change, and lets pass whoever then may.
func (l *Limiter) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	elapsed := now.Sub(l.settled)
	l.settled = now
	l.earn(elapsed)
	if len(l.queue) > 0 {
		l.waited += elapsed
	}
	change()
	l.earn(0)
	l.grant()
}

func (l *Limiter) earn(elapsed time.Duration) {
	if rate := float64(l.rate.Load()); rate > 0 {
		l.debt = max(l.debt-rate*elapsed.Seconds(), -rate*burst.Seconds())
	} else {
		l.debt = 0
	}
}

// grant serves the queue as far as it can, and sets the timer for the rest.
func (l *Limiter) grant() {
	rate, served := l.rate.Load(), 0
	for ; served < len(l.queue) && (l.debt <= 0 || rate == 0); served++ {
		l.debt += float64(l.queue[served].bytes)
		close(l.queue[served].granted)
	}
	l.queue = slices.Delete(l.queue, 0, served)
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	if len(l.queue) > 0 {
		nap := math.Ceil(min(l.debt/float64(rate), longestNap.Seconds()) * float64(time.Second))
		l.timer = time.AfterFunc(time.Duration(nap), func() { l.update(func() {}) })
	}
}
