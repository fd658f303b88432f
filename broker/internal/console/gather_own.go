package console

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	grouping "github.com/firn/firn/broker/internal/group"
)

// read is ask for this broker's own groups. It takes no connection, since a broker
// without peers has no login.
func (c *coordinator) read(ctx context.Context, groups *grouping.Coordinator) error {
	listings, incomplete := groups.List(ctx)
	for _, l := range listings {
		g := newGroup(kmsg.ListGroupsResponseGroup{Group: l.ID, ProtocolType: l.ProtocolType, GroupState: l.State, GroupType: l.Type})
		if err := g.read(ctx, groups); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		c.groups = append(c.groups, g)
	}
	return incomplete
}

func (g *foundGroup) read(ctx context.Context, groups *grouping.Coordinator) error {
	offsets, err := groups.Fetch(ctx, grouping.Fetch{Group: g.Group, MemberEpoch: -1, All: true})
	if err != nil {
		return err
	}
	for _, o := range offsets {
		g.commit(o.Topic, o.Index, o.Offset)
	}
	switch {
	case g.isActive("classic"):
		d, err := groups.DescribeClassic(ctx, g.Group)
		g.joinClassic(d.ProtocolType, d.Protocol, d.Members)
		return err
	case g.isActive("consumer"):
		d, err := groups.DescribeConsumer(ctx, g.Group)
		g.joinConsumer(d)
		return err
	}
	return nil
}
