package classic

import "github.com/twmb/franz-go/pkg/kmsg"

// Description is a group as DescribeGroups shows it.
type Description struct {
	State, ProtocolType, Protocol string
	Members                       []kmsg.DescribeGroupsResponseGroupMember
}

// Describe leaves out the protocol, the metadata and the assignments unless the
// group is stable.
func (g *Group) Describe() Description {
	d := Description{State: g.State(), ProtocolType: g.protocolType}
	if g.state == stable {
		d.Protocol = g.protocol
	}
	for _, m := range g.byAge() {
		out := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: m.client.Host}
		if g.state == stable {
			out.ProtocolMetadata, out.MemberAssignment = m.metadata(g.protocol), m.assignment
		}
		d.Members = append(d.Members, out)
	}
	return d
}
