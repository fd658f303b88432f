package security

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	joined     = (*scene).join
	committed  = (*scene).commit
	subscribed = (*scene).subscribe

	readsGroup = []need{onGroup(opRead)}
)

var groupCases = []aclCase{
	{key: kmsg.FindCoordinator, how: "of a group", needs: []need{onGroup(opDescribe)}, reveals: theText("127.0.0.1"),
		request: func(s *scene) kmsg.Request {
			return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.group, CoordinatorKeys: []string{s.group}}
		}},
	{key: kmsg.JoinGroup, below: 4, needs: readsGroup, request: joinGroup, changes: true},
	{key: kmsg.JoinGroup, how: "for a member id", from: 4, needs: readsGroup, request: joinGroup, outcome: kerr.MemberIDRequired},
	{key: kmsg.SyncGroup, needs: readsGroup, prepare: joined, reveals: theText(hidden), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.SyncGroupRequest{
				Group: s.group, MemberID: s.member, Generation: s.generation, ProtocolType: new("test"), Protocol: new("any"),
				GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: s.member, MemberAssignment: []byte(hidden)}},
			}
		}},
	{key: kmsg.Heartbeat, needs: readsGroup, prepare: joined,
		request: func(s *scene) kmsg.Request {
			return &kmsg.HeartbeatRequest{Group: s.group, MemberID: s.member, Generation: s.generation}
		}},
	{key: kmsg.LeaveGroup, needs: readsGroup, prepare: joined, changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.LeaveGroupRequest{Group: s.group, MemberID: s.member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.member}}}
		}},
	{key: kmsg.DescribeGroups, needs: []need{onGroup(opDescribe)}, prepare: joined, reveals: theMember,
		request: func(s *scene) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: []string{s.group}} }},
	{key: kmsg.ListGroups, needs: []need{onGroup(opDescribe).orFiltered()}, instead: []need{onCluster(opDescribe)},
		prepare: committed, request: bare(kmsg.ListGroups), reveals: theGroup},
	{key: kmsg.ListGroups, how: "by the cluster's ACL", needs: []need{onCluster(opDescribe).orFiltered()}, instead: []need{onGroup(opDescribe)},
		prepare: committed, request: bare(kmsg.ListGroups), reveals: theGroup},
	{key: kmsg.DeleteGroups, needs: []need{onGroup(opDelete)}, prepare: committed, changes: true,
		request: func(s *scene) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: []string{s.group}} }},

	{key: kmsg.ConsumerGroupHeartbeat, needs: []need{onGroup(opRead), onTopic(opDescribe)}, request: consumerHeartbeat, reveals: theTopicID, changes: true},
	{key: kmsg.ConsumerGroupDescribe, needs: []need{onGroup(opDescribe), onTopic(opDescribe)}, prepare: subscribed, reveals: theTopic,
		request: func(s *scene) kmsg.Request { return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}} }},

	{key: kmsg.OffsetCommit, needs: []need{onGroup(opRead), onTopic(opRead)}, request: offsetCommit, changes: true},
	{key: kmsg.OffsetFetch, needs: []need{onGroup(opDescribe), onTopic(opDescribe)}, prepare: committed, reveals: theText(hidden),
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetFetchRequest{
				Group: s.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
				Groups: []kmsg.OffsetFetchRequestGroup{
					{Group: s.group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []int32{0}}}},
				},
			}
		}},
	{key: kmsg.OffsetFetch, how: "of all", from: 2, needs: []need{onGroup(opDescribe), onTopic(opDescribe).orFiltered()}, prepare: committed, reveals: theText(hidden),
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Group: s.group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: s.group, MemberEpoch: -1}}}
		}},
	{key: kmsg.OffsetDelete, needs: []need{onGroup(opDelete), onTopic(opRead)}, prepare: committed, changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetDeleteRequest{Group: s.group, Topics: []kmsg.OffsetDeleteRequestTopic{
				{Topic: s.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
			}}
		}},
}

func joinGroup(s *scene) kmsg.Request {
	return &kmsg.JoinGroupRequest{
		Group: s.group, SessionTimeoutMillis: longMillis, RebalanceTimeoutMillis: longMillis,
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	}
}

func consumerHeartbeat(s *scene) kmsg.Request {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: s.group, MemberID: "member", RebalanceTimeoutMillis: longMillis,
		SubscribedTopicNames: []string{s.topic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func offsetCommit(s *scene) kmsg.Request {
	return &kmsg.OffsetCommitRequest{Group: s.group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Timestamp: -1, Metadata: new(hidden)}}},
	}}
}
