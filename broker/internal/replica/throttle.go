package replica

import (
	"sync"
	"time"
)

// throttle holds the copying of replicas that no producer waits for to a rate. A batch
// cannot be split, so it lends the bytes and then has the next ones wait.
type throttle struct {
	mu   sync.Mutex
	rate int64     // bytes a second
	paid time.Time // when all that has been spent will have been earned
}

// throttleBurst is how much unused time can be saved up. It covers a long poll,
// for which a throttled fetch may sleep.
const throttleBurst = time.Second

func (t *throttle) setRate(rate int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rate != t.rate {
		t.rate, t.paid = rate, time.Time{}
	}
}

// wait returns how long it is until more may be copied.
func (t *throttle) wait(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, t.paid.Sub(now))
}

func (t *throttle) spend(bytes int, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if floor := now.Add(-throttleBurst); t.paid.Before(floor) {
		t.paid = floor
	}
	t.paid = t.paid.Add(time.Duration(bytes) * time.Second / time.Duration(max(t.rate, 1)))
}
