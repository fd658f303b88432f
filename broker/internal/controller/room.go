package controller

import (
	"cmp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
)

// Growth is the new partitions of a topic, from First on.
type Growth struct {
	Topic    string
	First    int32
	Replicas [][]int32
	// Manual is set if the client chose the replicas.
	Manual bool
}

// Placing holds the partitions that one broker is creating, so that requests which
// overlap do not each take the same room. It is safe for concurrent use.
type Placing struct {
	mu      sync.Mutex
	pending map[*Growth]struct{}
}

// Fit refuses g if it would give a broker more than most replicas. Unless g is
// manual, it first moves replicas, in place, from full brokers to others. The caller
// calls placed once image shows the partitions, or they have been given up.
func (p *Placing) Fit(image func() *meta.Image, g Growth, most int) (placed func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := newRoom(image(), most)
	for other := range p.pending {
		// Of two that are after the same partitions, only one will get them.
		rival := other.Topic == g.Topic && other.First == g.First
		if !rival && r.im.Topic(other.Topic).Partition(other.First) == nil {
			for _, replicas := range other.Replicas {
				r.count(replicas)
			}
		}
	}
	for _, replicas := range g.Replicas {
		if !g.Manual {
			r.divert(replicas)
		}
		if err := r.take(replicas); err != nil {
			return nil, err
		}
	}
	if p.pending == nil {
		p.pending = map[*Growth]struct{}{}
	}
	p.pending[&g] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.pending, &g)
	}, nil
}

// room counts each broker's replicas against max.partitions.per.broker. One that is
// being moved counts at both ends.
type room struct {
	im   *meta.Image
	most int
	held map[int32]int
}

func newRoom(im *meta.Image, most int) *room {
	r := &room{im: im, most: most, held: map[int32]int{}}
	for _, t := range im.Topics() {
		for _, p := range t.Partitions {
			r.count(p.Replicas)
		}
	}
	return r
}

func (r *room) count(brokers []int32) {
	for _, id := range brokers {
		r.held[id]++
	}
}

func (r *room) full(broker int32) bool { return r.held[broker] >= r.most }

// take counts a replica on each of the brokers, or on none.
func (r *room) take(brokers []int32) error {
	if i := slices.IndexFunc(brokers, r.full); i >= 0 {
		return limit.BrokerPartitions.Exceeded(meta.Refuse(kerr.PolicyViolation,
			"broker %d would have more than %d partitions: raise max.partitions.per.broker, delete topics or add brokers", brokers[i], r.most))
	}
	r.count(brokers)
	return nil
}

// move takes room for the replicas that tr adds.
func (r *room) move(tr *meta.Transition) error {
	return r.take(slices.DeleteFunc(slices.Clone(tr.Replicas), func(id int32) bool { return slices.Contains(tr.Base().Replicas, id) }))
}

// divert replaces each full broker of a new partition with an active one that has room,
// if there is one: in a rack of its own if it can, and then the emptiest.
func (r *room) divert(replicas []int32) {
	for i, id := range replicas {
		if !r.full(id) {
			continue
		}
		sharing := func(b *meta.Broker) (n int) {
			for _, other := range replicas {
				if other != id && r.im.Broker(other) != nil && r.im.Broker(other).Rack == b.Rack {
					n++
				}
			}
			return n
		}
		free := slices.DeleteFunc(slices.Clone(r.im.Brokers()), func(b *meta.Broker) bool {
			return !b.Active() || r.full(b.ID) || slices.Contains(replicas, b.ID)
		})
		if len(free) > 0 {
			replicas[i] = slices.MinFunc(free, func(a, b *meta.Broker) int {
				return cmp.Or(sharing(a)-sharing(b), r.held[a.ID]-r.held[b.ID])
			}).ID
		}
	}
}
