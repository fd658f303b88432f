package classic

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

const (
	// noviceTimeout ends a new member's wait for its first answer. Its client may
	// have given up and joined again under another id.
	noviceTimeout = 5 * time.Minute
	// maxPending bounds a group's ids that are given out and not yet used.
	maxPending = 4096

	// The versions of JoinGroup that bring these features.
	rebalanceTimeoutSince = 1
	memberIDRequiredSince = 4
	skipAssignmentSince   = 9
)

// Joined answers a join. With an error it holds a MemberID at most.
type Joined struct {
	MemberID               string
	Generation             int32
	ProtocolType, Protocol string
	Leader                 string
	// Members is for the leader, which assigns to them unless told to SkipAssignment.
	Members        []kmsg.JoinGroupResponseMember
	SkipAssignment bool
}

// CheckJoin refuses a request that no group would take.
func (c *Config) CheckJoin(req *kmsg.JoinGroupRequest) error {
	if session := millis(req.SessionTimeoutMillis); session < c.MinSession || session > c.MaxSession {
		return kerr.InvalidSessionTimeout
	}
	longest := len(req.ProtocolType)
	if req.InstanceID != nil {
		longest = max(longest, len(*req.InstanceID))
	}
	for _, p := range req.Protocols {
		longest = max(longest, len(p.Name))
	}
	if longest > math.MaxInt16 { // the group's record could not hold it
		return kerr.InvalidRequest
	}
	return nil
}

// A join is a request on its way through a group.
type join struct {
	*kmsg.JoinGroupRequest
	client Client
	reply  *coordinator.Reply[Joined]
}

// Join takes a request that has passed CheckJoin, for a group that is not Gone. It
// answers now or when the join phase ends.
func (g *Group) Join(s *coordinator.Step, client Client, req *kmsg.JoinGroupRequest, reply *coordinator.Reply[Joined]) {
	j := join{req, client, reply}
	_, pending := g.pending[j.MemberID]
	switch {
	case !g.hasRoom(j):
		reply.Send(s, Joined{}, kerr.GroupMaxSizeReached)
		g.turnAway(s, j.MemberID)
	case !g.compatible(j):
		reply.Send(s, Joined{MemberID: j.MemberID}, kerr.InconsistentGroupProtocol)
	case j.MemberID == "" && j.InstanceID != nil:
		g.joinStatic(s, j)
	case j.MemberID == "" && j.Version >= memberIDRequiredSince:
		reply.Send(s, Joined{MemberID: g.reserveID(s.Now, j)}, kerr.MemberIDRequired)
	case j.MemberID == "":
		g.admit(s, j, newMemberID(client.ID))
	case pending && j.InstanceID == nil:
		delete(g.pending, j.MemberID)
		g.admit(s, j, j.MemberID)
	default:
		g.rejoin(s, j)
	}
}

// hasRoom counts only those who have joined in a rebalance, so a group that is over
// a lowered limit sheds the last to come. A static member that restarts has a place.
func (g *Group) hasRoom(j join) bool {
	m := g.members[j.MemberID]
	if j.MemberID == "" && j.InstanceID != nil {
		m = g.instances[*j.InstanceID]
	}
	if g.state == preparing {
		return g.joined < g.cfg.MaxSize || m != nil && m.joining != nil
	}
	return len(g.members) < g.cfg.MaxSize || m != nil
}

func (g *Group) turnAway(s *coordinator.Step, id string) {
	delete(g.pending, id)
	if m := g.members[id]; m != nil {
		g.remove(s, m)
	}
	g.endJoinsIfAllIn(s)
}

func (g *Group) compatible(j join) bool {
	if g.state == empty {
		return j.ProtocolType != "" && len(j.Protocols) > 0
	}
	return j.ProtocolType == g.protocolType &&
		slices.ContainsFunc(j.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return g.allSupport(p.Name) })
}

// reserveID makes room by forgetting any other id, whose client then asks anew. To
// refuse would let abandoned ids keep everyone out.
func (g *Group) reserveID(now time.Time, j join) string {
	if g.pending == nil {
		g.pending = map[string]time.Time{}
	}
	for other := range g.pending {
		if len(g.pending) < maxPending {
			break
		}
		delete(g.pending, other)
	}
	id := newMemberID(j.client.ID)
	g.pending[id] = g.wakeAt(now.Add(millis(j.SessionTimeoutMillis)))
	return id
}

func (g *Group) admit(s *coordinator.Step, j join, id string) {
	m := &member{id: id, instance: j.InstanceID, client: j.client, novice: true, sessionEnd: g.wakeAt(s.Now.Add(noviceTimeout))}
	g.add(m)
	g.protocolType, g.newcomers = j.ProtocolType, g.gathering
	g.enlist(s, j, m, "a member joined")
}

func (g *Group) rejoin(s *coordinator.Step, j join) {
	m, err := g.identify(j.MemberID, j.InstanceID)
	switch {
	case err != nil:
		j.reply.Send(s, Joined{MemberID: j.MemberID}, err)
	case g.state == preparing || !m.offers(j.JoinGroupRequest):
		g.enlist(s, j, m, "a member's subscription or protocols changed")
	case g.state == stable && m.id == g.leader: // it may have seen new partitions
		g.enlist(s, j, m, "the leader asked for it")
	default: // it has missed the answer
		g.renew(m, s.Now)
		j.reply.Send(s, g.welcome(m), nil)
	}
}

// enlist makes a member wait for the next generation.
func (g *Group) enlist(s *coordinator.Step, j join, m *member, reason string) {
	g.update(m, j)
	g.holdJoin(s, m, j.reply)
	g.rebalance(s, reason, m.id)
}

func (g *Group) update(m *member, j join) {
	g.setProtocols(m, protocolsOf(j.JoinGroupRequest))
	m.sessionTimeout, m.rebalanceTimeout = millis(j.SessionTimeoutMillis), millis(j.RebalanceTimeoutMillis)
	if j.Version < rebalanceTimeoutSince {
		m.rebalanceTimeout = m.sessionTimeout
	}
}

// joinStatic takes a static member that has just started.
func (g *Group) joinStatic(s *coordinator.Step, j join) {
	m, id := g.instances[*j.InstanceID], newMemberID(*j.InstanceID)
	if m == nil {
		g.admit(s, j, id)
		return
	}
	leader := g.leader
	if m.id == leader {
		g.leader = id
	}
	g.rename(s, m, id)
	g.update(m, j)
	m.client, m.novice = j.client, false
	g.renew(m, s.Now)
	// While completing, the leader may be assigning to the old id.
	if g.state != stable || g.vote() != g.protocol {
		g.enlist(s, j, m, "a static member restarted")
		return
	}

	// If the write is refused, nobody learns the new id, and the next try replaces it.
	g.write(s, g.snapshot(s.Now, func(m *member) []byte { return m.assignment }))
	g.topics = g.subscribed()
	answer := g.welcome(m)
	if j.Version >= skipAssignmentSince {
		answer.SkipAssignment = m.id == g.leader
	} else { // A leader that does not know itself assigns nothing.
		answer.Leader, answer.Members = leader, nil
	}
	j.reply.Send(s, answer, nil)
}

// welcome returns a member's view of the present generation.
func (g *Group) welcome(m *member) Joined {
	answer := Joined{MemberID: m.id, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader}
	if m.id == g.leader {
		for _, m := range g.byAge() {
			answer.Members = append(answer.Members, kmsg.JoinGroupResponseMember{
				MemberID: m.id, InstanceID: m.instance, ProtocolMetadata: m.metadata(g.protocol),
			})
		}
	}
	return answer
}
