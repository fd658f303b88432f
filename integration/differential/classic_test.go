package differential

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// staticJoin is the first version of JoinGroup with an instance id.
const staticJoin = 5

// A classicGroup is the members that the test plays in one group.
type classicGroup struct {
	*history
	id, protocolType string
	members          []*classicMember
	generation       int32
	leader           string
}

type classicMember struct {
	client, id string
	instance   *string
	protocols  []kmsg.JoinGroupRequestProtocol
	joining    *exchange // a JoinGroup whose answer has not been read
}

// playClassicGroups takes groups through rebalances, and sends other requests in
// every state that they pass.
func (h *history) playClassicGroups() {
	for range 12 {
		g := &classicGroup{history: h, id: h.fresh("classic"), protocolType: pick(h, "consumer", "consumer", "connect")}
		for range 14 {
			pick(h, g.admit, g.admit, g.rejoin, g.replace, g.leave)()
			g.stabilize()
			g.probe(8, true)
		}
		for len(g.members) > 0 {
			g.leave()
			g.stabilize()
		}
		g.probe(12, true)
	}
}

// drawProtocols keeps to one order of preference, since Kafka breaks a tied vote
// by the order of a hash table.
func (g *classicGroup) drawProtocols() (protocols []kmsg.JoinGroupRequestProtocol) {
	subscription := kmsg.ConsumerMemberMetadata{Topics: some(g.history, g.anyTopicName)}
	for _, name := range []string{"sticky", "range"}[g.IntN(2):] {
		protocols = append(protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return protocols
}

func (g *classicGroup) joinOf(m *classicMember) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: g.version(kmsg.JoinGroup), Group: g.id, MemberID: m.id, InstanceID: m.instance, ProtocolType: g.protocolType, Protocols: m.protocols,
		SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000, Reason: pick(g.history, nil, new("a test")),
	}
	for m.instance != nil && req.Version < staticJoin {
		req.Version = g.version(kmsg.JoinGroup)
	}
	return req
}

// join sends a member's JoinGroup, and waits until it is answered or has begun a rebalance.
func (g *classicGroup) join(m *classicMember) {
	x := g.post(coordinatorOf(g.id), m.client, g.joinOf(m))
	m.joining = x
	answered := true
	g.await("a join is answered, or begins a rebalance", func(s *side) error {
		c := map[*side]*call{g.firn: x.firn, g.kafka: x.kafka}[s]
		if c.answered() {
			return nil
		}
		if state := g.state(s); state != "PreparingRebalance" || len(g.members) == 1 {
			return fmt.Errorf("the group is %s\n%s", state, x)
		}
		answered = false
		return nil
	})
	if answered && g.joined(m) == kerr.MemberIDRequired.Code {
		g.join(m)
	}
}

// joined reads the answer to a member's JoinGroup.
func (g *classicGroup) joined(m *classicMember) (code int16) {
	resp := g.finish(m.joining).(*kmsg.JoinGroupResponse)
	m.id, m.joining = resp.MemberID, nil
	if resp.ErrorCode == 0 {
		g.generation = resp.Generation
		if len(resp.Members) > 0 {
			g.leader = m.id
		}
	}
	return resp.ErrorCode
}

func (g *classicGroup) state(s *side) string {
	resp, err := query[*kmsg.DescribeGroupsResponse](s, coordinatorOf(g.id), &kmsg.DescribeGroupsRequest{Groups: []string{g.id}})
	if err != nil {
		g.t.Fatal(err)
	}
	return resp.Groups[0].State
}

func (g *classicGroup) admit() {
	if len(g.members) == 4 {
		return
	}
	m := &classicMember{client: g.fresh("client"), protocols: g.drawProtocols()}
	if g.oneIn(3) {
		m.instance = new(g.fresh("instance"))
	}
	g.members = append(g.members, m)
	g.join(m)
}

func (g *classicGroup) rejoin() {
	if len(g.members) > 0 {
		m := pick(g.history, g.members...)
		m.protocols = pick(g.history, m.protocols, g.drawProtocols())
		g.join(m)
	}
}

// replace restarts a static member, whose former self then sends a heartbeat.
func (g *classicGroup) replace() {
	i := slices.IndexFunc(g.members, func(m *classicMember) bool { return m.instance != nil })
	if i < 0 {
		return
	}
	m := g.members[i]
	former := g.identity(m)
	m.id, m.protocols = "", pick(g.history, m.protocols, g.drawProtocols())
	g.join(m)
	if g.leader == former.member && m.joining == nil {
		g.leader = m.id
	}
	g.heartbeat(former)
}

