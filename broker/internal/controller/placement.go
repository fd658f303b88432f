package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// PlaceTopic checks a request for a new topic and returns each partition's
// replicas. A manual assignment, if there is one, takes the place of partitions
// and factor.
func PlaceTopic(im *meta.Image, name string, partitions int32, factor int16, manual [][]int32) ([][]int32, error) {
	if err := im.CheckNewName(name); err != nil {
		return nil, err
	}
	if len(manual) > 0 {
		if err := meta.CheckGrowth(0, len(manual)); err != nil {
			return nil, err
		}
		return checkManual(im, manual, 0, len(manual[0]))
	}
	if factor <= 0 {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, not %d", factor)
	}
	if err := meta.CheckGrowth(0, int(partitions)); err != nil {
		return nil, err
	}
	return spread(im, int(partitions), int(factor))
}

// PlaceGrowth checks a request to give t a total number of partitions, and
// returns the replicas of the new ones. manual is nil unless the request has one.
func PlaceGrowth(im *meta.Image, t *meta.Topic, total int32, manual [][]int32) ([][]int32, error) {
	have, factor := len(t.Partitions), len(t.Partitions[0].Replicas)
	if err := meta.CheckGrowth(have, int(total)); err != nil {
		return nil, err
	}
	count := int(total) - have
	if manual == nil {
		return spread(im, count, factor)
	}
	if len(manual) != count {
		return nil, meta.Refuse(kerr.InvalidReplicaAssignment, "%d new partitions need as many assignments, not %d", count, len(manual))
	}
	return checkManual(im, manual, have, factor)
}

// spread deals partitions out to the live brokers in turn. It begins with the
// one that is first choice for the fewest, so that small topics even out too.
func spread(im *meta.Image, count, factor int) ([][]int32, error) {
	live := im.LiveBrokers()
	if factor > len(live) {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor,
			"a replication factor of %d needs as many live brokers, and the cluster has %d", factor, len(live))
	}
	preferred := map[int32]int{}
	for _, t := range im.Topics() {
		for _, p := range t.Partitions {
			preferred[p.Replicas[0]]++
		}
	}
	slices.SortStableFunc(live, func(a, b *meta.Broker) int { return preferred[a.ID] - preferred[b.ID] })

	replicas := make([][]int32, count)
	for i := range replicas {
		for j := range factor {
			replicas[i] = append(replicas[i], live[(i+j)%len(live)].ID)
		}
	}
	return replicas, nil
}

// checkManual returns the assignment of the partitions from first on, if it is valid.
func checkManual(im *meta.Image, manual [][]int32, first, factor int) ([][]int32, error) {
	for i, replicas := range manual {
		refuse := func(problem string, args ...any) error {
			return meta.Refuse(kerr.InvalidReplicaAssignment, "the assignment of partition %d "+problem, append([]any{first + i}, args...)...)
		}
		if len(replicas) == 0 {
			return nil, refuse("names no broker")
		}
		if len(replicas) != factor {
			return nil, refuse("has %d replicas, and earlier partitions have %d", len(replicas), factor)
		}
		live := false
		for j, id := range replicas {
			b := im.Broker(id)
			if b == nil {
				return nil, refuse("names broker %d, which is not registered", id)
			}
			if slices.Contains(replicas[:j], id) {
				return nil, refuse("names broker %d twice", id)
			}
			live = live || b.Live
		}
		if !live {
			return nil, refuse("names no live broker")
		}
	}
	return manual, nil
}
