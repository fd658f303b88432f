package security

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
	opIdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// asBroker is ClusterAction, for the requests that refuse by topic.
var asBroker = onCluster(opClusterAction).orElse(kerr.TopicAuthorizationFailed)

var recordCases = []aclCase{
	{key: kmsg.Produce, how: "of old formats", below: 3, needs: []need{onTopic(opWrite).orElse(kerr.UnsupportedVersion)},
		request: produce, outcome: kerr.UnsupportedVersion},
	{key: kmsg.Produce, from: 3, needs: []need{onTopic(opWrite)}, request: produce, changes: true},
	{key: kmsg.Fetch, needs: []need{onTopic(opRead)}, request: fetchAs(-1), reveals: theText(hidden)},
	{key: kmsg.Fetch, how: "with a replica's id", below: 15, needs: []need{asBroker}, request: fetchAs(2), reveals: theText(hidden)},
	// There is no broker 2, which the leader says only to another broker.
	{key: kmsg.Fetch, how: "as a follower", from: 15, needs: []need{asBroker}, request: fetchAs(2), outcome: kerr.UnknownLeaderEpoch},
	{key: kmsg.ListOffsets, needs: []need{onTopic(opDescribe)},
		request: func(s *scene) kmsg.Request { return offsetsAt(harness.Latest, s.topic) }},
	{key: kmsg.ListOffsets, how: "as a replica", needs: []need{asBroker}, instead: []need{onTopic(opDescribe)},
		request: func(s *scene) kmsg.Request {
			req := offsetsAt(harness.Latest, s.topic)
			req.ReplicaID = 2
			return req
		}},
	{key: kmsg.OffsetForLeaderEpoch, needs: []need{onTopic(opDescribe)}, instead: []need{asBroker}, request: epochEnd},
	{key: kmsg.OffsetForLeaderEpoch, how: "as a replica", needs: []need{asBroker}, instead: []need{onTopic(opDescribe)}, request: epochEnd},
	{key: kmsg.DeleteRecords, needs: []need{onTopic(opDelete)}, prepare: (*scene).write, request: deleteRecords, changes: true},
	{key: kmsg.DescribeProducers, needs: []need{onTopic(opRead)},
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
		}},
}

func produce(s *scene) kmsg.Request {
	req, producer := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: longMillis}, (*record.Producer)(nil)
	if s.producer.Transactional {
		req.TransactionID, producer = &s.transactionalID, &s.producer
	}
	batch := record.Build(record.None, producer, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(hidden)})
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	return req
}

func fetchAs(replica int32) func(*scene) kmsg.Request {
	return func(s *scene) kmsg.Request {
		req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		req.ReplicaID, req.ReplicaState.ID, req.ReplicaState.Epoch = replica, replica, 1
		p.CurrentLeaderEpoch, p.PartitionMaxBytes = s.leaderEpoch, 1<<20
		req.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		return req
	}
}

func deleteRecords(s *scene) kmsg.Request {
	return &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: harness.Latest}}},
	}}
}

func epochEnd(s *scene) kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
	}}
}

var (
	freshTopic      = steps((*scene).renameTopic, (*scene).createTopic)
	createsAnyTopic = onCluster(opCreate).orElse(kerr.TopicAuthorizationFailed)
	deletesAnyTopic = onCluster(opDelete).orElse(kerr.TopicAuthorizationFailed)
)

