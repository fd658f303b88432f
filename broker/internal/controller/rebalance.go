package controller

import (
	"context"
	"time"
)

// rebalanceLoop gives partitions back to their preferred leaders.
func (ctl *Controller) rebalanceLoop(ctx context.Context) {
	ticker := time.NewTicker(ctl.cfg.Settings.Replication.RebalanceInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			ctl.failed(ctx, ctl.rebalance(ctx))
		case <-ctx.Done():
			return
		}
	}
}

// rebalance plans again what lost a race, since the next tick may be minutes away.
func (ctl *Controller) rebalance(ctx context.Context) error {
	for im := ctl.cluster.Image(); ctl.cluster.Controls(im); im = ctl.cluster.Image() {
		transitions := ctl.planner(im).preferences()
		committed, err := ctl.cluster.Control(ctx, im, transitions)
		ctl.report(committed)
		if err != nil || len(committed) == len(transitions) {
			return err
		}
	}
	return nil
}
