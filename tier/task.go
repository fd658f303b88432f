package tier

import (
	"sync"
	"time"
)

// task is background work that has a goroutine only while it runs, and a timer
// only while it has asked to run again. No two of its runs overlap.
type task struct {
	// run returns when to run next, or the zero time.
	run func() time.Time

	mu                    sync.Mutex
	kicked, busy, stopped bool
	timer                 *time.Timer
	running               sync.WaitGroup
}

// kick makes a run begin after the call. It may be called under any lock.
func (t *task) kick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kicked = true
	if !t.busy && !t.stopped {
		t.busy = true
		t.running.Go(t.loop)
	}
}

func (t *task) loop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var next time.Time
	for t.kicked && !t.stopped {
		t.kicked = false
		t.disarm()
		t.mu.Unlock()
		next = t.run()
		t.mu.Lock()
	}
	if t.busy = false; !next.IsZero() && !t.stopped {
		t.timer = time.AfterFunc(time.Until(next), t.kick)
	}
}

func (t *task) disarm() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

// stop waits for the run in progress, and allows no other.
func (t *task) stop() {
	t.mu.Lock()
	t.stopped = true
	t.disarm()
	t.mu.Unlock()
	t.running.Wait()
}

// earliest returns the first of two times, where the zero time is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
