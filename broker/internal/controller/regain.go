package controller

import (
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// A seating says which brokers stand for those of the cluster before its restore. Each
// takes the seat with its own id if there is one, and the others take what is left, in
// order. So as many brokers as before, whatever their ids, end with the same placement.
type seating struct {
	brokers []int32         // sorted
	takers  map[int32]int32 // by seat
	full    bool
}

func seat(seats []int32, brokers []*meta.Broker) *seating {
	s := &seating{takers: map[int32]int32{}, full: len(brokers) >= len(seats)}
	var newcomers []int32
	for _, b := range brokers {
		if s.brokers = append(s.brokers, b.ID); slices.Contains(seats, b.ID) {
			s.takers[b.ID] = b.ID
		} else {
			newcomers = append(newcomers, b.ID)
		}
	}
	for _, id := range seats {
		if _, taken := s.takers[id]; !taken && len(newcomers) > 0 {
			s.takers[id], newcomers = newcomers[0], newcomers[1:]
		}
	}
	return s
}

// replicas returns as many as tr formerly had, or all the brokers if they are fewer. For
// the seats that are empty, partitions take the other brokers in turn.
func (s *seating) replicas(tr *meta.Transition) (replicas []int32) {
	for _, id := range tr.Former {
		if taker, taken := s.takers[id]; taken && !slices.Contains(replicas, taker) {
			replicas = append(replicas, taker)
		}
	}
	for turn := int(tr.Topic.ID[0]) + int(tr.Partition); len(replicas) < min(len(tr.Former), len(s.brokers)); turn++ {
		if id := s.brokers[turn%len(s.brokers)]; !slices.Contains(replicas, id) {
			replicas = append(replicas, id)
		}
	}
	return replicas
}

// regain takes a restored partition towards the placement that it had. The first brokers
// serve it at once, and each that joins is given its share by an ordinary reassignment.
func (pl *Planner) regain(tr *meta.Transition) {
	former := tr.Former
	if former == nil || pl.im.Restore == nil {
		return
	}
	if pl.registered == nil {
		pl.registered = seat(pl.im.Restore.Brokers, pl.im.Brokers())
		pl.active = seat(pl.im.Restore.Brokers, slices.DeleteFunc(pl.im.LiveBrokers(), func(b *meta.Broker) bool { return b.Stopping }))
	}
	if tr.Base().Unplaced() {
		pl.open(tr, pl.active.replicas(tr))
	}
	if tr.Leader == meta.NoLeader {
		return
	}
	if target := pl.registered.replicas(tr); !slices.Equal(target, tr.Target()) {
		_ = pl.Reassign(tr, target, true) // It refuses only brokers that are unregistered or named twice.
		tr.Former = former
	}
	if tr.Move != nil {
		return
	}
	_ = pl.Prefer(tr) // If that broker is not in sync, its return brings another try.
	if tr.Leader.ID == tr.Replicas[0] && (pl.registered.full || slices.Equal(tr.Replicas, former)) {
		tr.Former = nil
	}
}

// open gives a restored partition its first replicas, if there are any. All are in sync:
// the bucket holds everything that was committed.
func (pl *Planner) open(tr *meta.Transition, replicas []int32) {
	if len(replicas) == 0 {
		return
	}
	assign(tr, replicas, nil)
	for _, id := range replicas {
		tr.ISR = append(tr.ISR, pl.im.Broker(id).Member())
	}
	tr.Leader = tr.ISR[0]
}

// reportShortfall warns of the restored partitions that were just placed on too few brokers.
func (ctl *Controller) reportShortfall(im *meta.Image, committed []meta.Transition) {
	short := slices.DeleteFunc(slices.Clone(committed), func(tr meta.Transition) bool {
		return len(tr.Target()) >= len(tr.Former) || slices.Equal(tr.Target(), tr.Base().Target())
	})
	if len(short) > 0 {
		ctl.log.Warn("partitions have fewer replicas than before the restore, and regain them as more brokers start",
			"partitions", len(short), "first", name(short[0]), "brokers", len(im.Brokers()), "brokers_before", len(im.Restore.Brokers))
	}
}
