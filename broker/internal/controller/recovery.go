package controller

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// A Recovery is an election that must compare logs first.
type Recovery struct {
	meta.Transition
	Asked   []int32 // active brokers, in order of preference
	unclean bool    // it may settle for less than every candidate's log
}

// LogEnds is what a survey found, by broker. Those that did not answer are absent.
type LogEnds map[int32]map[meta.PartitionID]meta.LogEnd

// recovery returns whom to ask about a partition that has no leader and no
// successor, or false if it has to wait for a broker.
func (pl *Planner) recovery(tr meta.Transition, unclean bool) (Recovery, bool) {
	inactive := func(id int32) bool { return !pl.im.Broker(id).Active() }
	r := Recovery{Transition: tr, Asked: pl.candidates(&tr), unclean: unclean}
	if unclean {
		r.Asked = slices.DeleteFunc(slices.Clone(tr.Replicas), inactive)
	}
	return r, len(r.Asked) > 0 && !slices.ContainsFunc(r.Asked, inactive)
}

// Recoveries returns those that the image allows without an operator's order.
func (pl *Planner) Recoveries() (recoveries []Recovery) {
	if pl.im.Keeping() {
		return nil
	}
	for _, t := range pl.im.Topics() {
		for i, p := range t.Partitions {
			if p.Leader != meta.NoLeader {
				continue
			}
			if tr := t.Transition(int32(i)); pl.successor(&tr) == nil {
				// To keep disks is an order to wait for them, which outranks the setting.
				if r, ok := pl.recovery(tr, pl.settings(t).UncleanElection && !p.AwaitsKept()); ok {
					recoveries = append(recoveries, r)
				}
			}
		}
	}
	return recoveries
}

// NeedsSurvey reports whether there is more than one broker to choose from.
func (r *Recovery) NeedsSurvey() bool { return len(r.Asked) > 1 }

// Conclude elects the broker with the best log. It returns nil if too few have
// answered, and says whether the election is unclean.
func (pl *Planner) Conclude(r Recovery, ends LogEnds) (_ *meta.Transition, unclean bool) {
	tr, id := r.Transition, r.ID()
	// A damaged log is dropped once there is a leader, so it gives way only to one
	// that has records.
	anyRecords := slices.ContainsFunc(r.Asked, func(broker int32) bool { return ends[broker][id].Offset > 0 })
	silent := func(broker int32) bool {
		end, answered := ends[broker][id]
		answered = answered && (end.Offset >= 0 || anyRecords)
		return !slices.Contains(r.Asked, broker) || !answered && r.NeedsSurvey()
	}
	choices := pl.candidates(&tr)
	if unclean = len(choices) == 0 || slices.ContainsFunc(choices, silent); unclean {
		if choices = slices.DeleteFunc(slices.Clone(r.Asked), silent); !r.unclean || len(choices) == 0 {
			return nil, false
		}
		// History starts anew from this log, and what the others hold beyond it is void.
		tr.ISR, tr.Electable = nil, nil
	}
	// The later epoch comes first: its leader had all that was committed before
	// it, and a longer log of an earlier epoch ends in records that never were.
	best := slices.MaxFunc(choices, func(a, b int32) int {
		return cmp.Or(cmp.Compare(ends[a][id].Epoch, ends[b][id].Epoch), cmp.Compare(ends[a][id].Offset, ends[b][id].Offset))
	})
	pl.install(&tr, pl.im.Broker(best).Member())
	tr.Registered = choices // an answer holds only for the process that gave it
	return &tr, unclean
}

// force gives tr a leader on an operator's order, and says whether that is
// unclean. ends is from a survey that began at the image before.
func (pl *Planner) force(tr *meta.Transition, before *meta.Image, ends LogEnds) (unclean bool, err error) {
	if pl.im.Live(tr.Leader) {
		return false, meta.Refuse(kerr.ElectionNotNeeded, "broker %d leads the partition", tr.Leader.ID)
	}
	if pl.elect(tr); tr.Leader != meta.NoLeader {
		return false, nil
	}
	r, ok := pl.recovery(*tr, true)
	if !ok {
		return false, meta.Refuse(kerr.EligibleLeadersNotAvailable, "none of the brokers %v is up", tr.Replicas)
	}
	was := before.TopicByID(tr.Topic.ID).Partition(tr.Partition)
	replaced := func(id int32) bool { return before.Broker(id) != pl.im.Broker(id) }
	if r.NeedsSurvey() && (was == nil || was.Version() != tr.Base().Version() || slices.ContainsFunc(r.Asked, replaced)) {
		return false, meta.Refuse(kerr.EligibleLeadersNotAvailable, "the partition or its brokers changed while their logs were compared: try again")
	}
	elected, unclean := pl.Conclude(r, ends)
	if elected == nil {
		return false, meta.Refuse(kerr.EligibleLeadersNotAvailable, "none of the brokers %v has said where its log ends", r.Asked)
	}
	*tr = *elected
	return unclean, nil
}
