package meta

import "slices"

// ISRChange is a leader's wish for another ISR.
type ISRChange struct {
	Topic          TopicID
	Partition      int32
	Base           *Partition // what it was planned on
	ISR, Electable []Member
	// Joining has, for each broker that enters the ISR, the Start of the process
	// that fetched. It must still be that process, live and not stopping.
	Joining map[int32]int64
	// NewEpoch has the leader go on in another epoch. It must be live for that.
	NewEpoch bool
}

// ChangeISR returns the transition that makes ch for the process leader, or
// false if im shows that ch is out of date.
func (im *Image) ChangeISR(leader *Broker, ch ISRChange) (Transition, bool) {
	t := im.TopicByID(ch.Topic)
	p := t.Partition(ch.Partition)
	if p == nil || p.Version() != ch.Base.Version() || p.Leader != leader.Member() || p.leaderStart != leader.Start {
		return Transition{}, false
	}
	if ch.NewEpoch && !im.Live(p.Leader) {
		return Transition{}, false
	}
	tr := t.Transition(ch.Partition)
	tr.ISR, tr.Electable, tr.NewEpoch, tr.Registered = ch.ISR, ch.Electable, ch.NewEpoch, []int32{leader.ID}
	for _, m := range ch.ISR {
		if slices.Contains(p.ISR, m) {
			continue
		}
		if !im.Active(m) || im.Broker(m.ID).Start != ch.Joining[m.ID] || !slices.Contains(p.Replicas, m.ID) {
			return Transition{}, false
		}
		tr.Live = append(tr.Live, m.ID)
	}
	return tr, true
}
