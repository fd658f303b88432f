package replica

import (
	"context"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// An interrupted puller must name all its partitions again, so it is then left alone
// for this long for each of them. A failover comes as many images, and would
// otherwise cost the square of the partitions that it moves.
const restPerPartition = 25 * time.Microsecond

// pullers is a puller for each broker that leads something here. It belongs to
// the goroutine that applies images.
type pullers struct {
	byLeader map[int32]*puller
	running  sync.WaitGroup
}

// redirect notes that p is to copy from another leader, in another epoch, or from none.
func (m *Manager) redirect(p *Partition, from, to int32, epoch int32) {
	if l := m.pullers.byLeader[from]; l != nil {
		l.draft(p, anyEpoch)
	}
	if to == meta.NoBroker {
		return
	}
	l := m.pullers.byLeader[to]
	if l == nil {
		l = newPuller(m)
		m.pullers.byLeader[to] = l
	}
	l.draft(p, epoch)
}

// dispatch hands the pullers their new orders, all of one image at once.
func (m *Manager) dispatch(c *company) {
	// Nobody waits for a broker that is stopping to copy what it has just handed over.
	self := c.broker(c.self.ID)
	urgent := self == nil || !self.Stopping
	for id, l := range m.pullers.byLeader {
		leader := c.broker(id)
		if l.size == 0 || leader == nil {
			l.stop()
			delete(m.pullers.byLeader, id)
			continue
		}
		if l.order(leader, urgent); !l.started {
			l.started = true
			m.pullers.running.Go(l.run)
		}
	}
}

// orders is the way from the goroutine that applies images to one puller.
type orders struct {
	// These belong to the former.
	drafted map[*Partition]int32 // the epoch to follow in, or anyEpoch for none
	size    int
	started bool

	mu      sync.Mutex
	leader  *meta.Broker
	pending map[*Partition]int32
	// interrupt ends the puller's wait: a new partition must not sit out a long poll.
	interrupt context.CancelFunc
	quiet     context.Context
	// interrupted is when the latest interruption was due. Its timer is deferred until the next take.
	interrupted time.Time
	deferred    *time.Timer
}

func (o *orders) draft(p *Partition, epoch int32) {
	o.drafted[p] = epoch
	if epoch == anyEpoch {
		o.size--
	} else {
		o.size++
	}
}

func (o *orders) order(leader *meta.Broker, urgent bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.leader = leader
	var gains bool
	for p, epoch := range o.drafted {
		o.pending[p], gains = epoch, gains || epoch != anyEpoch
	}
	clear(o.drafted)
	if !gains || !urgent || o.interrupt == nil || o.deferred != nil {
		return
	}
	rest := time.Duration(o.size) * restPerPartition
	rest -= min(max(time.Since(o.interrupted), 0), rest) // One that was called off lies ahead.
	o.interrupted = time.Now().Add(rest)
	o.deferred = time.AfterFunc(rest, o.interrupt)
}

// take returns what has been ordered, and a context that lasts until there is
// something new to fetch.
func (o *orders) take(ctx context.Context) (*meta.Broker, map[*Partition]int32, context.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deferred != nil && !o.deferred.Stop() {
		o.interrupt() // which the timer may not have done yet
	}
	if o.deferred = nil; o.quiet == nil || o.quiet.Err() != nil {
		o.quiet, o.interrupt = context.WithCancel(ctx)
	}
	if len(o.pending) == 0 {
		return o.leader, nil, o.quiet
	}
	taken := o.pending
	o.pending = map[*Partition]int32{}
	return o.leader, taken, o.quiet
}
