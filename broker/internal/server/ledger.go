package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// allowance is what a connection holds for free. Most never go beyond it, and so
	// take no lock and never wait.
	allowance = 32 << 10
	// plenty is as much as a connection's unsent answers hold before it stops reading.
	plenty = 16 << 20
)

// A ledger bounds the memory that connections hold for as long as their clients
// please: parked requests, unread answers, the start of a small frame.
//
// A request that finds no room waits, the smallest first. Unlike a budget's, this memory
// is taken in steps and need never be given back. So a ledger lets one holder pass the
// limit, and presses the others to make room.
type ledger struct {
	limit int64
	used  atomic.Int64 // changes only under mu

	mu      sync.Mutex
	waiting []*claim // by arrival
	// guest is the holder that the limit does not bind. Without one, those that wait for
	// their next step could hold everything, and large requests would starve.
	guest *holder
	pressure
}

func newLedger(limit int64) *ledger {
	return &ledger{limit: limit, pressure: newPressure()}
}

// A holder is one connection's account. Any goroutine may use it.
type holder struct {
	ledger *ledger
	// evict makes the connection give everything back soon. It must not block.
	evict func(error)
	// beforeWait, if set, is called by a take that has found no room.
	beforeWait func()
	bytes      atomic.Int64

	// The ledger's lock guards these.
	counted int64 // bytes beyond the allowance
	evicted bool
}

// A claim is a take that waits.
type claim struct {
	holder  *holder
	bytes   int64
	granted chan struct{}
}

// spare is the room that c must leave. Nothing can press an answer that is half built, so
// those that grow stay out of the headroom, where ordinary requests then still fit. A first
// step leaves as much as it takes, so that a large one does not pass a small one's second.
func (c *claim) spare() int64 {
	headroom := c.holder.ledger.headroom()
	if c.holder.counted > 0 {
		return headroom
	}
	return min(c.bytes, headroom)
}

func (c *claim) need() int64 { return c.bytes + c.spare() }

func (l *ledger) headroom() int64 { return l.limit / 4 }

// take adds n bytes that are about to be allocated, and waits for room until ctx ends.
// If it fails it has added nothing.
func (h *holder) take(ctx context.Context, n int) error {
	if had := h.bytes.Load(); n == 0 || had+int64(n) <= allowance && h.bytes.CompareAndSwap(had, had+int64(n)) {
		return nil
	}
	l, c := h.ledger, &claim{holder: h, bytes: int64(n), granted: make(chan struct{})}
	l.change(func() { l.waiting = append(l.waiting, c) })
	select {
	case <-c.granted:
		return nil
	default:
	}
	if h.beforeWait != nil {
		h.beforeWait()
	}
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
	}
	var err error
	l.change(func() {
		if i := slices.Index(l.waiting, c); i >= 0 {
			l.waiting, err = slices.Delete(l.waiting, i, i+1), context.Cause(ctx)
		}
	})
	return err
}

// charge adds n bytes that are in use already, which a wait would only keep for longer.
func (h *holder) charge(n int) {
	if now := h.bytes.Add(int64(n)); n != 0 && max(now, now-int64(n)) > allowance {
		h.ledger.change(func() { h.ledger.recount(h) })
	}
}

func (h *holder) give(n int) { h.charge(-n) }

// built says that h takes no more until its client has read. Within the limit it then
// needs no place as the guest, and would keep those that do from their next step.
func (h *holder) built() {
	if h.bytes.Load() <= allowance {
		return
	}
	l := h.ledger
	l.change(func() {
		if l.guest == h && l.used.Load() <= l.limit {
			l.guest = nil
		}
	})
}

// sated reports that h should finish what it has before it takes on more.
func (h *holder) sated() bool {
	bytes := h.bytes.Load()
	return bytes > plenty || bytes > allowance && h.ledger.used.Load() > h.ledger.limit/2
}

// change runs edit under the lock, and then does all that has become possible or necessary.
func (l *ledger) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	for len(l.waiting) > 0 && l.grantNext() {
	}
	wanted, spare := l.used.Load(), int64(0)
	for _, c := range l.waiting {
		wanted, spare = wanted+c.bytes, max(spare, c.spare())
	}
	l.press(wanted+spare-l.limit, l.limit/2)
}

// grantNext reports whether it found a claim that may go on.
func (l *ledger) grantNext() bool {
	room := l.limit - l.used.Load()
	if room >= l.headroom() {
		l.guest = nil
	}
	if l.guest != nil {
		room += l.guest.counted
	}
	c := slices.MinFunc(l.waiting, func(a, b *claim) int { return cmp.Compare(a.need(), b.need()) })
	if c.need() > room {
		l.guest = cmp.Or(l.guest, l.waiting[0].holder)
		i := slices.IndexFunc(l.waiting, func(c *claim) bool { return c.holder == l.guest })
		if i < 0 {
			return false
		}
		c = l.waiting[i]
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(other *claim) bool { return other == c })
	c.holder.bytes.Add(c.bytes)
	l.recount(c.holder)
	close(c.granted)
	return true
}

func (l *ledger) recount(h *holder) {
	was := h.counted
	h.counted = max(h.bytes.Load()-allowance, 0)
	if l.used.Add(h.counted - was); h.evicted {
		l.leaving += h.counted - was
	}
	if h.counted == 0 && l.guest == h {
		l.guest = nil
	}
}
