package replica_test

import (
	"slices"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/controller"
	"github.com/firn/firn/broker/internal/meta"
)

// controlling is the state of a Controller's loops.
type controlling struct {
	handled               int64 // the last RolesRevision acted on
	settled               *meta.Image
	repairing, recovering bool
}

// control does what the mirror calls for.
func (p *process) control() {
	im := p.view
	if p.self == nil || p.repairing || im.RolesRevision == p.handled {
		return
	}
	p.handled = im.RolesRevision
	commit := func(m mandate, do func()) {
		p.repairing = true
		p.spawn(m, func() {
			do()
			if p.repairing = false; !p.dead {
				p.control()
			}
		})
	}
	// The mirror tells what became of either change.
	if im.Controller == meta.NoBroker {
		p.settled = nil
		commit(mandate{}, func() { _ = p.Campaign(p.ctx) })
	} else if p.Controls(im) {
		pl := controller.NewPlanner(im, p.settings)
		if repairs := pl.Repairs(p.settled); len(repairs) > 0 {
			commit(mandate{controller: p.id}, func() { _, _ = p.Control(p.ctx, im, repairs) })
		} else {
			p.settled = im
		}
		if pl.Leaderless && !p.recovering {
			p.recovering = true
			p.spawn(mandate{controller: p.id}, p.recover)
		}
	}
}

// recover holds surveys for as long as the partition needs one.
func (p *process) recover() {
	defer func() { p.recovering = false }()
	for im := p.view; !p.dead && p.Controls(im); im = p.view {
		pl := controller.NewPlanner(im, p.settings)
		recoveries := pl.Recoveries()
		if len(recoveries) == 0 {
			return
		}
		var ends controller.LogEnds
		if recoveries[0].NeedsSurvey() {
			ends = p.survey(im, recoveries[0].Asked)
		}
		if tr, _ := pl.Conclude(recoveries[0], ends); tr == nil {
			_ = p.sleep(beat)
		} else if elected, _ := p.Control(p.ctx, im, []meta.Transition{*tr}); len(elected) > 0 {
			p.reach(recovered)
			p.reachIf(tr.Leader.ID != recoveries[0].Asked[0], recoveredByBetterLog)
			p.checkBestLog(tr.Leader.ID, recoveries[0].Asked, ends)
		}
	}
}

// checkBestLog holds a survey to its rule. While only one replica loses records the
// longest log would do as well, so no other check would miss the epoch.
func (w *world) checkBestLog(elected int32, asked []int32, ends controller.LogEnds) {
	best := ends[elected][partitionID]
	for _, id := range asked {
		if other := ends[id][partitionID]; other.Epoch > best.Epoch || other.Epoch == best.Epoch && other.Offset > best.Offset {
			w.fail("a survey elects broker %d with %+v, though broker %d has %+v", elected, best, id, other)
		}
	}
}

func (p *process) survey(im *meta.Image, asked []int32) controller.LogEnds {
	ends := controller.LogEnds{}
	for _, id := range asked {
		if peer := p.world.broker(id).process; peer != nil {
			ends[id], _, _ = ask(p, peer, func(bool) map[meta.PartitionID]meta.LogEnd {
				if peer.self == nil || peer.self.Start != im.Broker(id).Start || peer.log == nil || peer.log.offline {
					return nil
				}
				o, _ := peer.log.Offsets()
				p.note("broker %d tells broker %d that it ends at %d, in epoch %d", id, p.id, o.End, o.LastEpoch)
				return map[meta.PartitionID]meta.LogEnd{partitionID: {Epoch: o.LastEpoch, Offset: o.End}}
			})
		}
	}
	return ends
}

// order has any broker carry out an operator's order.
func (w *world) order(what string, decide func(*controller.Planner, *meta.Transition) error) {
	p := pick(w, w.brokers...).process
	if p == nil || p.self == nil {
		return
	}
	w.note("broker %d is told to %s", p.id, what)
	plan := func(im *meta.Image, _ bool) (*meta.Transition, error) {
		tr := im.Topics()[0].Transition(0)
		if err := decide(controller.NewPlanner(im, w.settings), &tr); err != nil || !tr.Changes() || w.calm() {
			return nil, err
		}
		return &tr, nil
	}
	p.spawn(mandate{}, func() { _, _, _ = p.Transit(p.ctx, []cluster.Request{{Partition: partitionID, Plan: plan}}) })
}

func (w *world) reassign() {
	var target []int32
	for _, i := range w.random.Perm(len(w.brokers))[:max(w.topic.MinISR, pick(w, 1, 2, 3, 3, 3))] {
		target = append(target, w.brokers[i].id)
	}
	w.order("reassign", func(pl *controller.Planner, tr *meta.Transition) error { return pl.Reassign(tr, target, true) })
}

// cancel spares a move whose new replicas are needed for the minimum. To delete
// those is to lose a disk, and one may be lost already.
func (w *world) cancel() {
	w.order("cancel the move", func(pl *controller.Planner, tr *meta.Transition) error {
		err := pl.Cancel(tr)
		if len(slices.Concat(tr.ISR, tr.Electable)) < w.topic.MinISR {
			*tr = tr.Topic.Transition(0)
		}
		return err
	})
}

func (w *world) prefer() { w.order("elect the preferred leader", (*controller.Planner).Prefer) }

func (w *world) yield() {
	member := pick(w, w.state().ISR...)
	w.order("rely less on a replica", func(pl *controller.Planner, tr *meta.Transition) error {
		pl.Yield(tr, member)
		return nil
	})
}
