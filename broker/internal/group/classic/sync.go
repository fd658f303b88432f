package classic

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Assigned answers a sync.
type Assigned struct {
	ProtocolType, Protocol string
	Assignment             []byte
}

// Sync answers with a member's assignment, once the leader has brought it.
func (g *Group) Sync(s *coordinator.Step, req *kmsg.SyncGroupRequest, reply *coordinator.Reply[Assigned]) {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		reply.Send(s, Assigned{}, err)
	case differs(req.ProtocolType, g.protocolType) || differs(req.Protocol, g.protocol):
		reply.Send(s, Assigned{}, kerr.InconsistentGroupProtocol)
	case g.state == preparing:
		reply.Send(s, Assigned{}, kerr.RebalanceInProgress)
	case g.state == stable:
		m.owesSync = false
		g.renew(m, s.Now)
		reply.Send(s, Assigned{g.protocolType, g.protocol, m.assignment}, nil)
	default:
		m.answerSync(s, Assigned{}, kerr.RebalanceInProgress) // one that it has given up on
		m.owesSync, m.syncing = false, reply
		if m.id == g.leader {
			g.distribute(s, req.GroupAssignment)
		}
	}
}

func differs(claimed *string, actual string) bool { return claimed != nil && *claimed != actual }

// distribute writes the leader's assignment, and answers those who wait for it. The
// group is stable once the record is applied. If it is refused, all the answers fail
// with it, and the generation is still open to an assignment.
func (g *Group) distribute(s *coordinator.Step, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	parts := make(map[string][]byte, len(g.members))
	for _, a := range assignments {
		parts[a.MemberID] = a.MemberAssignment
	}
	g.write(s, g.snapshot(s.Now, func(m *member) []byte { return parts[m.id] }))
	for _, m := range g.members {
		if m.syncing != nil {
			m.answerSync(s, Assigned{g.protocolType, g.protocol, bytes.Clone(parts[m.id])}, nil)
			g.renew(m, s.Now)
		}
	}
}

// answerSync does nothing if the member has no sync waiting.
func (m *member) answerSync(s *coordinator.Step, answer Assigned, err error) {
	if m.syncing != nil {
		m.syncing.Send(s, answer, err)
		m.syncing = nil
	}
}

// expireSyncs removes the members that have not asked for their assignment, however
// alive they are.
func (g *Group) expireSyncs(s *coordinator.Step) {
	g.phaseEnd = time.Time{}
	before := len(g.members)
	for _, m := range g.members {
		if m.owesSync {
			g.expel(s, m, "it did not sync within the rebalance timeout")
		}
	}
	if len(g.members) < before || g.state == completing {
		g.rebalance(s, "the time for syncs ran out", "")
	}
}
