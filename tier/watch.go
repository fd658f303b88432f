package tier

import "context"

// Watcher is told that a log has changed. Wake is called under the log's lock,
// so it must be quick and may not call the log.
type Watcher interface{ Wake() }

// Watch has w woken whenever a read might give another answer than before.
func (l *Log) Watch(w Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[w] = struct{}{}
}

// WatchEnd is Watch for ReadUncommitted: appends wake w too.
func (l *Log) WatchEnd(w Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[w], l.tailers[w] = struct{}{}, struct{}{}
}

// Unwatch undoes Watch and WatchEnd.
func (l *Log) Unwatch(w Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.watchers, w)
	delete(l.tailers, w)
}

// Observe has w, and no earlier observer, woken when the log's [Layout] has
// changed by more than an append.
func (l *Log) Observe(w Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observer = w
}

// Notify wakes the watchers, for a change that the log does not know of.
func (l *Log) Notify() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wakeWatchers()
}

func (l *Log) wakeWatchers() {
	for w := range l.watchers {
		w.Wake()
	}
}

type signal chan struct{}

func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await returns once done, which runs under the lock, is true or fails.
func (l *Log) await(ctx context.Context, done func() (bool, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var woken signal // made only if there is a wait
	for {
		switch ok, err := done(); {
		case ok || err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case l.ctx.Err() != nil:
			return errLogClosed
		case woken == nil:
			woken = make(signal, 1)
			l.watchers[woken] = struct{}{}
			defer delete(l.watchers, woken)
		}
		l.mu.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		case <-l.ctx.Done():
		}
		l.mu.Lock()
	}
}
