package console

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/status"
)

// These keep a request about many groups within a broker's limits.
const (
	groupsPerRequest  = 500
	idBytesPerRequest = 64 << 10
)

// coordinator is what one broker says of its groups.
type coordinator struct {
	id     int32
	groups []*foundGroup
	err    error // why there may be more
}

// foundGroup is a group of either protocol.
type foundGroup struct {
	kmsg.ListGroupsResponseGroup
	assignor  string
	members   []member
	owners    map[status.PartitionID]string
	committed map[status.PartitionID]int64
}

func newGroup(listed kmsg.ListGroupsResponseGroup) *foundGroup {
	return &foundGroup{ListGroupsResponseGroup: listed, owners: map[status.PartitionID]string{}, committed: map[status.PartitionID]int64{}}
}

func (c *coordinator) ask(ctx context.Context, conn *peer.Conn) error {
	var listed kmsg.ListGroupsResponse
	if err := conn.Do(ctx, &kmsg.ListGroupsRequest{Version: 5}, &listed); err != nil {
		return err
	}
	b, size := batch{}, 0
	for i, g := range listed.Groups {
		b[g.Group] = newGroup(g)
		if size += len(g.Group); len(b) < groupsPerRequest && size < idBytesPerRequest && i < len(listed.Groups)-1 {
			continue
		}
		for _, step := range []func(context.Context, *peer.Conn) error{b.fetchOffsets, b.describeClassic, b.describeConsumer} {
			if err := step(ctx, conn); err != nil {
				return err
			}
		}
		for _, g := range b {
			c.groups = append(c.groups, g)
		}
		b, size = batch{}, 0
	}
	return kerr.ErrorForCode(listed.ErrorCode)
}

// A batch is the groups, by id, that are asked about together.
type batch map[string]*foundGroup

// answered returns the group that an answer is about. One that has gone since it was
// listed is no fault: its answer is empty.
func (b batch) answered(id string, code int16) (*foundGroup, error) {
	if err := kerr.ErrorForCode(code); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	if b[id] == nil {
		return nil, fmt.Errorf("it answers about the group %q, which was not asked for", id)
	}
	return b[id], nil
}

// active returns the ids of the groups of one protocol that have members.
func (b batch) active(protocol string) (ids []string) {
	for id, g := range b {
		if g.isActive(protocol) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (b batch) fetchOffsets(ctx context.Context, conn *peer.Conn) error {
	req := &kmsg.OffsetFetchRequest{Version: 8}
	for id := range b {
		req.Groups = append(req.Groups, kmsg.OffsetFetchRequestGroup{Group: id})
	}
	var resp kmsg.OffsetFetchResponse
	if err := conn.Do(ctx, req, &resp); err != nil {
		return err
	}
	for _, answer := range resp.Groups {
		g, err := b.answered(answer.Group, answer.ErrorCode)
		if err != nil {
			return err
		}
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 {
					g.commit(t.Topic, p.Partition, p.Offset)
				}
			}
		}
	}
	return nil
}

func (b batch) describeClassic(ctx context.Context, conn *peer.Conn) error {
	var resp kmsg.DescribeGroupsResponse
	if err := conn.Do(ctx, &kmsg.DescribeGroupsRequest{Version: 5, Groups: b.active("classic")}, &resp); err != nil {
		return err
	}
	for _, answer := range resp.Groups {
		g, err := b.answered(answer.Group, answer.ErrorCode)
		if err != nil {
			return err
		}
		g.joinClassic(answer.ProtocolType, answer.Protocol, answer.Members)
	}
	return nil
}

func (b batch) describeConsumer(ctx context.Context, conn *peer.Conn) error {
	var resp kmsg.ConsumerGroupDescribeResponse
	if err := conn.Do(ctx, &kmsg.ConsumerGroupDescribeRequest{Groups: b.active("consumer")}, &resp); err != nil {
		return err
	}
	for _, answer := range resp.Groups {
		g, err := b.answered(answer.Group, answer.ErrorCode)
		if err != nil {
			return err
		}
		g.joinConsumer(answer)
	}
	return nil
}

func (g *foundGroup) isActive(protocol string) bool {
	return g.GroupType == protocol && g.GroupState != "Empty"
}

func (g *foundGroup) commit(topic string, index int32, offset int64) {
	if offset >= 0 {
		g.committed[status.PartitionID{Topic: topic, Index: index}] = offset
	}
}

func (g *foundGroup) joinClassic(protocolType, assignor string, members []kmsg.DescribeGroupsResponseGroupMember) {
	g.assignor = assignor
	for _, m := range members {
		g.join(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		var assigned kmsg.ConsumerMemberAssignment
		if protocolType == "consumer" && assigned.ReadFrom(m.MemberAssignment) == nil {
			for _, t := range assigned.Topics {
				g.assign(t.Topic, t.Partitions)
			}
		}
	}
}

func (g *foundGroup) joinConsumer(described kmsg.ConsumerGroupDescribeResponseGroup) {
	g.assignor = described.AssignorName
	for _, m := range described.Members {
		g.join(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		for _, t := range m.Assignment.TopicPartitions {
			g.assign(t.Topic, t.Partitions)
		}
	}
}

func (g *foundGroup) join(id string, instance *string, client, host string) {
	g.members = append(g.members, member{ID: id, Instance: instance, Client: client, Host: strings.TrimPrefix(host, "/")})
}

// assign gives partitions to the member that joined last.
func (g *foundGroup) assign(topic string, indexes []int32) {
	m := &g.members[len(g.members)-1]
	m.Partitions += len(indexes)
	for _, index := range indexes {
		g.owners[status.PartitionID{Topic: topic, Index: index}] = m.ID
	}
}
