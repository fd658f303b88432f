package quota

import (
	"sync/atomic"
	"time"
)

// Stats has an element for each Kind.
type Stats [kinds]KindStats

// KindStats are the counters of one Kind of quota.
type KindStats struct {
	// Key names the kind.
	Key string
	// Accounts is how many users, client ids and pairs of them are remembered now.
	Accounts int64
	// Throttles counts the answers that had a throttle time, or the downloads that waited,
	// and Seconds sums for how long.
	Throttles int64
	Seconds   float64
}

// counts has no Duration, which thousands of paused connections would overflow within days.
type counts struct{ throttles, micros atomic.Int64 }

func (c *counts) add(throttles int64, delay time.Duration) {
	c.throttles.Add(throttles)
	c.micros.Add(delay.Microseconds())
}

// Stats returns the counters as they are now.
func (q *Quotas) Stats() (s Stats) {
	for k := range kinds {
		s[k].Key = k.Key()
		if q != nil {
			c := &q.counts[k]
			s[k].Accounts, s[k].Throttles, s[k].Seconds = int64(q.books()[k].len()), c.throttles.Load(), float64(c.micros.Load())/1e6
		}
	}
	return s
}
