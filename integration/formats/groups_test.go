package formats

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// These change groups, and note in the site's contents what should come of it. They
// send the requests themselves, since a consumer that is closed leaves its group.

const sessionMillis = 30 * 60 * 1000

func (s *site) group(id string) *group {
	if s.Groups[id] == nil {
		s.Groups[id] = &group{Offsets: map[string]committed{}}
	}
	return s.Groups[id]
}

// joinClassic gives a classic group a static member that has all of a topic.
func (s *site) joinClassic(id, topic string) {
	s.t.Helper()
	instance, subscription := "only", kmsg.ConsumerMemberMetadata{Topics: []string{topic}}
	joined := ask(s, s.client, &kmsg.JoinGroupRequest{
		Group: id, InstanceID: &instance, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}, func(resp *kmsg.JoinGroupResponse) int16 { return resp.ErrorCode })

	m := &member{Protocol: "classic", ID: joined.MemberID, Generation: joined.Generation, Assigned: s.allOf(topic)}
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: m.Assigned[topic]}}}
	ask(s, s.client, &kmsg.SyncGroupRequest{
		Group: id, Generation: m.Generation, MemberID: m.ID, InstanceID: &instance, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.ID, MemberAssignment: assignment.AppendTo(nil)}},
	}, func(resp *kmsg.SyncGroupResponse) int16 { return resp.ErrorCode })
	s.group(id).Member = m
}

// joinConsumer gives a group of the consumer protocol a member that has all of two
// topics, one by its name and one by a pattern.
func (s *site) joinConsumer(id, named, matched string) {
	s.t.Helper()
	m := &member{Protocol: "consumer", ID: "only", Assigned: s.allOf(named, matched)}
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.RebalanceTimeoutMillis = id, m.ID, 60_000
	req.SubscribedTopicNames, req.SubscribedTopicRegex = []string{named}, new(matched[:3]+".*")
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	harness.Eventually(s.t, "the member has both topics", func() error {
		resp := ask(s, s.client, req, func(resp *kmsg.ConsumerGroupHeartbeatResponse) int16 { return resp.ErrorCode })
		if req.MemberEpoch = resp.MemberEpoch; resp.Assignment == nil || len(resp.Assignment.Topics) < len(m.Assigned) {
			return fmt.Errorf("it has %+v", resp.Assignment)
		}
		return nil
	})
	m.Generation, s.group(id).Member = req.MemberEpoch, m
}

func (s *site) allOf(topics ...string) map[string][]int32 {
	all := map[string][]int32{}
	for _, name := range topics {
		for number := range int32(len(s.Topics[name].Partitions)) {
			all[name] = append(all[name], number)
		}
	}
	return all
}

// position returns an offset to commit at the end of a topic's first partition.
func (s *site) position(topic string) committed {
	end := s.Topics[topic].Partitions[0].End
	return committed{Offset: end, LeaderEpoch: s.describe(topic).Partitions[0].LeaderEpoch, Metadata: fmt.Sprint("up to ", end)}
}

// commit stores a group's position in a topic, as its member if it has one. A client
// that is kept to version 4 also asks for an expiry, and can give no leader epoch.
func (s *site) commit(client *kgo.Client, id, topic string) {
	s.t.Helper()
	g, at := s.group(id), s.position(topic)
	req := &kmsg.OffsetCommitRequest{Group: id, Generation: -1, RetentionTimeMillis: 24 * 60 * 60 * 1000}
	if g.Member != nil {
		req.MemberID, req.Generation = g.Member.ID, g.Member.Generation
	}
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, TopicID: s.describe(topic).TopicID,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: at.Offset, LeaderEpoch: at.LeaderEpoch, Metadata: &at.Metadata}},
	}}
	resp := ask(s, client, req, func(resp *kmsg.OffsetCommitResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
	if resp.Version <= 4 {
		at.LeaderEpoch = -1
	}
	g.Offsets[topic+" 0"] = at
}

func (s *site) deleteGroup(id string) {
	s.t.Helper()
	ask(s, s.client, &kmsg.DeleteGroupsRequest{Groups: []string{id}}, func(resp *kmsg.DeleteGroupsResponse) int16 { return resp.Groups[0].ErrorCode })
	clear(s.Groups[id].Offsets)
}

// memberOf returns a group's only member, as the coordinator describes it.
func (s *site) memberOf(id, protocol string) *member {
	s.t.Helper()
	m := &member{Protocol: protocol, Assigned: map[string][]int32{}}
	if protocol == "classic" {
		g := ask(s, s.client, &kmsg.DescribeGroupsRequest{Groups: []string{id}},
			func(resp *kmsg.DescribeGroupsResponse) int16 { return resp.Groups[0].ErrorCode }).Groups[0]
		s.expectOneStableMember(id, g.State, len(g.Members))
		var assignment kmsg.ConsumerMemberAssignment
		harness.Check(s.t, assignment.ReadFrom(g.Members[0].MemberAssignment))
		for _, t := range assignment.Topics {
			m.Assigned[t.Topic] = t.Partitions
		}
		// No request tells the generation, but a heartbeat of another is refused.
		m.ID, m.Generation = g.Members[0].MemberID, s.Groups[id].Member.Generation
		ask(s, s.client, &kmsg.HeartbeatRequest{Group: id, MemberID: m.ID, Generation: m.Generation},
			func(resp *kmsg.HeartbeatResponse) int16 { return resp.ErrorCode })
		return m
	}
	g := ask(s, s.client, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{id}},
		func(resp *kmsg.ConsumerGroupDescribeResponse) int16 { return resp.Groups[0].ErrorCode }).Groups[0]
	s.expectOneStableMember(id, g.State, len(g.Members))
	m.ID, m.Generation = g.Members[0].MemberID, g.Members[0].MemberEpoch
	for _, t := range g.Members[0].Assignment.TopicPartitions {
		m.Assigned[t.Topic] = slices.Sorted(slices.Values(t.Partitions))
	}
	return m
}

func (s *site) expectOneStableMember(id, state string, members int) {
	s.t.Helper()
	if state != "Stable" || members != 1 {
		s.t.Fatalf("group %s is %s, with %d members", id, state, members)
	}
}

// offsetsOf returns a group's offsets, as the coordinator has them.
func (s *site) offsetsOf(id string) map[string]committed {
	s.t.Helper()
	offsets := map[string]committed{}
	harness.Eventually(s.t, "the offsets of "+id+" are fetched", func() error {
		fetched, err := s.Admin().FetchOffsets(harness.Context(s.t), id)
		for _, o := range fetched.Sorted() {
			offsets[fmt.Sprint(o.Topic, " ", o.Partition)] = committed{o.At, o.LeaderEpoch, o.Metadata}
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return errors.Join(err, fetched.Error())
	})
	return offsets
}
