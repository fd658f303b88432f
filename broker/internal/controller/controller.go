// Package controller decides where partitions lie, who leads them, and who
// leaves their ISRs for being gone. The decisions are pure functions of an
// image. Any broker places partitions and carries out an operator's orders; only
// the one that holds the controller's key acts unasked.
package controller

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	// retryPause follows a failure that the cluster does not itself retry.
	retryPause = time.Second
	// resignPatience bounds what an etcd that is away adds to a stop.
	resignPatience = 500 * time.Millisecond
)

// Config is what a Controller works with.
type Config struct {
	Cluster  *cluster.Cluster // which has registered
	Settings *config.Broker
	Logger   *slog.Logger
	// Survey asks that very process (b.Start) for the ends of its logs of these
	// topics. Logs that are offline for the moment are left out.
	Survey func(ctx context.Context, b *meta.Broker, topics []meta.TopicID) (map[meta.PartitionID]meta.LogEnd, error)
}

// Controller stands for election as controller, and does the job while it has it.
type Controller struct {
	cfg     Config
	cluster *cluster.Cluster
	log     *slog.Logger
	cancel  context.CancelFunc
	wg      sync.WaitGroup

	leaderless chan struct{} // there may be a partition that a survey can help

	// The log named these brokers as awaited at that time. Both belong to run.
	awaited  []int32
	reminded time.Time
}

// Start runs a controller until Close.
func Start(cfg Config) *Controller {
	ctx, cancel := context.WithCancel(context.Background())
	ctl := &Controller{
		cfg: cfg, cluster: cfg.Cluster, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		cancel: cancel, leaderless: make(chan struct{}, 1),
	}
	ctl.wg.Go(func() { ctl.run(ctx) })
	ctl.wg.Go(func() { ctl.recoverLoop(ctx) })
	if cfg.Settings.Replication.AutoRebalance {
		ctl.wg.Go(func() { ctl.rebalanceLoop(ctx) })
	}
	return ctl
}

// Close stops the work, and leaves the job to another broker.
func (ctl *Controller) Close() {
	ctl.cancel()
	ctl.wg.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), resignPatience)
	defer cancel()
	if err := ctl.cluster.Resign(ctx); err != nil {
		ctl.log.Debug("the controller's key is left to go with the lease", "error", err)
	}
}

// AwaitLeaders waits until the controller, whichever broker that is, has given
// this one every partition that it is due to lead without a survey. It returns
// a revision that shows them.
func (ctl *Controller) AwaitLeaders(ctx context.Context) (int64, error) {
	self := ctl.cluster.Self()
	due := func(tr meta.Transition) bool { return tr.Leader == self && tr.Base().Leader != self }
	return ctl.await(ctx, func(im *meta.Image) bool {
		settling := im.Keeping() && len(im.Awaited()) == 0
		return im.Live(self) && im.Controller != meta.NoBroker && !settling && !slices.ContainsFunc(ctl.planner(im).Repairs(nil), due)
	})
}

// HandOver marks this broker as stopping, and waits until it is left with only
// what no other broker can take. It returns a revision that shows as much.
func (ctl *Controller) HandOver(ctx context.Context) (int64, error) {
	if err := ctl.cluster.MarkStopping(ctx); err != nil {
		return 0, err
	}
	self := ctl.cluster.Self()
	relieves := func(tr meta.Transition) bool {
		return slices.Contains(tr.Base().ISR, self) && !slices.Contains(tr.ISR, self)
	}
	return ctl.await(ctx, func(im *meta.Image) bool {
		return !im.Live(self) || !slices.ContainsFunc(ctl.planner(im).Repairs(nil), relieves)
	})
}

// await returns the revision of the first image in which something holds that
// depends on roles alone.
func (ctl *Controller) await(ctx context.Context, holds func(*meta.Image) bool) (int64, error) {
	for checked := int64(-1); ; {
		changed := ctl.cluster.Changed()
		im := ctl.cluster.Image()
		if im.RolesRevision != checked && holds(im) {
			return im.Revision, nil
		}
		checked = im.RolesRevision
		select {
		case <-changed:
		case <-ctl.cluster.Done():
			return 0, cmp.Or(ctl.cluster.Err(), cluster.ErrClosed)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (ctl *Controller) planner(im *meta.Image) *Planner { return NewPlanner(im, ctl.cfg.Settings) }

// run does what each image calls for. A write that loses a race is not
// repeated: what beat it moves RolesRevision, and brings a new plan.
func (ctl *Controller) run(ctx context.Context) {
	var (
		handled int64       // the last RolesRevision acted on
		settled *meta.Image // the last image that called for nothing
		again   <-chan time.Time
	)
	for {
		changed := ctl.cluster.Changed()
		if im := ctl.cluster.Image(); im.RolesRevision != handled {
			handled = im.RolesRevision
			var err error
			switch {
			case im.Controller == meta.NoBroker:
				settled, err = nil, ctl.cluster.Campaign(ctx)
			case !ctl.cluster.Controls(im):
			case im.Keeping():
				again, err = ctl.keep(ctx, im)
			default:
				settled, again, err = ctl.repair(ctx, im, settled)
			}
			if ctl.failed(ctx, err) {
				changed, again = nil, time.After(retryPause)
			}
		}
		select {
		case <-changed:
		case <-again:
			handled = 0
		case <-ctl.cluster.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// repair commits what im calls for, given that settled, if not nil, called for
// nothing. It returns the latest such image, and a timer if it put something off.
func (ctl *Controller) repair(ctx context.Context, im, settled *meta.Image) (_ *meta.Image, again <-chan time.Time, _ error) {
	pl := ctl.planner(im)
	transitions := pl.Repairs(settled)
	if pl.Leaderless {
		select {
		case ctl.leaderless <- struct{}{}:
		default:
		}
	}
	if len(transitions) == 0 {
		return im, nil, nil
	}
	if doubt := ctl.cluster.Doubt(); doubt > 0 {
		transitions, again = slices.DeleteFunc(transitions, pl.judgesAbsent), time.After(doubt)
	}
	committed, err := ctl.cluster.Control(ctx, im, transitions)
	ctl.report(committed)
	ctl.reportShortfall(im, committed)
	return settled, again, err
}

// failed logs err and reports true, unless it is nil or only says that the job is over.
func (ctl *Controller) failed(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || ctl.cluster.Err() != nil || errors.Is(err, cluster.ErrClosed) {
		return false
	}
	ctl.log.Error("the controller failed and will try again", "error", err)
	return true
}
