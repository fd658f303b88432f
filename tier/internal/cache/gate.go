package cache

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxDownloads may run at once, of which maxEarly for read-ahead.
	maxDownloads = 128
	maxEarly     = 96

	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
	// faultMemory is how long a fault is kept for a retry that does not come.
	faultMemory = time.Minute
)

// address names a block by its position in an object. A page or a .meta object
// is at position 0 of its own.
type address struct {
	key      string
	position int64
}

// gate decides which GETs may start. It bounds their number, and turns away
// those that have just failed.
type gate struct {
	// A semaphore serves its waiters in order, and TryAcquire fails while there
	// are any. That is what puts demand before read-ahead.
	slots, early *semaphore.Weighted

	mu sync.Mutex
	// faults go by block, so that the rest of a damaged object stays readable.
	faults map[address]fault
	swept  time.Time
}

type fault struct {
	err   error
	delay time.Duration
	retry time.Time
}

func newGate() *gate {
	return &gate{
		slots:  semaphore.NewWeighted(maxDownloads),
		early:  semaphore.NewWeighted(maxEarly),
		faults: make(map[address]fault),
	}
}

// enter waits for its turn to GET what begins at a, after which the caller must
// leave. While a is backing off, the error is its latest fault.
func (g *gate) enter(ctx context.Context, a address) (leave func(), err error) {
	if g.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	if err := g.backingOff(a); err != nil {
		g.slots.Release(1)
		return nil, err
	}
	return func() { g.slots.Release(1) }, nil
}

// enterEarly is enter for read-ahead. It gives up rather than wait.
func (g *gate) enterEarly(a address) (leave func(), ok bool) {
	if g.backingOff(a) != nil || !g.early.TryAcquire(1) {
		return nil, false
	}
	if !g.slots.TryAcquire(1) {
		g.early.Release(1)
		return nil, false
	}
	return func() { g.slots.Release(1); g.early.Release(1) }, true
}

func (g *gate) backingOff(a address) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.faults[a]; time.Now().Before(f.retry) {
		return f.err
	}
	return nil
}

func (g *gate) failing() map[string]error {
	g.mu.Lock()
	defer g.mu.Unlock()
	byKey := map[string]error{}
	for a, f := range g.faults {
		if time.Since(f.retry) <= faultMemory {
			byKey[a.key] = f.err
		}
	}
	return byKey
}

// report records how the download of a ended.
func (g *gate) report(a address, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		delete(g.faults, a)
		return
	}
	now := time.Now()
	if now.Sub(g.swept) > faultMemory {
		maps.DeleteFunc(g.faults, func(_ address, f fault) bool { return now.Sub(f.retry) > faultMemory })
		g.swept = now
	}
	delay := min(max(2*g.faults[a].delay, minBackoff), maxBackoff)
	g.faults[a] = fault{err: err, delay: delay, retry: now.Add(delay + rand.N(delay/4))}
}
