package differential

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Member epochs with a meaning of their own.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

// A consumerGroup is the members that the test plays in one group of the
// consumer protocol. Only the range assignor leaves nothing to the order of a
// hash table, so a group with another has one member.
type consumerGroup struct {
	*history
	id       string
	assignor *string
	room     int
	members  []*consumerMember
}

type consumerMember struct {
	identity
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (h *history) playConsumerGroups() {
	for range 16 {
		g := &consumerGroup{history: h, id: h.fresh("consumer"), assignor: new("range"), room: 4}
		if h.oneIn(4) {
			g.assignor, g.room = pick(h, nil, new("uniform")), 1
		}
		if h.oneIn(2) { // The group begins as an empty classic one.
			h.offsetCommit(outsider(g.id))
		}
		h.play(90, g.admit, g.heartbeat, g.heartbeat, g.heartbeat, g.heartbeat, g.resubscribe, g.leave, g.refusedHeartbeat, g.probe, g.probe, g.probe)
		for len(g.members) > 0 {
			g.leave()
		}
		h.play(6, g.probe)
	}
}

func (g *consumerGroup) heartbeatOf(m *consumerMember) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: g.version(kmsg.ConsumerGroupHeartbeat), Group: g.id, MemberID: m.member, MemberEpoch: m.generation,
		InstanceID: m.instance, RebalanceTimeoutMillis: -1,
	}
}

func (g *consumerGroup) joinOf(m *consumerMember) *kmsg.ConsumerGroupHeartbeatRequest {
	req := g.heartbeatOf(m)
	req.MemberEpoch, req.RebalanceTimeoutMillis, req.ServerAssignor = joinEpoch, 600_000, g.assignor
	req.RackID, req.SubscribedTopicNames = pick(g.history, nil, new("rack")), some(g.history, g.anyTopicName)
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	return req
}

// beat sends a member's heartbeat and heeds the answer, as a client would.
func (g *consumerGroup) beat(m *consumerMember, req *kmsg.ConsumerGroupHeartbeatRequest) {
	resp := g.send(coordinatorOf(g.id), req).(*kmsg.ConsumerGroupHeartbeatResponse)
	switch {
	case resp.ErrorCode == kerr.FencedMemberEpoch.Code:
		m.owned = nil
		g.beat(m, g.joinOf(m))
		return
	case resp.ErrorCode != 0:
		return
	}
	m.member, m.generation = *resp.MemberID, resp.MemberEpoch
	if !slices.Contains(g.members, m) {
		g.members = append(g.members, m)
	}
	if resp.Assignment != nil {
		m.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			m.owned = append(m.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func (g *consumerGroup) admit() {
	if len(g.members) == g.room {
		return
	}
	m := &consumerMember{identity: identity{group: g.id, member: g.fresh("member")}}
	if g.oneIn(3) {
		m.instance = new(g.fresh("instance"))
	}
	if g.room == 1 && g.oneIn(2) {
		m.member = "" // for the coordinator to choose, in version 0
	}
	g.beat(m, g.joinOf(m))
}

// anyMember admits one if there is none.
func (g *consumerGroup) anyMember() *consumerMember {
	for len(g.members) == 0 {
		g.admit()
	}
	return pick(g.history, g.members...)
}

func (g *consumerGroup) heartbeat() {
	m := g.anyMember()
	req := g.heartbeatOf(m)
	req.Topics = pick(g.history, m.owned, m.owned, nil)
	if m.generation > 1 {
		req.MemberEpoch = mostly(g.history, m.generation, m.generation-1, m.generation+1, math.MaxInt32)
	}
	g.beat(m, req)
}

func (g *consumerGroup) resubscribe() {
	m := g.anyMember()
	req := g.heartbeatOf(m)
	req.SubscribedTopicNames = some(g.history, g.anyTopicName)
	g.beat(m, mostly(g.history, req, g.joinOf(m)))
}

// leave has a member go for good, or a static one restart.
func (g *consumerGroup) leave() {
	m := g.anyMember()
	g.members = slices.DeleteFunc(g.members, func(other *consumerMember) bool { return other == m })
	req := g.heartbeatOf(m)
	if req.MemberEpoch = leaveEpoch; m.instance != nil && g.oneIn(2) {
		req.MemberEpoch = staticLeaveEpoch
	}
	g.send(coordinatorOf(g.id), req)
	if req.MemberEpoch == staticLeaveEpoch {
		g.administer(g.id)
		successor := &consumerMember{identity: identity{group: g.id, member: g.fresh("member"), instance: m.instance}}
		g.beat(successor, g.joinOf(successor))
	}
}

func (g *consumerGroup) refusedHeartbeat() {
	m := g.anyMember()
	req, broker := g.joinOf(&consumerMember{identity: identity{member: "ghost"}}), coordinatorOf(g.id)
	pick(g.history,
		func() { broker = broker%brokers + 1 },
		func() { req.Group = pick(g.history, "", " ") },
		func() { req.Group, req.MemberEpoch = "absent", pick[int32](g.history, 1, leaveEpoch) },
		func() { req.MemberEpoch = pick[int32](g.history, 1, leaveEpoch, staticLeaveEpoch, -3) },
		func() { req.MemberID, req.MemberEpoch = "", 1 },
		func() { req.InstanceID = new("") },
		func() { req.RackID = new("") },
		func() { req.RebalanceTimeoutMillis = -1 },
		func() { req.SubscribedTopicNames = nil },
		func() { req.Topics = nil },
		func() { req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: g.topics["orders"].id}} },
		func() { req.ServerAssignor = new(pick(g.history, "", "other")) },
		func() { req.Version, req.SubscribedTopicRegex = 1, new(pick(g.history, "(", "a{2,1}", `(?=a)`)) },
		func() {
			if req.InstanceID = m.instance; m.instance == nil {
				req.InstanceID, req.MemberEpoch = new("ghost"), 1
			} else {
				req.MemberEpoch = pick(g.history, joinEpoch, m.generation, staticLeaveEpoch)
			}
		},
	)()
	g.send(broker, req)
}

func (g *consumerGroup) probe() {
	who := outsider(g.id)
	if len(g.members) > 0 && !g.oneIn(8) {
		who = pick(g.history, g.members...).identity
	}
	switch who = g.distort(who); g.IntN(5) {
	case 0:
		pick(g.history, g.offsetCommit, g.commitInTransaction)(who)
	case 1:
		g.offsetFetch(who)
	case 2:
		g.send(coordinatorOf(g.id), &kmsg.ConsumerGroupDescribeRequest{Version: g.version(kmsg.ConsumerGroupDescribe), Groups: []string{g.id}})
	default:
		g.administer(g.id)
	}
}
