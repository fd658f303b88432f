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
	// maxDownloads may run at once, of which maxEarly for read-ahead. One
	// object gets only a part, so that its stalling leaves room for the others.
	maxDownloads = 128
	maxEarly     = 96
	maxPerObject = 24

	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
	// faultMemory is how long a fault is kept for a retry that does not come.
	faultMemory = time.Minute
)

// address names a block by its position in an object, or a whole object.
type address struct {
	key      string
	position int64
}

func wholeObject(key string) address { return address{key, -1} }

// gate decides which GETs may start. It bounds their number, and turns away
// those that have just failed.
type gate struct {
	// A semaphore serves its waiters in order, and TryAcquire fails while there
	// are any. That is what puts demand before read-ahead.
	slots, early *semaphore.Weighted

	mu      sync.Mutex
	objects map[string]*object
	faults  map[address]*fault
	swept   time.Time
}

// object exists while any GET of one key runs or waits.
type object struct {
	slots *semaphore.Weighted
	users int
}

type fault struct {
	err   error
	delay time.Duration
	retry time.Time
}

func (f *fault) postpone(now time.Time) {
	f.retry = now.Add(f.delay + rand.N(f.delay/4))
}

// permit is the right to make one GET. It must be released.
type permit struct {
	gate   *gate
	key    string
	object *object
	held   []*semaphore.Weighted
}

func newGate() *gate {
	return &gate{
		slots:   semaphore.NewWeighted(maxDownloads),
		early:   semaphore.NewWeighted(maxEarly),
		objects: make(map[string]*object),
		faults:  make(map[address]*fault),
	}
}

// enter waits for its turn to GET what begins at a. While that is backing off,
// the error is its latest fault.
func (g *gate) enter(ctx context.Context, a address) (*permit, error) {
	p := g.approach(a.key)
	for _, s := range []*semaphore.Weighted{p.object.slots, g.slots} {
		if s.Acquire(ctx, 1) != nil {
			p.release()
			return nil, context.Cause(ctx)
		}
		p.held = append(p.held, s)
	}
	if err := g.admit(a); err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

// enterEarly is enter for read-ahead. It returns nil rather than wait.
func (g *gate) enterEarly(a address) *permit {
	p := g.approach(a.key)
	for _, s := range []*semaphore.Weighted{g.early, p.object.slots, g.slots} {
		if !s.TryAcquire(1) {
			p.release()
			return nil
		}
		p.held = append(p.held, s)
	}
	if g.admit(a) != nil {
		p.release()
		return nil
	}
	return p
}

func (g *gate) approach(key string) *permit {
	g.mu.Lock()
	defer g.mu.Unlock()
	o := g.objects[key]
	if o == nil {
		o = &object{slots: semaphore.NewWeighted(maxPerObject)}
		g.objects[key] = o
	}
	o.users++
	return &permit{gate: g, key: key, object: o}
}

func (p *permit) release() {
	for _, s := range p.held {
		s.Release(1)
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	if p.object.users--; p.object.users == 0 {
		delete(p.gate.objects, p.key)
	}
}

// admit lets one retry through for each delay, however many readers poll.
func (g *gate) admit(a address) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	faults := []*fault{g.faults[wholeObject(a.key)]}
	if a != wholeObject(a.key) {
		faults = append(faults, g.faults[a])
	}
	for _, f := range faults {
		if f != nil && now.Before(f.retry) {
			return f.err
		}
	}
	for _, f := range faults {
		if f != nil {
			f.delay = min(2*f.delay, maxBackoff)
			f.postpone(now)
		}
	}
	return nil
}

// report records how a download ended. Damage is reported for its block alone,
// so that the rest of the object stays readable.
func (g *gate) report(a address, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		delete(g.faults, a)
		return
	}
	now := time.Now()
	if now.Sub(g.swept) > faultMemory {
		maps.DeleteFunc(g.faults, func(_ address, f *fault) bool { return now.Sub(f.retry) > faultMemory })
		g.swept = now
	}
	f := g.faults[a]
	if f == nil {
		f = &fault{delay: minBackoff}
		g.faults[a] = f
	}
	f.err = err
	f.postpone(now)
}
