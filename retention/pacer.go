package retention

import (
	"context"
	"sync"
	"time"
)

// A pacer looks at the clock once in a stride of bytes, and sleeps for at most
// longestNap, so that a new rate takes effect soon.
const (
	stride     = 64 << 10
	longestNap = time.Second
)

// pacer holds its callers together to a number of bytes a second.
type pacer struct {
	mu    sync.Mutex
	rate  float64
	debt  float64 // bytes that were spent and not yet waited for
	since time.Time
}

func (p *pacer) setRate(bytesPerSecond float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rate = bytesPerSecond
}

func (p *pacer) spend(ctx context.Context, bytes int) error {
	for nap := p.owe(bytes); nap > 0; nap = p.owe(0) {
		select {
		case <-time.After(nap):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// owe adds to the debt, and returns how long to sleep.
func (p *pacer) owe(bytes int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.debt += float64(bytes); p.debt < stride {
		return 0
	}
	// Time spent idle counts for little, or it would pay for a burst of any size.
	now := time.Now()
	p.debt, p.since = max(0, p.debt-p.rate*min(now.Sub(p.since), longestNap).Seconds()), now
	if p.debt < stride {
		return 0
	}
	return time.Duration(min(p.debt/p.rate, longestNap.Seconds()) * float64(time.Second))
}
