package consumer

import (
	"unique"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// About what each of these takes, beside the strings that its client chose.
const (
	memberBytes    = 1 << 10
	partitionBytes = 48
)

// Bytes estimates the memory of the group's members.
func (g *Group) Bytes() (n int) {
	seen := map[unique.Handle[string]]bool{} // Members with the same topics share their names.
	for _, m := range g.members {
		n += memberBytes + len(m.id) + m.bytes() + partitionBytes*(len(m.target)+len(m.assigned)+len(m.revoking))
		if seen[m.packedNames] {
			n -= len(m.packedNames.Value())
		}
		seen[m.packedNames] = true
	}
	return n + partitionBytes*len(g.holders)
}

func (p profile) bytes() int {
	return len(p.instance) + len(p.rack) + len(p.client.ID) + len(p.packedNames.Value()) + len(p.pattern)
}

// Growth estimates what a heartbeat adds to that. The group may be nil.
func (g *Group) Growth(client Client, req *kmsg.ConsumerGroupHeartbeatRequest) int {
	var m *member
	if g != nil {
		if m = g.members[req.MemberID]; m == nil {
			m = g.statics[orEmpty(req.InstanceID)]
		}
	}
	switch {
	case m != nil && req.MemberEpoch >= joinEpoch:
		return m.updated(client, req).bytes() - m.bytes()
	case req.MemberEpoch == joinEpoch:
		return memberBytes + len(req.MemberID) + newMember("").updated(client, req).bytes()
	}
	return 0
}
