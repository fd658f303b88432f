package group

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/classic"
	"github.com/firn/firn/broker/internal/group/consumer"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
)

var classicKind = &kind{name: "classic", records: []int16{classic.RecordType}, make: func(m *machine, id string) protocol {
	return classic.New(id, m.classicConfig(), m.Logger)
}}

func (s *shared) classicConfig() *classic.Config { return (*classic.Config)(&s.Settings.Classic) }

// errCreated asks for a join to be made again, now that its group is stored. Creating
// is a step of its own because a refused write undoes it, and would strand a join
// that waited in the group.
var errCreated = errors.New("the group has been created")

// Join adds a member to a classic group or to its next generation, and waits for that.
func (c *Coordinator) Join(ctx context.Context, client classic.Client, req *kmsg.JoinGroupRequest) (classic.Joined, error) {
	if req.Group == "" {
		return classic.Joined{MemberID: req.MemberID}, kerr.InvalidGroupID
	}
	if err := c.classicConfig().CheckJoin(req); err != nil {
		return classic.Joined{MemberID: req.MemberID}, err
	}
	c.census()
	for {
		joined, err := ask(ctx, c, req.Group, func(m *machine, s *coordinator.Step, reply *coordinator.Reply[classic.Joined]) {
			m.join(s, client, req, reply)
		})
		if errors.Is(err, kerr.GroupMaxSizeReached) {
			err = limit.ClassicGroupSize.Exceeded(meta.Refuse(kerr.GroupMaxSizeReached,
				"group %.100q has %d members, which is group.max.size", req.Group, c.Settings.Classic.MaxSize))
		}
		if !errors.Is(err, errCreated) {
			return joined, err
		}
	}
}

func (m *machine) join(s *coordinator.Step, client classic.Client, req *kmsg.JoinGroupRequest, reply *coordinator.Reply[classic.Joined]) {
	members, ok := membersOf[*classic.Group](m, req.Group)
	growth := len(req.Group) + classic.JoinBytes(client, req)
	if ok {
		growth = members.JoinGrowth(client, req)
	}
	if err := m.grow(growth); err != nil {
		reply.Send(s, classic.Joined{MemberID: req.MemberID}, err)
		return
	}
	if ok {
		members.Join(s, client, req, reply)
		return
	}
	switch g := m.find(req.Group); {
	case g != nil && !g.empty():
		reply.Send(s, classic.Joined{}, kerr.InconsistentGroupProtocol)
	case req.MemberID != "":
		reply.Send(s, classic.Joined{MemberID: req.MemberID}, kerr.UnknownMemberID)
	default:
		members, _ := claim[*classic.Group](m, s, req.Group, classicKind)
		members.Create(s)
		reply.Send(s, classic.Joined{}, errCreated)
	}
}

// askClassic is ask for a request that only a member of a classic group can make.
func askClassic[T any](ctx context.Context, c *Coordinator, id string, handle func(*classic.Group, *coordinator.Step, *coordinator.Reply[T])) (none T, err error) {
	if id == "" {
		return none, kerr.InvalidGroupID
	}
	return ask(ctx, c, id, func(m *machine, s *coordinator.Step, reply *coordinator.Reply[T]) {
		if members, ok := membersOf[*classic.Group](m, id); ok {
			handle(members, s, reply)
		} else {
			reply.Send(s, none, kerr.UnknownMemberID)
		}
	})
}

// Sync waits for a classic member's assignment.
func (c *Coordinator) Sync(ctx context.Context, req *kmsg.SyncGroupRequest) (classic.Assigned, error) {
	return askClassic(ctx, c, req.Group, func(g *classic.Group, s *coordinator.Step, reply *coordinator.Reply[classic.Assigned]) {
		if err := c.grow(g.SyncGrowth(req)); err != nil {
			reply.Send(s, classic.Assigned{}, err)
			return
		}
		g.Sync(s, req, reply)
	})
}

// Heartbeat renews a classic member's session.
func (c *Coordinator) Heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) error {
	_, err := askClassic(ctx, c, req.Group, func(g *classic.Group, s *coordinator.Step, reply *coordinator.Reply[struct{}]) {
		reply.Send(s, struct{}{}, g.Heartbeat(s, req))
	})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) { // Its session begins when the load ends.
		return nil
	}
	return err
}

// Leave removes members from a group of either protocol, and returns the outcome for each.
func (c *Coordinator) Leave(ctx context.Context, id string, leavers []kmsg.LeaveGroupRequestMember) ([]error, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	return call(ctx, c, id, func(m *machine, s *coordinator.Step) ([]error, error) {
		if members, ok := membersOf[*classic.Group](m, id); ok {
			return members.Leave(s, leavers), nil
		}
		if members, ok := membersOf[*consumer.Group](m, id); ok {
			return members.Evict(s, leavers), nil
		}
		return slices.Repeat([]error{kerr.UnknownMemberID}, len(leavers)), nil
	})
}

// DescribeClassic fails with GROUP_ID_NOT_FOUND for a group of another protocol too.
func (c *Coordinator) DescribeClassic(ctx context.Context, id string) (classic.Description, error) {
	return call(ctx, c, id, func(m *machine, _ *coordinator.Step) (classic.Description, error) {
		if members, ok := membersOf[*classic.Group](m, id); ok {
			return members.Describe(), nil
		}
		switch g := m.find(id); {
		case g == nil:
			return classic.Description{}, meta.Refuse(kerr.GroupIDNotFound, "Group %s not found.", id)
		case g.members.kind != nil:
			return classic.Description{}, meta.Refuse(kerr.GroupIDNotFound, "Group %s is not a classic group.", id)
		default:
			return classic.Description{State: "Empty"}, nil
		}
	})
}
