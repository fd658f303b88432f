package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// Reassign begins to move a partition to target, in place of any move in flight.
func (pl *Planner) Reassign(tr *meta.Transition, target []int32, allowFactorChange bool) error {
	if err := checkReplicas(pl.im, int(tr.Partition), target); err != nil {
		return err
	}
	if tr.Former != nil && len(tr.ISR) == 0 {
		return meta.Refuse(kerr.LeaderNotAvailable, "%s has just been restored, and is yet to be placed: try again", name(*tr))
	}
	if factor := len(tr.Base().Target()); !allowFactorChange && len(target) != factor {
		return meta.Refuse(kerr.InvalidReplicationFactor, "the replication factor would change from %d to %d, which the request does not allow", factor, len(target))
	}
	move := &meta.Move{From: pl.origin(tr, target), To: slices.Clone(target)}
	tr.Registered = move.Adding()
	replicas := move.Replicas()
	if len(move.Adding())+len(move.Removing()) == 0 {
		move = nil // only the order changes
	}
	assign(tr, replicas, move)
	tr.Former = nil // the order stands, whichever brokers join
	pl.settle(tr)
	return nil
}

// origin returns where a move to target starts from. What an earlier move added
// and target does not want goes at once, unless the others cannot do without it.
func (pl *Planner) origin(tr *meta.Transition, target []int32) []int32 {
	if tr.Move == nil {
		return tr.Replicas
	}
	from := tr.Move.From
	if pl.inSync(tr, slices.Concat(from, target)) >= pl.minISR(tr) {
		return from
	}
	for _, id := range holders(tr) {
		if !slices.Contains(from, id) && !slices.Contains(target, id) {
			from = append(slices.Clip(from), id)
		}
	}
	return from
}

// inSync counts the active members of the ISR that are among ids.
func (pl *Planner) inSync(tr *meta.Transition, ids []int32) (n int) {
	for _, m := range tr.ISR {
		if pl.im.Active(m) && slices.Contains(ids, m.ID) {
			n++
		}
	}
	return n
}

// complete ends tr's move, and reports true, if the target can stand alone.
func (pl *Planner) complete(tr *meta.Transition) bool {
	if tr.Move == nil || tr.Leader == meta.NoLeader {
		return false
	}
	to, adding := tr.Move.To, tr.Move.Adding()
	need := min(pl.settings(tr.Topic).MinISR, len(to))
	if len(to) < len(tr.Move.From) {
		need = len(to) // as in Kafka, a smaller factor waits for all that stay
	}
	if pl.inSync(tr, adding) < len(adding) || pl.inSync(tr, to) < need {
		return false
	}
	assign(tr, to, nil)
	return true
}

// Cancel takes a partition back to where its move began.
func (pl *Planner) Cancel(tr *meta.Transition) error {
	if tr.Move == nil {
		return meta.Refuse(kerr.NoReassignmentInProgress, "%s is not being reassigned", name(*tr))
	}
	had := holders(tr)
	assign(tr, tr.Move.From, nil)
	tr.Former = nil
	// Without the brokers that were dropped, no survey could tell what was committed.
	whole := len(holders(tr)) == len(had) || slices.ContainsFunc(slices.Concat(tr.ISR, tr.Electable), pl.im.Live)
	if !whole && !pl.settings(tr.Topic).UncleanElection {
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"the reassignment of %s cannot be cancelled without an unclean leader election: none of the brokers %v is up and in sync", name(*tr), tr.Replicas)
	}
	pl.settle(tr)
	return nil
}

// assign gives tr other replicas. Dropping one ends the epoch, and with it what
// the leader knows of that replica's log, which will be deleted: were the broker
// added again, it must prove anew that it is in sync.
func assign(tr *meta.Transition, replicas []int32, move *meta.Move) {
	dropped := func(id int32) bool { return !slices.Contains(replicas, id) }
	gone := func(m meta.Member) bool { return dropped(m.ID) }
	tr.NewEpoch = tr.NewEpoch || slices.ContainsFunc(tr.Replicas, dropped)
	tr.Replicas, tr.Move = replicas, move
	tr.ISR, tr.Electable = slices.DeleteFunc(slices.Clone(tr.ISR), gone), slices.DeleteFunc(slices.Clone(tr.Electable), gone)
}
