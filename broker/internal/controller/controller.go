// Package controller decides where partitions lie and who leads them. The
// decisions are pure functions of an image. Any broker places partitions; only
// the one that holds the controller's key elects leaders.
package controller

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
)

// retryPause follows a failure that the cluster does not itself retry.
const retryPause = time.Second

// Controller stands for election as controller, and does the job while it has it.
type Controller struct {
	cluster *cluster.Cluster
	log     *slog.Logger
	cancel  context.CancelFunc
	wg      sync.WaitGroup
}

// Start runs a controller on c, which has registered, until Close.
func Start(c *cluster.Cluster, log *slog.Logger) *Controller {
	ctx, cancel := context.WithCancel(context.Background())
	ctl := &Controller{cluster: c, log: log, cancel: cancel}
	ctl.wg.Go(func() { ctl.run(ctx) })
	return ctl
}

// Close stops the work. The controller's key goes with the broker's lease.
func (ctl *Controller) Close() {
	ctl.cancel()
	ctl.wg.Wait()
}

// AwaitLeaders waits until the controller, whichever broker that is, has given
// this one every partition that it is due to lead. It returns a revision that
// shows them.
func (ctl *Controller) AwaitLeaders(ctx context.Context) (int64, error) {
	self := ctl.cluster.Self()
	due := func(e meta.Election) bool { return e.Leader == self }
	for {
		changed := ctl.cluster.Changed()
		im := ctl.cluster.Image()
		if im.Live(self) && im.Controller != meta.NoBroker && !slices.ContainsFunc(planElections(im), due) {
			return im.Revision, nil
		}
		select {
		case <-changed:
		case <-ctl.cluster.Done():
			return 0, cmp.Or(ctl.cluster.Err(), cluster.ErrClosed)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (ctl *Controller) run(ctx context.Context) {
	var handled int64 // the last RolesRevision acted on
	for {
		changed := ctl.cluster.Changed()
		var retry <-chan time.Time
		if im := ctl.cluster.Image(); im.RolesRevision != handled {
			if err := ctl.act(ctx, im); err == nil {
				handled = im.RolesRevision
			} else if ctx.Err() == nil && ctl.cluster.Err() == nil {
				ctl.log.Error("the controller failed and will try again", "error", err)
				changed, retry = nil, time.After(retryPause)
			}
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctl.cluster.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// act does what im calls for. A write that loses a race is not repeated: what
// beat it moves RolesRevision, and brings a new plan.
func (ctl *Controller) act(ctx context.Context, im *meta.Image) error {
	if im.Controller == meta.NoBroker {
		return ctl.cluster.Campaign(ctx)
	}
	if !ctl.cluster.Controls(im) {
		return nil
	}
	elections := planElections(im)
	if len(elections) == 0 {
		return nil
	}
	ctl.log.Debug("electing leaders", "partitions", len(elections))
	return ctl.cluster.Elect(ctx, im, elections)
}
