package controller

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// Yield has the cluster rely on this broker's replicas of these partitions as
// little as it can afford to. It works on any broker.
func (ctl *Controller) Yield(ctx context.Context, partitions []meta.PartitionID) error {
	o := orders{ctl: ctl}
	for _, id := range partitions {
		o.add(id, func(pl *Planner, tr *meta.Transition) error {
			pl.Yield(tr, ctl.cluster.Self())
			return nil
		})
	}
	_, _, err := ctl.cluster.Transit(ctx, o.requests)
	return err
}

// Yield takes the leadership from a member, and takes it out of the ISR if enough
// are left. That ends the epoch, and with it what the leader knows of its log.
func (pl *Planner) Yield(tr *meta.Transition, damaged meta.Member) {
	rest := slices.DeleteFunc(slices.Clone(tr.ISR), func(m meta.Member) bool { return m == damaged || pl.inactive(m) })
	if len(rest) == 0 || !slices.Contains(tr.ISR, damaged) || !pl.im.Active(tr.Leader) {
		return
	}
	if tr.Leader == damaged {
		tr.Leader = rest[0]
	}
	if len(rest) >= pl.minISR(tr) {
		tr.ISR, tr.Electable, tr.NewEpoch = rest, nil, true
	}
}
