package consumer

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
)

// Heartbeat serves a request that has passed Validate. One that changes nothing
// writes nothing, and looks at no other member.
func (g *Group) Heartbeat(s *coordinator.Step, client Client, sight Sight, req *kmsg.ConsumerGroupHeartbeatRequest) (resp kmsg.ConsumerGroupHeartbeatResponse, err error) {
	g.now, g.sight = s.Now, sight
	if req.MemberEpoch < joinEpoch {
		if err := g.leave(s, req); err != nil {
			return resp, err
		}
		resp.MemberID, resp.MemberEpoch = new(req.MemberID), req.MemberEpoch
		return resp, nil
	}
	id := req.MemberID
	if id == "" {
		id = meta.NewTopicID().String() // as Kafka's look
	}
	old, err := g.admit(id, req)
	if err != nil {
		return resp, err
	}
	g.look(old, sight)
	m := *old
	m.profile = old.updated(client, req)
	if err := g.checkRoomFor(m.pattern); err != nil {
		return resp, err
	}

	timing := g.cfg.Timing(g.id)
	if old.epoch == awayEpoch && req.InstanceID != nil { // a successor takes over all that it had
		m.id, m.epoch = id, joinEpoch
		s.Write(g.memberTombstones(old.id)...)
		s.Write(g.profileRecord(&m), g.targetRecord(m.id, m.target))
	} else if m.profile != old.profile {
		s.Write(g.profileRecord(&m))
	}
	aim := g.retarget(s, old, &m, timing)
	if resubscribed := m.subscription != old.subscription; resubscribed || !m.settledAt(aim.epoch) {
		m.holding = g.reconcile(&m, aim, req.Topics, resubscribed)
		if !m.sameHolding(old.holding) {
			s.Write(g.holdingRecord(m.id, m.holding))
		}
	}
	g.renew(old, timing)

	resp.MemberID, resp.MemberEpoch = new(m.id), m.epoch
	resp.HeartbeatIntervalMillis = int32(timing.Heartbeat.Milliseconds())
	if full(req) || !maps.Equal(m.assigned, old.assigned) {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for topic, indexes := range byTopic(m.assigned.sorted()) {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return resp, nil
}

// full reports a heartbeat that leaves nothing out. A client sends one when it joins
// and after an error, when it may have missed an assignment.
func full(req *kmsg.ConsumerGroupHeartbeatRequest) bool {
	return req.RebalanceTimeoutMillis != -1 && req.Topics != nil && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
}

// admit returns the member that a heartbeat comes from, the static one that it
// succeeds, or a blank one that is not in the group yet.
func (g *Group) admit(id string, req *kmsg.ConsumerGroupHeartbeatRequest) (*member, error) {
	known, static := g.members[id], g.statics[orEmpty(req.InstanceID)]
	switch {
	case known == nil && static == nil && len(g.members) >= g.cfg.MaxSize:
		return nil, limit.ConsumerGroupSize.Exceeded(
			meta.Refuse(kerr.GroupMaxSizeReached, "the group has %d members, which is group.consumer.max.size", g.cfg.MaxSize))
	case req.MemberEpoch != joinEpoch:
		m, err := g.identify(id, req.InstanceID)
		if err != nil {
			return nil, err
		}
		return m, m.checkEpoch(req.MemberEpoch, req.Topics)
	case static != nil && static.epoch != awayEpoch:
		return nil, meta.Refuse(kerr.UnreleasedInstanceID, "the instance id %q is still in use by the member %q", static.instance, static.id)
	case static != nil && known != nil && known != static:
		return nil, meta.Refuse(kerr.InvalidRequest, "the member id %q belongs to another instance than %q", id, static.instance)
	case static != nil:
		return static, nil
	case known != nil:
		return known, nil
	}
	return newMember(id), nil
}

// identify returns a member that must exist.
func (g *Group) identify(id string, instance *string) (*member, error) {
	if instance == nil {
		if m := g.members[id]; m != nil {
			return m, nil
		}
		return nil, meta.Refuse(kerr.UnknownMemberID, "the group has no member %q", id)
	}
	switch m := g.statics[*instance]; {
	case m == nil:
		return nil, meta.Refuse(kerr.UnknownMemberID, "the group has no member with the instance id %q", *instance)
	case m.id != id:
		return nil, meta.Refuse(kerr.FencedInstanceID, "the instance id %q has passed to the member %q", *instance, m.id)
	default:
		return m, nil
	}
}

// checkEpoch forgives a member that has missed one answer, if it owns nothing that
// it should not.
func (h holding) checkEpoch(epoch int32, owned ownership) error {
	if epoch == h.epoch || epoch < h.epoch && epoch == h.previousEpoch && owned.within(h.assigned) {
		return nil
	}
	return meta.Refuse(kerr.FencedMemberEpoch, "the member's epoch is %d, not %d; it must give up its partitions and join again", h.epoch, epoch)
}
