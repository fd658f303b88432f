package classic

import "github.com/twmb/franz-go/pkg/kmsg"

// Description is a group as DescribeGroups shows it.
type Description struct {
	State, ProtocolType, Protocol string
	Members                       []kmsg.DescribeGroupsResponseGroupMember
}

// Describe leaves out the protocol and the members' metadata unless the group is stable.
func (g *Group) Describe() Description {
	d := Description{State: g.State(), ProtocolType: g.protocolType}
	if g.state == stable {
		d.Protocol = g.protocol
	}
	for _, m := range g.byAge() {
		out := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: m.client.Host}
		out.MemberAssignment = m.assignment
		if g.state == stable {
			out.ProtocolMetadata = m.metadata(g.protocol)
		}
		d.Members = append(d.Members, out)
	}
	return d
}
