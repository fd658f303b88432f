// Package quota limits the bytes that each user and client id may produce, fetch
// and have downloaded from the bucket.
package quota

import (
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// Config says over how long a rate is measured.
type Config struct {
	Windows int           // quota.window.num
	Window  time.Duration // quota.window.size.seconds
}

// Quotas keeps the accounts of one broker's clients. It is safe for concurrent use, and runs
// no goroutine. A nil Quotas limits nobody.
type Quotas struct {
	cfg    Config
	image  func() *meta.Image
	counts [kinds]counts
}

type counts struct{ accounts, throttles, delay atomic.Int64 }

// New returns Quotas that follow the cluster's state, which image returns without a wait.
func New(cfg Config, image func() *meta.Image) *Quotas { return &Quotas{cfg: cfg, image: image} }

// Stats has an element for each Kind.
type Stats [kinds]KindStats

// KindStats are the counters of one Kind of quota.
type KindStats struct {
	// Key names the kind.
	Key string
	// Accounts is how many users, client ids and pairs of them are being measured now.
	Accounts int64
	// Throttles counts the times that a client was held back, and Delay sums for how long.
	Throttles int64
	Delay     time.Duration
}

// Stats returns the counters as they are now.
func (q *Quotas) Stats() (s Stats) {
	for k := range kinds {
		s[k].Key = k.Key()
		if q != nil {
			c := &q.counts[k]
			s[k].Accounts, s[k].Throttles, s[k].Delay = c.accounts.Load(), c.throttles.Load(), time.Duration(c.delay.Load())
		}
	}
	return s
}
