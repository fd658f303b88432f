// Package quota limits the bytes that each user and client id may produce, fetch
// and have downloaded from the bucket.
//
// It only does the sums. The server pauses a connection for the throttle time, and
// the tier holds back downloads. A client that has no quota costs no lock and no allocation.
package quota

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// lottery is the most that is added at random to a fetch's throttle time. Consumers that share
// a quota would otherwise all come back at the same moment, and the nearest would always win.
// The quota is saved up meanwhile, so the wait costs no throughput.
const lottery = 250 * time.Millisecond

// Config says how much of a quota an idle client saves up.
type Config struct {
	Windows int           // quota.window.num
	Window  time.Duration // quota.window.size.seconds
}

// burst is the time's worth that Kafka lets a new client use at once.
func (c Config) burst() time.Duration {
	const century = 100 * 365 * 24 * time.Hour // The settings' product can overflow.
	return time.Duration(min(float64(max(c.Windows-1, 1))*float64(c.Window), float64(century)))
}

// Client is the sender of a request.
type Client struct {
	User string // its principal's name
	ID   string
}

// Quotas keeps the accounts of one broker's clients. It is safe for concurrent use, and runs
// no goroutine. A nil Quotas limits nobody.
type Quotas struct {
	cfg   Config
	image func() *meta.Image

	rules   atomic.Pointer[rules]
	loading sync.Mutex // lets the requests that find the rules old share one successor

	produce, fetch accounts[balance]
	cold           accounts[downloads]
	counts         [kinds]counts
}

// New returns Quotas that follow the cluster's state, which image returns without a wait.
func New(cfg Config, image func() *meta.Image) *Quotas {
	q := &Quotas{cfg: cfg, image: image}
	// By then any debt is repaid and the burst saved up, so a new account says the same.
	life := maxDebt + cfg.burst()
	q.produce.life, q.fetch.life, q.cold.life = life, life, life
	return q
}

// Produced charges c for a produce request, and returns how long it must now pause.
func (q *Quotas) Produced(c Client, bytes int) time.Duration {
	limit, ok := q.current().find(Produce, c)
	if !ok {
		return 0
	}
	_, owed := q.charge(&q.produce, limit, bytes)
	return q.throttle(Produce, owed)
}

// Grant is what one fetch may bring. The zero value sets no limit.
type Grant struct {
	// Throttle, if positive, is how long the client must pause. It gets an empty answer.
	Throttle time.Duration
	// MaxBytes, if positive, limits the records, except for a first batch that is larger.
	MaxBytes int
	// Downloads, unless nil, is what its cold reads count against.
	Downloads *tier.Allowance
}

// Admit returns what c may fetch now. If the grant has a MaxBytes, Fetched must follow.
//
// A client that is out of debt gets records, and pays for them afterwards. To refuse an answer
// for being over the quota, as Kafka does, would refuse a large batch for ever.
func (q *Quotas) Admit(c Client) (g Grant) {
	r := q.current()
	if limit, ok := r.find(Fetch, c); ok {
		saved, owed := q.charge(&q.fetch, limit, 0)
		if owed > 0 {
			return Grant{Throttle: q.throttle(Fetch, owed+rand.N(lottery))}
		}
		g.MaxBytes = int(min(max(saved, limit.rate*q.cfg.Window.Seconds(), 1), math.MaxInt32))
	}
	if limit, ok := r.find(ColdRead, c); ok {
		q.cold.use(limit.holder, func(d *downloads, _ time.Time) { g.Downloads = d.renew(limit.rate, &q.counts[ColdRead]) })
	}
	return g
}

// Fetched charges c for the answer to a fetch.
func (q *Quotas) Fetched(c Client, bytes int) {
	if limit, ok := q.current().find(Fetch, c); ok {
		q.charge(&q.fetch, limit, bytes)
	}
}

func (q *Quotas) charge(in *accounts[balance], l limit, bytes int) (saved float64, owed time.Duration) {
	in.use(l.holder, func(b *balance, now time.Time) {
		owed = b.charge(float64(bytes), l.rate, q.cfg.burst(), now)
		saved = b.bytes
	})
	return saved, owed
}

// throttle counts a pause, and returns it as a response can carry it: in whole milliseconds.
func (q *Quotas) throttle(k Kind, d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	d = min(d+time.Millisecond-1, maxThrottle).Truncate(time.Millisecond)
	q.counts[k].add(1, d)
	return d
}

// current returns the rules in force, which for a nil Quotas are nil.
func (q *Quotas) current() *rules {
	if q == nil {
		return nil
	}
	if r := q.rules.Load(); r != nil && r.source == q.image().Quotas() {
		return r
	}
	q.loading.Lock()
	defer q.loading.Unlock()
	r, source := q.rules.Load(), q.image().Quotas()
	if r == nil || r.source != source {
		r = newRules(source)
		q.rules.Store(r)
		for k, in := range q.books() {
			if r.rates[k] == nil {
				in.clear()
			}
		}
	}
	return r
}

// book is what the accounts of every Kind have in common.
type book interface {
	len() int
	clear()
}

func (q *Quotas) books() [kinds]book {
	return [kinds]book{Produce: &q.produce, Fetch: &q.fetch, ColdRead: &q.cold}
}
