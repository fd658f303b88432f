package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// spread places count partitions. Their leaders are the active brokers in turn,
// from the one that is first choice for the fewest, so that small topics even
// out too. As in Kafka, a broker that is down still counts and can be a follower.
func spread(im *meta.Image, count, factor int) ([][]int32, error) {
	leaders := slices.DeleteFunc(slices.Clone(im.Brokers()), func(b *meta.Broker) bool { return !b.Active() })
	if len(leaders) == 0 {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor, "every broker is down or stopping")
	}
	if registered := len(im.Brokers()); factor > registered {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor,
			"a replication factor of %d needs as many brokers, and the cluster has %d", factor, registered)
	}
	old, added := newLoad(), newLoad()
	for _, t := range im.Topics() {
		for _, p := range t.Partitions {
			for n := range p.Target() {
				old.count(p.Target()[:n+1])
			}
		}
	}
	slices.SortStableFunc(leaders, func(a, b *meta.Broker) int { return old.leads[a.ID] - old.leads[b.ID] })

	replicas := make([][]int32, count)
	for n := range factor {
		for i := range replicas {
			b := leaders[i%len(leaders)]
			if n > 0 {
				b = follower(im, replicas[i], old, added)
			}
			replicas[i] = append(replicas[i], b.ID)
			added.count(replicas[i])
		}
	}
	return replicas, nil
}

// load counts what partitions put on each broker.
type load struct {
	leads, holds map[int32]int
	// succeeds counts by the first replica and the second, which takes over from it.
	succeeds map[[2]int32]int
}

func newLoad() load {
	return load{leads: map[int32]int{}, holds: map[int32]int{}, succeeds: map[[2]int32]int{}}
}

// count adds the last of a partition's replicas so far.
func (l load) count(replicas []int32) {
	pair := [2]int32{replicas[0], replicas[len(replicas)-1]}
	l.holds[pair[1]]++
	switch len(replicas) {
	case 1:
		l.leads[pair[0]]++
	case 2:
		l.succeeds[pair]++
	}
}

// follower chooses the next replica after those chosen. A rack of its own counts
// for more than being up, since a placement outlasts an outage. Each leader has
// all the others as its second in turn, so that its partitions scatter if it dies.
func follower(im *meta.Image, chosen []int32, old, added load) *meta.Broker {
	rank := func(b *meta.Broker) (r [6]int) {
		for _, id := range chosen {
			if im.Broker(id).Rack == b.Rack {
				r[0]++
			}
		}
		if !b.Active() {
			r[1] = 1
		}
		pair := [2]int32{chosen[0], b.ID}
		if len(chosen) == 1 {
			r[2], r[4] = added.succeeds[pair], old.succeeds[pair]
		}
		r[3], r[5] = added.holds[b.ID], old.holds[b.ID]
		return r
	}
	free := slices.DeleteFunc(slices.Clone(im.Brokers()), func(b *meta.Broker) bool { return slices.Contains(chosen, b.ID) })
	return slices.MinFunc(free, func(a, b *meta.Broker) int {
		x, y := rank(a), rank(b)
		return slices.Compare(x[:], y[:])
	})
}
