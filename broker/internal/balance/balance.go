// Package balance plans where replicas should be. It does no I/O.
//
// A plan has three aims, and gives up nothing of one for a later one: each
// partition lies as evenly across the racks as it can, the brokers hold as even
// a number of replicas as they can, and as few replicas as possible are copied.
// Preferred leaders are then evened out in the same way, by order alone.
package balance

import (
	"fmt"
	"slices"
)

// Broker is a registered broker. Those without a rack count as one rack.
type Broker struct {
	ID   int32
	Rack string
	// Down keeps a broker from gaining replicas. It loses none but by a drain or
	// a lower factor, since it may be back soon.
	Down bool
	// Others counts its replicas that the plan is not about. It only breaks ties.
	Others int
}

// Partition is where a partition is, or will be when its present move has ended.
type Partition struct {
	Topic    string
	Replicas []int32 // the preferred leader first; each is one of the brokers
	Factor   int     // how many replicas it should have
	Fixed    bool    // it counts, but stays as it is
}

// TooFewBrokers refuses a plan in which a partition cannot have its factor.
type TooFewBrokers struct {
	Topic          string
	Factor, Usable int
}

func (e *TooFewBrokers) Error() string {
	return fmt.Sprintf("topic %q needs %d brokers for its replicas, and %d can hold one", e.Topic, e.Factor, e.Usable)
}

// Rebalance returns the replicas that each partition should have. It returns a
// balanced cluster as it is.
func Rebalance(brokers []Broker, partitions []Partition) ([][]int32, error) {
	c := newCluster(brokers, nil)
	return c.plan(partitions, func(b int) bool { return !c.usable[b] })
}

// Drain is Rebalance for a plan that takes every replica off the leaving
// brokers, and moves no other.
func Drain(brokers []Broker, partitions []Partition, leaving []int32) ([][]int32, error) {
	c := newCluster(brokers, leaving)
	return c.plan(partitions, func(b int) bool { return !slices.Contains(leaving, brokers[b].ID) })
}

// cluster knows brokers by their place in a list, and racks by a number.
type cluster struct {
	brokers []Broker
	place   map[int32]int
	racks   []int
	usable  []bool // may gain replicas
}

func newCluster(brokers []Broker, leaving []int32) *cluster {
	c := &cluster{brokers: brokers, place: map[int32]int{}}
	for i, b := range brokers {
		c.place[b.ID] = i
		c.racks = append(c.racks, slices.IndexFunc(brokers, func(other Broker) bool { return other.Rack == b.Rack }))
		c.usable = append(c.usable, !b.Down && !slices.Contains(leaving, b.ID))
	}
	return c
}

// plan leaves alone the replicas and preferred leaders on each broker that stays.
func (c *cluster) plan(partitions []Partition, stays func(broker int) bool) ([][]int32, error) {
	everyone := make([]int, len(c.brokers))
	for i := range everyone {
		everyone[i] = i
	}
	usable := c.onlyUsable(everyone)

	replicas := make([]choice, len(partitions))
	for i, p := range partitions {
		r := choice{topic: p.Topic, options: usable}
		for _, id := range p.Replicas {
			r.had = append(r.had, c.place[id])
		}
		r.kept = r.had
		if !p.Fixed {
			r.kept = slices.DeleteFunc(slices.Clone(r.had), func(b int) bool { return !stays(b) })
			// A lower factor costs the brokers that are down their replicas first.
			r.kept = r.kept[:max(0, len(r.kept)-max(0, len(r.had)-p.Factor))]
			r.wanted = p.Factor - len(r.kept)
		}
		if free := len(usable) - len(c.onlyUsable(r.kept)); free < r.wanted {
			return nil, &TooFewBrokers{Topic: p.Topic, Factor: p.Factor, Usable: len(r.kept) + free}
		}
		replicas[i] = r
	}
	solve(c.brokers, c.racks, replicas)

	leaders := make([]choice, len(partitions))
	for i, r := range replicas {
		l := choice{topic: r.topic, had: r.had[:1], options: c.onlyUsable(r.all()), wanted: 1}
		switch {
		case slices.Contains(r.kept, r.had[0]):
			l.kept, l.wanted = l.had, 0
		case len(l.options) == 0:
			l.kept, l.wanted = r.kept[:1], 0
		}
		leaders[i] = l
	}
	solve(c.brokers, make([]int, len(c.brokers)), leaders)
	return c.order(replicas, leaders), nil
}

func (c *cluster) onlyUsable(brokers []int) []int {
	return slices.DeleteFunc(slices.Clone(brokers), func(b int) bool { return !c.usable[b] })
}

// order lists each partition's replicas. Where they change anyway, the second
// place goes to each broker in turn: it takes over when the first fails, and one
// broker should not inherit all of another's work.
func (c *cluster) order(replicas, leaders []choice) [][]int32 {
	inherits := map[[2]int]int{} // by first and second
	plan := make([][]int32, len(replicas))
	for i, r := range replicas {
		list, first := r.had, leaders[i].all()[0]
		if now := r.all(); first != r.had[0] || len(now) != len(r.had) || slices.ContainsFunc(now, r.lacked) {
			rest := slices.DeleteFunc(now, func(b int) bool { return b == first })
			slices.SortStableFunc(rest, func(a, b int) int { return inherits[[2]int{first, a}] - inherits[[2]int{first, b}] })
			list = append([]int{first}, rest...)
		}
		if len(list) > 1 {
			inherits[[2]int(list)]++
		}
		for _, b := range list {
			plan[i] = append(plan[i], c.brokers[b].ID)
		}
	}
	return plan
}