var topicCases = []aclCase{
	{key: kmsg.Metadata, how: "by name", needs: []need{onTopic(opDescribe)}, request: metadataByName},
	{key: kmsg.Metadata, how: "by id", from: 12, needs: []need{onTopic(opDescribe)}, reveals: theTopic,
		request: func(s *scene) kmsg.Request {
			return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID}}}
		}},
	{key: kmsg.Metadata, how: "of all", needs: []need{onTopic(opDescribe).orFiltered()}, reveals: theTopic,
		request: func(*scene) kmsg.Request { return new(kmsg.MetadataRequest) }},
	{key: kmsg.Metadata, how: "that creates", needs: []need{onTopic(opDescribe), onTopic(opCreate)}, instead: []need{createsAnyTopic},
		prepare: (*scene).renameTopic, request: metadataByName, changes: true},
	{key: kmsg.DescribeTopicPartitions, how: "by name", needs: []need{onTopic(opDescribe)}, reveals: theTopicID,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.topic}}}
		}},
	// A page of one partition shows that no cursor names a hidden topic either.
	{key: kmsg.DescribeTopicPartitions, how: "of all", needs: []need{onTopic(opDescribe).orFiltered()}, reveals: theTopic,
		request: func(*scene) kmsg.Request { return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1} }},

	{key: kmsg.CreateTopics, needs: []need{onTopic(opCreate)}, instead: []need{createsAnyTopic},
		prepare: (*scene).renameTopic, request: createTopics, changes: true},
	{key: kmsg.CreateTopics, how: "that exist", needs: []need{createsAnyTopic}, instead: []need{onTopic(opCreate)},
		request: createTopics, outcome: kerr.TopicAlreadyExists},
	{key: kmsg.DeleteTopics, how: "by name", needs: []need{onTopic(opDelete)}, instead: []need{deletesAnyTopic, onTopic(opDescribe)},
		prepare: freshTopic, request: deleteByName, changes: true},
	{key: kmsg.DeleteTopics, how: "by the cluster's ACL", from: 6, needs: []need{deletesAnyTopic}, instead: []need{onTopic(opDelete), onTopic(opDescribe)},
		prepare: freshTopic, request: deleteByName, reveals: theTopicID, changes: true},
	{key: kmsg.DeleteTopics, how: "by id", from: 6, needs: []need{onTopic(opDelete)}, instead: []need{deletesAnyTopic, onTopic(opDescribe)},
		prepare: freshTopic, reveals: theTopic, changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID}}}
		}},
	{key: kmsg.CreatePartitions, needs: []need{onTopic(opAlter)}, changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: int32(s.version) + 2}}}
		}},

	{key: kmsg.DescribeConfigs, how: "of a topic", needs: []need{onTopic(opDescribeConfigs)}, request: ofTopic.describe, reveals: theText(ofTopic.name)},
	{key: kmsg.DescribeConfigs, how: "of a group", needs: []need{onGroup(opDescribeConfigs)}, request: ofGroup.describe, reveals: theText(ofGroup.name)},
	{key: kmsg.DescribeConfigs, how: "of a broker", needs: []need{onCluster(opDescribeConfigs)}, request: ofBroker.describe, reveals: theText(ofBroker.name)},
	{key: kmsg.AlterConfigs, how: "of a topic", needs: []need{onTopic(opAlterConfigs)}, request: ofTopic.replace, changes: true},
	{key: kmsg.AlterConfigs, how: "of a group", needs: []need{onGroup(opAlterConfigs)}, request: ofGroup.replace, changes: true},
	{key: kmsg.AlterConfigs, how: "of brokers", needs: []need{onCluster(opAlterConfigs)}, request: ofBrokers.replace, changes: true},
	{key: kmsg.IncrementalAlterConfigs, how: "of a topic", needs: []need{onTopic(opAlterConfigs)}, request: ofTopic.set, changes: true},
	{key: kmsg.IncrementalAlterConfigs, how: "of a group", needs: []need{onGroup(opAlterConfigs)}, request: ofGroup.set, changes: true},
	{key: kmsg.IncrementalAlterConfigs, how: "of brokers", needs: []need{onCluster(opAlterConfigs)}, request: ofBrokers.set, changes: true},
	{key: kmsg.ListConfigResources, how: "of client metrics", below: 1, needs: []need{onCluster(opDescribeConfigs)}, request: bare(kmsg.ListConfigResources)},
	{key: kmsg.ListConfigResources, from: 1, needs: []need{onCluster(opDescribeConfigs)}, request: bare(kmsg.ListConfigResources), reveals: theTopic},
}

// bare is a request with nothing but its defaults.
func bare(key kmsg.Key) func(*scene) kmsg.Request {
	return func(*scene) kmsg.Request { return key.Request() }
}

func metadataByName(s *scene) kmsg.Request {
	return &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &s.topic}}}
}

func createTopics(s *scene) kmsg.Request {
	return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: s.topic, NumPartitions: 1, ReplicationFactor: 1}}}
}

func deleteByName(s *scene) kmsg.Request {
	return &kmsg.DeleteTopicsRequest{TopicNames: []string{s.topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &s.topic}}}
}

// A knob is one setting of one of a scene's resources.
type knob struct {
	kind     kmsg.ConfigResourceType
	resource func(*scene) string
	name     string
}

var (
	ofTopic   = knob{kmsg.ConfigResourceTypeTopic, theTopic, "max.message.bytes"}
	ofGroup   = knob{kmsg.ConfigResourceTypeGroupConfig, theGroup, "consumer.session.timeout.ms"}
	ofBroker  = knob{kmsg.ConfigResourceTypeBroker, theText("1"), "message.max.bytes"}
	ofBrokers = knob{kmsg.ConfigResourceTypeBroker, theText(""), "message.max.bytes"}
)

// newValue is one that no other scene has, and that each knob takes.
func (s *scene) newValue() *string { return new(fmt.Sprint(100_000 + 100*s.stages + int(s.version))) }

func (k knob) describe(s *scene) kmsg.Request {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: k.kind, ResourceName: k.resource(s)}}}
}

func (k knob) replace(s *scene) kmsg.Request {
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: k.kind, ResourceName: k.resource(s), Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: k.name, Value: s.newValue()}}},
	}}
}

func (k knob) set(s *scene) kmsg.Request {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: k.kind, ResourceName: k.resource(s), Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: k.name, Value: s.newValue()}}},
	}}
}
