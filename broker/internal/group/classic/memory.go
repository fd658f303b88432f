package classic

import "github.com/twmb/franz-go/pkg/kmsg"

// About what each of these takes, beside the strings and bytes that its client chose.
const (
	memberBytes   = 1 << 10
	pendingBytes  = 128 + maxIDPrefix
	protocolBytes = 96
)

// Bytes estimates the memory of the group's members, pending ones included.
func (g *Group) Bytes() int {
	if len(g.members)+len(g.pending) == 0 {
		return 0
	}
	n := len(g.id) + len(g.stored) + len(g.pending)*pendingBytes
	for _, m := range g.members {
		n += m.joinedBytes() + len(m.assignment)
	}
	return n
}

func (m *member) joinedBytes() int {
	n := memberBytes + len(m.client.ID) + lenOf(m.instance)
	for _, p := range m.protocols {
		n += protocolBytes + len(p.name) + len(p.metadata)
	}
	return n
}

// JoinBytes estimates the memory of the member that a join describes.
func JoinBytes(client Client, req *kmsg.JoinGroupRequest) int {
	n := memberBytes + len(client.ID) + lenOf(req.InstanceID)
	for _, p := range req.Protocols {
		n += protocolBytes + len(p.Name) + len(p.Metadata)
	}
	return n
}

// JoinGrowth is how much of that the group does not hold yet.
func (g *Group) JoinGrowth(client Client, req *kmsg.JoinGroupRequest) int {
	m := g.members[req.MemberID]
	if req.InstanceID != nil {
		m = g.instances[*req.InstanceID]
	}
	if m == nil {
		return JoinBytes(client, req)
	}
	return JoinBytes(client, req) - m.joinedBytes()
}

// SyncGrowth is how much larger a sync's assignments are than those that they replace.
func (g *Group) SyncGrowth(req *kmsg.SyncGroupRequest) (n int) {
	if g.state != completing || req.MemberID != g.leader {
		return 0
	}
	for _, a := range req.GroupAssignment {
		if g.members[a.MemberID] != nil {
			n += len(a.MemberAssignment)
		}
	}
	for _, m := range g.members {
		n -= len(m.assignment)
	}
	return n
}

func lenOf(s *string) int {
	if s == nil {
		return 0
	}
	return len(*s)
}
