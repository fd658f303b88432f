package consumer

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group/consumer/assign"
)

// reconcile takes a member one move towards its aim. It gets nothing new, and stays in
// its epoch, until it has said that it no longer owns what it must give up.
func (g *Group) reconcile(m *member, to aim, owned ownership, resubscribed bool) holding {
	revoking := owned.overlaps(m.revoking)
	if revoking && !resubscribed {
		return m.holding
	}
	// The target may be older than the member's subscription, its sight, or the topics.
	matches := slices.DeleteFunc(slices.Clone(to.matches), func(name string) bool { return !m.sight.Sees(name) })
	subscribed := map[[16]byte]bool{}
	for _, t := range m.resolve(g.cfg.Topics(), matches) {
		subscribed[t.ID] = true
	}
	next := holding{epoch: m.epoch, previousEpoch: m.epoch, assigned: grants{}, revoking: grants{}}
	for p, since := range m.assigned {
		_, targeted := slices.BinarySearchFunc(to.target, p, assign.Compare)
		if subscribed[p.Topic] && (targeted || revoking) {
			next.assigned[p] = since
		} else {
			next.revoking[p] = since
		}
	}
	if revoking {
		maps.Copy(next.revoking, m.revoking)
	}
	if owned.overlaps(next.revoking) {
		return next
	}

	next.epoch, next.revoking = to.epoch, nil
	for _, p := range to.target {
		_, has := next.assigned[p]
		_, justReleased := m.revoking[p]
		switch {
		case has || !subscribed[p.Topic]:
		case g.holders[p] == 0 || justReleased:
			next.assigned[p] = to.epoch
		default:
			next.waiting = true
		}
	}
	return next
}

// ownership is the partitions that a member says it owns. Nil says nothing, so it may
// own any.
type ownership []kmsg.ConsumerGroupHeartbeatRequestTopic

// overlaps reports that the member may own one of these.
func (o ownership) overlaps(these grants) bool {
	return len(these) > 0 && (o == nil || o.has(these, true))
}

// within reports that the member surely owns only these.
func (o ownership) within(these grants) bool { return o != nil && !o.has(these, false) }

// has looks for a partition that is among these, or for one that is not.
func (o ownership) has(these grants, among bool) bool {
	for _, t := range o {
		for _, index := range t.Partitions {
			if _, found := these[partition{Topic: t.TopicID, Index: index}]; found == among {
				return true
			}
		}
	}
	return false
}
