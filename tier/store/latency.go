package store

import (
	"slices"
	"sync"
	"time"
)

// latencyBounds are in seconds.
var latencyBounds = [...]float64{0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30}

// Latency is how long the requests of one kind have waited for their answer or
// their failure. That includes the sending of a put, and not the body of a get.
type Latency struct {
	Op    string // as in [RequestCount]
	Count uint64
	Time  time.Duration
	// Within maps a number of seconds to the requests that took no longer.
	Within map[float64]uint64
}

// Latencies has an entry for every operation.
func (b *Bucket) Latencies() (all []Latency) {
	b.latencies.mu.Lock()
	defer b.latencies.mu.Unlock()
	for i, h := range b.latencies.byOp {
		l := Latency{Op: string(timedOps[i]), Count: h.count, Time: h.time, Within: map[float64]uint64{}}
		for j, bound := range latencyBounds {
			l.Within[bound] = h.within[j]
		}
		all = append(all, l)
	}
	return all
}

var timedOps = [...]op{opPut, opGet, opList, opDelete, opAbort, opProbe}

type latencies struct {
	mu   sync.Mutex
	byOp [len(timedOps)]struct {
		count  uint64
		time   time.Duration
		within [len(latencyBounds)]uint64
	}
}

// observe counts a request that began then, and has now been answered.
func (l *latencies) observe(op op, began time.Time) {
	took := time.Since(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &l.byOp[slices.Index(timedOps[:], op)]
	h.count++
	h.time += took
	for i, bound := range latencyBounds {
		if took.Seconds() <= bound {
			h.within[i]++
		}
	}
}
