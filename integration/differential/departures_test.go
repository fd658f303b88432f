package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// playDepartures sends what generators keep clear of: requests that Kafka fails
// on, and those after which the two sides hold different things. Their topics
// are deleted afterwards.
func (h *history) playDepartures() {
	names := []string{"spoiled", "x.y", "x_y"}
	t := h.create(names[0], [][]int32{{1}, {1}, {1}}, untiered)
	h.failKafka(t.partitions[0])

	skipping := h.soundBatch(today)
	skipping.Attributes, skipping.records[0].OffsetDelta = 0, 7
	h.depart(skippingOffsets, produceOf(12, t.partitions[1], skipping.encode(h.t)))

	p := t.partitions[2]
	h.write(p, h.soundBatch(today+2000))
	h.write(p, h.soundBatch(today))
	h.settleLogs()
	h.deleteBefore(p, p.end-1)
	h.depart(deletedMatch, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: harness.Newest}}},
	}})

	reelected := h.topics["events"].partitions[0]
	stale := fetchOf(16, reelected, 0)
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	h.send(reelected.leader, stale)
	h.askAsZombie(p)

	h.depart(namesBesideIDs, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}, {Topic: new("orders")}}})

	creation := func(name string) kmsg.CreateTopicsRequestTopic {
		return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
	}
	h.provoke(clusterMinISR)
	h.depart(dryRunID, &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: patience, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{creation("tried")}})
	shouted := creation("shouted")
	shouted.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "compression.type", Value: new("GZIP")}}
	h.depart(letterCase, &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: patience, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{shouted}})
	h.depart(collidingNames, &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: patience, Topics: []kmsg.CreateTopicsRequestTopic{creation(names[1]), creation(names[2])}})

	for _, s := range []*side{h.firn, h.kafka} {
		_, err := query[*kmsg.DeleteTopicsResponse](s, 1, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: patience, TopicNames: names})
		harness.Check(h.t, err)
	}
	h.settleMetadata()
	h.deadIDs = nil // of which Firn never had one
}

// askAsZombie has a stale producer ask for an epoch, which ends its successor's
// transaction only in Kafka. The successor's own abort brings both to the same epoch.
func (h *history) askAsZombie(p *partition) {
	t := h.newTransactor("haunted")
	t.restart()
	broker := coordinatorOf(t.name)
	t.tell(broker, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: t.name, ProducerID: t.id, ProducerEpoch: t.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}},
	})
	abort := &kmsg.EndTxnRequest{Version: 5, TransactionalID: t.name, ProducerID: t.id, ProducerEpoch: t.epoch}
	h.provoke(staleInit)
	t.tell(broker, &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &t.name, TransactionTimeoutMillis: longTimeout, ProducerID: t.id, ProducerEpoch: t.epoch - 1})
	t.tell(broker, abort)
}

func (h *history) depart(difference string, req kmsg.Request) {
	h.provoke(difference)
	h.send(1, req)
}

func (h *history) failKafka(empty *partition) {
	for _, ruin := range ruins {
		b := h.soundBatch(today)
		ruin(b)
		h.depart(kafkaFails, produceOf(12, empty, b.encode(h.t)))
	}
	negative := fetchOf(12, h.topics["untiered"].partitions[1], 0)
	negative.Topics[0].Partitions[0].PartitionMaxBytes = -1
	h.depart(kafkaFails, negative)
	h.depart(kafkaFails, fetchOf(13, &partition{topic: new(topic)}, 0))
	h.depart(kafkaFails, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{}}})
	h.depart(kafkaFails, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{}}})
	h.depart(kafkaFails, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: empty.topic.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Op: 9, Value: new("1")}},
	}}})
}
