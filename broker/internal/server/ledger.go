package server

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/limit"
)

const (
	// allowance is what a connection holds for free. Most never go beyond it, and so
	// take no lock and are never evicted.
	allowance = 32 << 10
	// plenty is as much as a connection's unsent answers hold before it stops reading.
	plenty = 16 << 20
)

var errHoarding = limit.ResponseMemory.Exceeded(errors.New("queued.max.response.bytes ran out, and this connection had held the most of it for the longest"))

// A ledger bounds the memory that connections hold for as long as their clients
// please: parked requests, unread answers, the start of a small frame.
//
// Unlike a budget it makes room by eviction. Those who hold this memory need never
// give it back, so to wait for them would let them stop everyone.
type ledger struct {
	limit int64
	// used changes only under mu. It exceeds limit while the evicted are leaving, or if
	// a single holder does.
	used atomic.Int64

	mu      sync.Mutex
	holders map[*holder]struct{} // those that are counted and not evicted
	leaving int64                // the part of used that the evicted have yet to give back
	changed sync.Cond
}

func newLedger(limit int64) *ledger {
	l := &ledger{limit: limit, holders: map[*holder]struct{}{}}
	l.changed.L = &l.mu
	return l
}

// A holder is one connection's account. Any goroutine may take and give.
type holder struct {
	ledger *ledger
	// evict makes the connection give everything back soon. It must not block.
	evict func(error)
	bytes atomic.Int64

	// The ledger's lock guards these.
	counted int64     // bytes beyond the allowance
	since   time.Time // when it began to be counted, or last gave some back
	evicted bool
}

// take adds n bytes, to be given back whatever it returns. It waits for those that
// it evicts, and fails if h is among them.
func (h *holder) take(n int) error {
	if h.bytes.Add(int64(n)) <= allowance {
		return nil
	}
	l := h.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recount(h)
	for l.used.Load() > l.limit && !h.evicted {
		switch {
		case l.used.Load()-l.leaving > l.limit && len(l.holders) > 1:
			l.evictWorst()
		case l.leaving > 0:
			l.changed.Wait()
		default:
			return nil
		}
	}
	if h.evicted {
		return errHoarding
	}
	return nil
}

func (h *holder) give(n int) {
	if n == 0 || h.bytes.Add(-int64(n))+int64(n) <= allowance {
		return
	}
	l := h.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recount(h)
	h.since = time.Now()
	l.changed.Broadcast()
}

// sated reports that h should finish what it has before it takes on more.
func (h *holder) sated() bool {
	bytes := h.bytes.Load()
	return bytes > plenty || bytes > allowance && h.ledger.used.Load() > h.ledger.limit/2
}

func (l *ledger) recount(h *holder) {
	was := h.counted
	h.counted = max(h.bytes.Load()-allowance, 0)
	l.used.Add(h.counted - was)
	switch {
	case h.evicted:
		l.leaving += h.counted - was
	case h.counted == 0:
		delete(l.holders, h)
	case was == 0:
		l.holders[h], h.since = struct{}{}, time.Now()
	}
}

// evictWorst goes by bytes times seconds. By size alone, many small hoards would
// outlast one large answer on its way out; by age alone, a few large ones would
// displace every ordinary long poll.
func (l *ledger) evictWorst() {
	var worst *holder
	now, most := time.Now(), -1.0
	for h := range l.holders {
		if cost := float64(h.counted) * float64(now.Sub(h.since)+1); cost > most {
			worst, most = h, cost
		}
	}
	delete(l.holders, worst)
	worst.evicted = true
	l.leaving += worst.counted
	worst.evict(errHoarding)
	l.changed.Broadcast()
}