// leave lets the leader go only if its successor is certain: Kafka takes the
// first in a hash table.
func (g *classicGroup) leave() {
	if len(g.members) == 0 {
		return
	}
	i := g.IntN(len(g.members))
	if g.members[i].id == g.leader && len(g.members) > 2 {
		i = (i + 1) % len(g.members)
	}
	m := g.members[i]
	g.members = slices.Delete(g.members, i, i+1)
	leaving := kmsg.LeaveGroupRequestMember{MemberID: m.id, InstanceID: m.instance, Reason: pick(g.history, nil, new("done"))}
	if m.instance != nil && g.oneIn(2) {
		leaving.MemberID = "" // as an operator removes it
	}
	req := &kmsg.LeaveGroupRequest{Version: g.version(kmsg.LeaveGroup), Group: g.id, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{leaving}}
	req.Members = append(req.Members, mostly(g.history, nil, req.Members, []kmsg.LeaveGroupRequestMember{{MemberID: "ghost"}})...)
	g.send(coordinatorOf(g.id), req)
}

// stabilize takes the group through what remains of a rebalance.
func (g *classicGroup) stabilize() {
	if g.state(g.kafka) == "PreparingRebalance" {
		g.probe(4, true)
		for _, m := range g.members {
			if m.joining == nil {
				m.joining = g.post(coordinatorOf(g.id), m.client, g.joinOf(m))
			}
		}
	}
	for _, m := range g.members {
		if m.joining != nil {
			g.joined(m)
		}
	}
	if g.state(g.kafka) != "CompletingRebalance" {
		return
	}
	g.probe(4, false)
	var syncs []*exchange
	for _, m := range g.members {
		req := g.syncOf(g.identity(m))
		for _, to := range g.members {
			if m.id == g.leader && !g.oneIn(6) {
				req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
					MemberID: mostly(g.history, to.id, "ghost"), MemberAssignment: fmt.Append(nil, "share of ", to.client),
				})
			}
		}
		syncs = append(syncs, g.post(coordinatorOf(g.id), m.client, req))
	}
	for _, x := range syncs {
		g.finish(x)
	}
}

func (g *classicGroup) identity(m *classicMember) identity {
	return identity{group: g.id, member: m.id, instance: m.instance, generation: g.generation}
}

func (g *classicGroup) syncOf(who identity) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Version: g.version(kmsg.SyncGroup), Group: who.group, Generation: who.generation, MemberID: who.member, InstanceID: who.instance,
		ProtocolType: &g.protocolType, Protocol: new(g.protocol()),
	}
}

// protocol returns the one that all members prefer, of those that all have.
func (g *classicGroup) protocol() string {
	if slices.ContainsFunc(g.members, func(m *classicMember) bool { return len(m.protocols) == 1 }) {
		return "range"
	}
	return "sticky"
}

func (g *classicGroup) heartbeat(who identity) {
	g.send(g.brokerFor(who.group), &kmsg.HeartbeatRequest{
		Version: g.version(kmsg.Heartbeat), Group: who.group, Generation: who.generation, MemberID: who.member, InstanceID: who.instance,
	})
}

// probe sends requests that are answered at once and leave the members as they
// are. A SyncGroup is one of them, unless the group awaits its assignment.
func (g *classicGroup) probe(n int, sync bool) {
	for range n {
		who := outsider(g.id)
		if len(g.members) > 0 && !g.oneIn(8) {
			who = g.identity(pick(g.history, g.members...))
		}
		switch who = g.distort(who); g.IntN(8) {
		case 0:
			g.heartbeat(who)
		case 1:
			pick(g.history, g.offsetCommit, g.commitInTransaction)(who)
		case 2:
			g.offsetFetch(who)
		case 3:
			g.refusedJoin(who)
		case 4:
			g.send(g.brokerFor(who.group), &kmsg.LeaveGroupRequest{
				Version: g.version(kmsg.LeaveGroup), Group: who.group, MemberID: "ghost",
				Members: some(g.history, func() kmsg.LeaveGroupRequestMember {
					return kmsg.LeaveGroupRequestMember{MemberID: "ghost", InstanceID: who.instance}
				}),
			})
		case 5:
			if req := g.syncOf(who); sync {
				req.ProtocolType, req.Protocol = mostly(g.history, req.ProtocolType, nil, new("other")), mostly(g.history, req.Protocol, nil, new("other"))
				g.send(g.brokerFor(who.group), req)
			}
		default:
			g.administer(g.id)
		}
	}
}

func (g *classicGroup) refusedJoin(who identity) {
	req := g.joinOf(&classicMember{id: who.member, instance: who.instance, protocols: g.drawProtocols()})
	broker := coordinatorOf(g.id)
	switch fault := g.IntN(7); {
	case fault == 0:
		req.Group = ""
	case fault == 1:
		broker = broker%brokers + 1
	case fault == 2:
		req.SessionTimeoutMillis = pick[int32](g.history, 5999, 0, -1, 1_800_001, math.MaxInt32)
	case fault == 3 && len(g.members) > 0: // Kafka lists a group that such a join creates only later.
		req.Protocols = nil
	case fault == 4 && len(g.members) > 0:
		req.ProtocolType = pick(g.history, "", "other")
	case fault == 5 && len(g.members) > 0:
		req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "other"}}
	default:
		req.MemberID = "ghost"
	}
	g.send(broker, req)
}
