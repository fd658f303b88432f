package controller

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
)

// Reassignment orders a partition onto other brokers.
type Reassignment struct {
	Partition meta.PartitionID
	Replicas  []int32 // nil cancels the reassignment in flight
}

// Reassign begins or cancels reassignments, which the controller completes. It
// works on any broker, and returns nil or a Kafka error for each move.
func (ctl *Controller) Reassign(ctx context.Context, moves []Reassignment, allowFactorChange bool) (outcomes []error, revision int64, err error) {
	o := orders{ctl: ctl}
	var space *room // in the image that was last planned on
	for _, move := range moves {
		o.add(move.Partition, func(pl *Planner, tr *meta.Transition) error {
			if move.Replicas == nil {
				return pl.Cancel(tr)
			}
			if err := pl.Reassign(tr, move.Replicas, allowFactorChange); err != nil {
				return err
			}
			if space == nil || space.im != pl.im {
				space = newRoom(pl.im, pl.defaults.MaxBrokerPartitions)
			}
			return space.move(tr)
		})
	}
	return ctl.cluster.Transit(ctx, o.requests)
}

// ElectLeaders gives partitions to their preferred leaders or, if unclean, gives
// those that have no leader to the live replica with the best log. It works on
// any broker, and returns nil or a Kafka error for each partition.
func (ctl *Controller) ElectLeaders(ctx context.Context, unclean bool, partitions []meta.PartitionID) (outcomes []error, revision int64, err error) {
	if unclean {
		return ctl.electUnclean(ctx, partitions)
	}
	o := orders{ctl: ctl}
	for _, id := range partitions {
		o.add(id, (*Planner).Prefer)
	}
	return ctl.cluster.Transit(ctx, o.requests)
}

func (ctl *Controller) electUnclean(ctx context.Context, partitions []meta.PartitionID) ([]error, int64, error) {
	before, err := ctl.cluster.Sync(ctx)
	if err != nil {
		return nil, 0, err
	}
	var recoveries []Recovery
	pl := ctl.planner(before)
	for _, id := range partitions {
		if t := before.TopicByID(id.Topic); t.Partition(id.Index) != nil && !before.Live(t.Partitions[id.Index].Leader) {
			if r, ok := pl.recovery(t.Transition(id.Index), true); ok {
				recoveries = append(recoveries, r)
			}
		}
	}
	ends := ctl.survey(ctx, before, recoveries)

	o, lossy := orders{ctl: ctl}, make([]*meta.Transition, len(partitions))
	for i, id := range partitions {
		o.add(id, func(pl *Planner, tr *meta.Transition) error {
			unclean, err := pl.force(tr, before, ends)
			if unclean {
				lossy[i] = tr
			} else if err == nil {
				lossy[i] = nil // planned again, with more brokers back
			}
			return err
		})
	}
	outcomes, revision, err := ctl.cluster.Transit(ctx, o.requests)
	for i, outcome := range outcomes {
		if outcome == nil && lossy[i] != nil {
			ctl.warnUnclean(*lossy[i])
		}
	}
	return outcomes, revision, err
}

// orders gathers an operator's requests.
type orders struct {
	ctl      *Controller
	requests []cluster.Request
	planner  *Planner // of the image that was last planned on
}

func (o *orders) add(id meta.PartitionID, decide func(*Planner, *meta.Transition) error) {
	plan := func(im *meta.Image, resent bool) (*meta.Transition, error) {
		if err := im.CheckSettled(); err != nil {
			return nil, err
		}
		t := im.TopicByID(id.Topic)
		if t.Partition(id.Index) == nil {
			return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "the topic does not exist, or has no partition %d", id.Index)
		}
		if o.planner == nil || o.planner.im != im {
			o.planner = o.ctl.planner(im)
		}
		tr := t.Transition(id.Index)
		err := decide(o.planner, &tr)
		if resent && (errors.Is(err, kerr.ElectionNotNeeded) || errors.Is(err, kerr.NoReassignmentInProgress)) {
			return nil, nil // by the try that went unanswered
		}
		if err != nil || !tr.Changes() {
			return nil, err
		}
		return &tr, nil
	}
	o.requests = append(o.requests, cluster.Request{Partition: id, Plan: plan})
}
