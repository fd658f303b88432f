package meta

import (
	"fmt"
	"slices"
)

// Election gives a partition a leader, or takes it away, in a new epoch.
type Election struct {
	Topic     *Topic
	Partition int32
	Leader    Member
	ISR       []Member
	Electable []Member
}

// Elect records elections, as many to a change as etcd takes. Each change
// stands alone, and holds only while the image's controller still is one.
func (im *Image) Elect(elections []Election) ([]Change, error) {
	var changes []Change
	for len(elections) > 0 {
		var c Change
		c.require(controllerKey, im.controllerRevision)
		for len(elections) > 0 {
			e := elections[0]
			conditions := slices.DeleteFunc(im.stateConditions(e.Topic, e.Partition, e.Leader), c.requires)
			if len(c.Conditions)+len(conditions) > MaxOperations {
				break
			}
			state, err := im.stateAfter(e)
			if err != nil {
				return nil, fmt.Errorf("elect a leader for %s-%d: %w", e.Topic.Name, e.Partition, err)
			}
			c.Conditions = append(c.Conditions, conditions...)
			c.put(partitionKey(e.Topic.ID, stateKind, e.Partition), state)
			elections = elections[1:]
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func (im *Image) stateAfter(e Election) (stateValue, error) {
	p := e.Topic.Partitions[e.Partition]
	epoch, err := im.Cluster.nextEpoch(p.Epoch)
	state := stateValue{Replicas: p.Replicas, Epoch: epoch, ISR: e.ISR, Electable: e.Electable}
	if e.Leader != NoLeader {
		state.Leader = &leaderValue{Member: e.Leader, Start: im.Broker(e.Leader.ID).Start}
	}
	return state, err
}
