package replica_test

import (
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// A milestone is something that must happen in some seeds, or the checks prove little.
type milestone string

var milestones []milestone

func expect(what string) milestone {
	milestones = append(milestones, milestone(what))
	return milestone(what)
}

var (
	unheardCommit    = expect("etcd commits a change, and its sender never hears")
	posthumousCommit = expect("etcd commits a change of a process that has ended")
	newController    = expect("a broker becomes controller")
	fencedController = expect("etcd refuses a deposed controller")
	revived          = expect("a process takes a new lease")
	isolatedLeader   = expect("a leader without etcd learns that it is deposed")

	electedFromISR       = expect("a member of the ISR is elected")
	electedFromElectable = expect("an electable replica is elected")
	leaderless           = expect("the partition is left without a leader")
	recovered            = expect("a leader is elected by a survey")
	recoveredByBetterLog = expect("a survey passes over the preferred replica")
	moved                = expect("a reassignment completes")
	cancelled            = expect("a reassignment is cancelled")

	shrunk              = expect("the ISR shrinks within an epoch")
	grown               = expect("the ISR grows within an epoch")
	refusedUnderMinimum = expect("a record is refused under the minimum")
	appendedByDeposed   = expect("a deposed leader appends")
	withheldLatest      = expect("a new leader withholds the latest offset")
	staleFetch          = expect("a fetch of a past epoch is refused")
	earlyFetch          = expect("a fetch of a future epoch is refused")
	posthumousFetch     = expect("a fetch of a process that has a successor is refused")
	truncated           = expect("a follower truncates")
	lostCommittedTail   = expect("a power cut takes committed records")
	lostDisk            = expect("a replica loses its disk")
	readFromFollower    = expect("a consumer reads from a follower")

	settledPointer          = expect("a pointer's commit times out, and is settled by another")
	fencedPointer           = expect("a deposed leader's pointer is refused")
	overtakenPointer        = expect("a later leader's commit hides the outcome of one")
	uploadedFromTheMiddle   = expect("a leader uploads from the middle of a segment")
	uploadedFromTheLogStart = expect("uploads resume at a log start past the tiered end")
	restartedAtTieredEnd    = expect("a replica begins again at the tiered end")
	restartedAtLogStart     = expect("a replica begins again at the log start")
	readCold                = expect("an evicted record is read")

	rolledByAge    = expect("retention rolls a segment")
	evicted        = expect("retention evicts a segment")
	expiredByAge   = expect("retention deletes by age")
	expiredBySize  = expect("retention deletes by size")
	fencedLogStart = expect("a deposed leader's log start is refused")
)

func (w *world) reach(m milestone) { w.reached[m] = true }

func (w *world) reachIf(so bool, m milestone) {
	if so {
		w.reach(m)
	}
}

func (w *world) noteTransition(was, now *meta.Partition) {
	elected, ended := now.Leader != was.Leader, was.Move != nil && now.Move == nil
	w.reachIf(elected && slices.Contains(was.ISR, now.Leader), electedFromISR)
	w.reachIf(elected && slices.Contains(was.Electable, now.Leader), electedFromElectable)
	w.reachIf(now.Leader == meta.NoLeader, leaderless)
	w.reachIf(ended && slices.Equal(now.Replicas, was.Move.To), moved)
	w.reachIf(ended && slices.Equal(now.Replicas, was.Move.From), cancelled)
	w.reachIf(now.Epoch == was.Epoch && len(now.ISR) < len(was.ISR), shrunk)
	w.reachIf(now.Epoch == was.Epoch && len(now.ISR) > len(was.ISR), grown)
}
