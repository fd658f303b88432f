package retention

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier"
)

const checkInterval = 10 * time.Second

// fakeLog has closed segments of a hundred bytes, all written at its creation.
type fakeLog struct {
	mu       sync.Mutex
	layout   tier.Layout
	observer tier.Watcher
	etcdDown bool
	compact  func(context.Context, tier.Cleaning) error
}

func newLog(dir string, segments int) *fakeLog {
	layout := logOf(0, make([]int, segments+1)...)
	for i := range layout.Local {
		layout.Local[i].Newest, layout.Local[i].Begun, layout.Local[i].Written = time.Now(), time.Now(), time.Now()
	}
	layout.Dir, layout.Begun = dir, time.Now()
	return &fakeLog{layout: layout}
}

func (l *fakeLog) change(do func(*tier.Layout)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do(&l.layout)
	l.observer.Wake()
}

func (l *fakeLog) Layout() tier.Layout {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.layout
}

func (l *fakeLog) Observe(w tier.Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observer = w
}

func (l *fakeLog) Roll(int64) error { return nil }
func (l *fakeLog) Reclaim() error   { return nil }

func (l *fakeLog) Evict(offset int64) bool {
	l.change(func(layout *tier.Layout) {
		layout.Local = slices.DeleteFunc(slices.Clone(layout.Local), func(e tier.Extent) bool { return e.End <= offset })
	})
	return true
}

func (l *fakeLog) DeleteBefore(ctx context.Context, offset int64) (int64, error) {
	if l.etcdDown {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	l.change(func(layout *tier.Layout) { layout.Start = offset })
	return offset, nil
}

func (l *fakeLog) Compact(ctx context.Context, c tier.Cleaning) error {
	err := l.compact(ctx, c)
	if err == nil {
		l.change(func(layout *tier.Layout) { layout.Compacted = c.End })
	}
	return err
}

func (l *fakeLog) expect(t *testing.T, start, localStart int64) {
	t.Helper()
	synctest.Wait()
	if got := l.Layout(); got.Start != start || got.Local[0].Base != localStart {
		t.Fatalf("the log starts at %d, and on disk at %d; want %d and %d", got.Start, got.Local[0].Base, start, localStart)
	}
}

func schedule(t *testing.T, disks func() []tier.Disk) *Scheduler {
	s := Start(Config{CheckInterval: checkInterval, EvictPercent: 90}, disks, nil)
	t.Cleanup(s.Close)
	return s
}

func noDisks() []tier.Disk { return nil }

func TestEvictionFollowsAnUploadAtOnceEvenWhileEtcdIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, policy := schedule(t, noDisks), forever
		policy.Bytes, policy.LocalBytes = 100, 0
		for range 3 * deleters {
			log := newLog("", 3)
			log.layout.Evictable, log.etcdDown = 0, true
			s.Set(log, policy)
			log.expect(t, 0, 0)
			log.change(func(l *tier.Layout) { l.Evictable = 20 })
			log.expect(t, 0, 20)
		}
	})
}

func TestAgesAreCheckedAtTheIntervalUntilALogIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, policy := schedule(t, noDisks), forever
		policy.Age = checkInterval + time.Second
		kept, forgotten := newLog("", 3), newLog("", 3)
		s.Set(kept, policy)
		s.Set(forgotten, policy)
		s.Forget(forgotten)
		time.Sleep(2*checkInterval - 1)
		kept.expect(t, 0, 0)
		time.Sleep(time.Nanosecond)
		kept.expect(t, 40, 0)
		forgotten.expect(t, 0, 0)
	})
}

func TestDirectoriesOnOneDiskAreRelievedTogetherAndNoFurther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elsewhere, older := newLog("/c", 5), newLog("/a", 2)
		time.Sleep(time.Second)
		newer := newLog("/b", 5)
		s := schedule(t, func() []tier.Disk {
			free := 1600 - 100*int64(len(older.Layout().Local)+len(newer.Layout().Local))
			return []tier.Disk{
				{Path: "/a", Device: 1, Total: 10_000, Free: free},
				{Path: "/c", Device: 2, Total: 10_000, Free: 5000},
				{Path: "/b", Device: 1, Total: 10_000, Free: free},
			}
		})
		for _, log := range []*fakeLog{elsewhere, older, newer} {
			s.Set(log, forever)
		}
		time.Sleep(3 * pressureInterval)
		older.expect(t, 0, 20)
		newer.expect(t, 0, 10)
		elsewhere.expect(t, 0, 0)
	})
}
