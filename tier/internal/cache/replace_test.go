package cache

import (
	"context"
	"errors"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

// replace gives the log a new manifest, with the same batches under new names, and
// returns a function that deletes the old objects.
func (l *coldLog) replace() (sweep func()) {
	s, last, next := l.rig.store, l.manifest, *l.manifest
	next.Entries = slices.Clone(last.Entries)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, old := range last.Entries {
		next.Entries[i].Name = manifest.SegmentName(old.Base, 1)
		for j, name := range next.Entries[i].Objects() {
			s.objects[path.Join(l.dir, name)] = s.objects[path.Join(l.dir, old.Objects()[j])]
		}
	}
	l.manifest = &next
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, old := range last.Entries {
			for _, name := range old.Objects() {
				delete(s.objects, path.Join(l.dir, name))
			}
		}
	}
}

func TestReadAheadMovesToTheObjectThatHasReplacedItsOwn(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 400, 256*kib)
		l.consume(0, 100, mib)
		time.Sleep(time.Second) // The window fills.
		l.replace()()
		began := time.Now()
		if l.consume(100, 400, mib); time.Since(began) > 15*r.store.latency {
			t.Fatalf("75 blocks take %v, at %v a GET", time.Since(began), r.store.latency)
		}
	})
}

func TestAReadDoesNotWaitForAnObjectThatHasBeenReplaced(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 8, kib)
		old := l.manifest.Entries[0].Log()
		r.store.inject(func(ctx context.Context, g *get) error {
			if path.Base(g.key) == old {
				return stall(ctx, g)
			}
			return nil
		})
		if _, err := l.fetch(3, mib, true); !errors.Is(err, ErrPending) {
			t.Fatalf("got %v", err)
		}
		l.replace()
		if next, err := l.fetch(3, mib, true); next != 8 {
			t.Fatalf("the read ends at %d, with %v", next, err)
		}
	})
}
