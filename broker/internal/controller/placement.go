package controller

import (
	"fmt"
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
	have, factor := len(t.Partitions), len(t.Partitions[0].Target())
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

// checkManual returns the assignment of the partitions from first on, if it is valid.
func checkManual(im *meta.Image, manual [][]int32, first, factor int) ([][]int32, error) {
	for i, replicas := range manual {
		if err := checkReplicas(im, first+i, replicas); err != nil {
			return nil, err
		}
		if len(replicas) != factor {
			return nil, badAssignment(first+i, fmt.Sprintf("has %d replicas, and earlier partitions have %d", len(replicas), factor))
		}
		if !slices.ContainsFunc(replicas, func(id int32) bool { return im.Broker(id).Active() }) {
			return nil, badAssignment(first+i, "names no live broker")
		}
	}
	return manual, nil
}

// checkReplicas refuses a list that no partition may have.
func checkReplicas(im *meta.Image, partition int, replicas []int32) error {
	if len(replicas) == 0 {
		return badAssignment(partition, "names no broker")
	}
	for i, id := range replicas {
		if im.Broker(id) == nil {
			return badAssignment(partition, fmt.Sprintf("names broker %d, which is not registered", id))
		}
		if slices.Contains(replicas[:i], id) {
			return badAssignment(partition, fmt.Sprintf("names broker %d twice", id))
		}
	}
	return nil
}

func badAssignment(partition int, problem string) error {
	return meta.Refuse(kerr.InvalidReplicaAssignment, "the assignment of partition %d %s", partition, problem)
}
