package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// A budget bounds the memory that large frames hold at one time.
//
// The smallest waiter goes first. In order of arrival, a few connections that
// announce huge frames would stand in front of every ordinary producer.
type budget struct {
	limit int64

	mu      sync.Mutex
	used    int64     // at most limit, unless a single frame is larger than that
	waiting []*waiter // by size, then arrival; none of them fits
}

type waiter struct {
	size    int64
	granted chan struct{}
}

// tryAcquire reserves size bytes if that takes no wait.
func (b *budget) tryAcquire(size int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := b.fits(size)
	if fits {
		b.used += size
	}
	return fits
}

// acquire reserves size bytes, waiting for them until ctx ends.
func (b *budget) acquire(ctx context.Context, size int64) error {
	b.mu.Lock()
	if b.fits(size) {
		b.used += size
		b.mu.Unlock()
		return nil
	}
	w := &waiter{size: size, granted: make(chan struct{})}
	behind, _ := slices.BinarySearchFunc(b.waiting, size+1, func(w *waiter, size int64) int {
		return cmp.Compare(w.size, size)
	})
	b.waiting = slices.Insert(b.waiting, behind, w)
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		if !b.withdraw(w) {
			b.release(size)
		}
		return ctx.Err()
	}
}

// withdraw takes w out of the line. It reports false if w was granted first.
func (b *budget) withdraw(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiting, w)
	if i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i >= 0
}

func (b *budget) release(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= size
	for len(b.waiting) > 0 && b.fits(b.waiting[0].size) {
		b.used += b.waiting[0].size
		close(b.waiting[0].granted)
		b.waiting = slices.Delete(b.waiting, 0, 1)
	}
}

// fits lets a frame larger than the whole budget pass alone.
func (b *budget) fits(size int64) bool {
	return b.used == 0 || b.used+size <= b.limit
}

// load returns the bytes reserved and the number of frames that wait.
func (b *budget) load() (used int64, waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, len(b.waiting)
}
