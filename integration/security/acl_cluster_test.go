package security

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	describesCluster = []need{onCluster(opDescribe)}
	altersCluster    = []need{onCluster(opAlter)}
)

var clusterCases = []aclCase{
	// Anyone may list the brokers. The operations are a set with only the bit of Describe.
	{key: kmsg.DescribeCluster, needs: []need{onCluster(opDescribe).orFiltered()}, reveals: theText("\x00\x00\x00\x01\x00\x00"),
		request: func(*scene) kmsg.Request {
			return &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}
		}},
	{key: kmsg.DescribeLogDirs, how: "with no error code", below: 3, needs: []need{onCluster(opDescribe).orFiltered()}, request: bare(kmsg.DescribeLogDirs), reveals: theTopic},
	{key: kmsg.DescribeLogDirs, from: 3, needs: describesCluster, request: bare(kmsg.DescribeLogDirs), reveals: theTopic},
	{key: kmsg.AlterReplicaLogDirs, needs: altersCluster,
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: s.LogDirs()[0], Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: s.topic, Partitions: []int32{0}}}},
			}}
		}},
	{key: kmsg.ElectLeaders, needs: altersCluster, outcome: kerr.ElectionNotNeeded,
		request: func(s *scene) kmsg.Request {
			return &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
		}},
	{key: kmsg.AlterPartitionAssignments, needs: altersCluster,
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: s.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}}},
			}}
		}},
	{key: kmsg.ListPartitionReassignments, needs: describesCluster, request: bare(kmsg.ListPartitionReassignments)},
	{key: kmsg.UnregisterBroker, needs: altersCluster, outcome: kerr.BrokerIDNotRegistered,
		request: func(*scene) kmsg.Request { return &kmsg.UnregisterBrokerRequest{BrokerID: 2} }},

	{key: kmsg.DescribeACLs, needs: describesCluster, prepare: func(s *scene) { s.at(1, createACL(s)) }, request: describeACLs, reveals: theGroup},
	{key: kmsg.CreateACLs, needs: altersCluster, request: createACL, changes: true},
	{key: kmsg.DeleteACLs, needs: altersCluster, prepare: func(s *scene) { s.at(1, createACL(s)) }, reveals: theGroup, changes: true,
		request: func(*scene) kmsg.Request {
			return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{aclsOf(new("User:reader"))}}
		}},
	{key: kmsg.DescribeClientQuotas, needs: []need{onCluster(opDescribeConfigs)}, prepare: func(s *scene) { s.as(setQuota(s)) },
		request: bare(kmsg.DescribeClientQuotas), reveals: theGroup},
	{key: kmsg.AlterClientQuotas, needs: []need{onCluster(opAlterConfigs)}, request: setQuota, changes: true},
	{key: kmsg.DescribeUserSCRAMCredentials, needs: describesCluster, prepare: func(s *scene) { s.as(addUser(s)) },
		request: bare(kmsg.DescribeUserSCRAMCredentials), reveals: theGroup},
	{key: kmsg.AlterUserSCRAMCredentials, needs: altersCluster, request: addUser, changes: true},

	{key: privateStatus, how: "status", needs: describesCluster, instead: []need{onCluster(opClusterAction)}, request: askStatus, reveals: theTopic},
	{key: privateStatus, how: "status for a console", needs: []need{onCluster(opClusterAction)}, instead: describesCluster, request: askStatus, reveals: theTopic},
	{key: privateProbe, how: "probe", needs: []need{onCluster(opClusterAction)}, reveals: theText(`"last_epoch"`),
		request: func(s *scene) kmsg.Request {
			return &opaque{key: privateProbe, body: kbin.AppendUuid(kbin.AppendArrayLen(nil, 1), s.topicID)}
		}},
	{key: privateForecast, how: "forecast", needs: []need{onTopic(opDescribe), onTopic(opDescribeConfigs)}, reveals: theText("retention.ms"),
		request: func(s *scene) kmsg.Request {
			return &opaque{key: privateForecast, body: kbin.AppendArrayLen(kbin.AppendString(nil, s.topic), 0)}
		}},
}

func askStatus(*scene) kmsg.Request {
	return &opaque{key: privateStatus, body: kbin.AppendArrayLen(nil, 0)}
}

func describeACLs(*scene) kmsg.Request {
	return &kmsg.DescribeACLsRequest{
		Version: 1, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func createACL(s *scene) kmsg.Request {
	a := s.acl("reader", kmsg.ACLPermissionTypeAllow, onGroup(opRead))
	a.ResourceName, a.ResourcePatternType = s.group, kmsg.ACLResourcePatternTypeLiteral
	return &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{a}}
}

// setQuota and addUser name their user after the scene's group, which no other scene has.
func setQuota(s *scene) kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.group}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1000}},
	}}}
}

func addUser(s *scene) kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: s.group, Mechanism: 1, Iterations: 4096, Salt: []byte("sixteen of salt."), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
	}}
}
