package compat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// What MirrorMaker is to copy.
const mirroredTopic, mirroredGroup = "orders", "billing"

// A topic moves from Kafka to Firn, grows there, goes cold, and moves back to a
// Kafka that no longer has it.
func TestKafkaToolMirrorMakerMovesATopicFromKafkaAndBack(t *testing.T) {
	c := startCluster(t)
	kafka := site{"kafka", &harness.StartKafka(t, harness.Settings{
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
	}).Endpoint, 1}
	firn := site{"firn", &c.Endpoint, 3}

	settings := harness.SegmentsOf(2).With(harness.Settings{"retention.ms": "86400000", "max.message.bytes": "2000000"})
	kafka.NewTopic(mirroredTopic, wovenPartitions, settings).Produce(t, kafka.Client(), harness.Load{Batches: 10, Records: 10, Size: 100})
	// With the first records gone, no offset is the same on both sides.
	deleted, err := kafka.Admin().DeleteRecords(harness.Context(t), inTopic(mirroredTopic, harness.Offsets{0: 10, 1: 20, 2: 30}))
	harness.Check(t, errors.Join(err, deleted.Error()))
	mirror(t, kafka, firn, harness.Settings{"retention.ms": "172800000"})

	kafka.DeleteTopic(mirroredTopic)
	x := newTransactor(t, c, "more")
	for _, how := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		for i := range 30 {
			x.send(&kgo.Record{Topic: mirroredTopic, Partition: int32(i % wovenPartitions), Key: fmt.Append(nil, i), Value: fmt.Append(nil, how)})
		}
		x.end(how)
	}
	awaitStable(t, c, mirroredTopic)
	c.MakeCold(mirroredTopic)
	mirror(t, firn, kafka, harness.Settings{"retention.ms": "259200000"})
}

// site is a cluster as MirrorMaker knows it.
type site struct {
	alias string
	*harness.Endpoint
	replicas int
}

// mirror runs MirrorMaker, with exactly-once delivery, until the target has the
// topic's committed records, its settings and the position of a group that has read
// it all. It then changes settings at the source, which must follow too.
func mirror(t *testing.T, from, to site, change harness.Settings) {
	records := readCommitted(from.Endpoint, mirroredTopic)
	harness.Check(t, from.Admin().CommitAllOffsets(harness.Context(t), mirroredGroup, inTopic(mirroredTopic, following(records))))

	flow := from.alias + "->" + to.alias + "."
	settings := harness.Settings{
		"clusters": from.alias + "," + to.alias, flow + "enabled": "true", flow + "topics": mirroredTopic, flow + "groups": mirroredGroup,
		"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"replication.factor":       fmt.Sprint(to.replicas), "checkpoints.topic.replication.factor": fmt.Sprint(to.replicas),
		"offset-syncs.topic.replication.factor": fmt.Sprint(from.replicas),
		"emit.heartbeats.enabled":               "false",

		to.alias + ".exactly.once.source.support": "enabled", from.alias + ".consumer.isolation.level": "read_committed",
		"dedicated.mode.enable.internal.rest": "true", "listeners": "http://" + harness.FreeAddr(t),

		"sync.group.offsets.enabled": "true", "offset.lag.max": "0", "refresh.topics.interval.seconds": "1",
		"sync.group.offsets.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1", "sync.topic.configs.interval.seconds": "1",
	}
	for _, s := range []site{from, to} {
		settings[s.alias+".bootstrap.servers"] = s.Addr
		settings[s.alias+".plugin.discovery"] = pluginDiscovery
		for _, store := range []string{"config", "offset", "status"} {
			settings[s.alias+"."+store+".storage.replication.factor"] = fmt.Sprint(s.replicas)
		}
	}
	defer startConnect(t, "mirror.MirrorMaker", settings).Kill()

	var copies []*kgo.Record
	reader := to.Client(kgo.ConsumeTopics(mirroredTopic), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer reader.Close()
	for ctx := harness.Context(t); len(copies) < len(records); {
		fetches := reader.PollFetches(ctx)
		harness.Check(t, fetches.Err())
		copies = slices.AppendSeq(copies, fetches.RecordsAll())
	}
	expectSameRecords(t, copies, records)
	awaitOffsets(t, to.Endpoint, mirroredGroup, following(copies))

	awaitSameSettings := func() {
		t.Helper()
		harness.Eventually(t, to.alias+" has the settings of "+from.alias, func() error {
			if got, want := to.TopicSettings(mirroredTopic), from.TopicSettings(mirroredTopic); !maps.Equal(got, want) {
				return fmt.Errorf("it has %v, want %v", got, want)
			}
			return nil
		})
	}
	awaitSameSettings()
	from.AlterTopic(mirroredTopic, change)
	awaitSameSettings()
	expectSameRecords(t, readCommitted(to.Endpoint, mirroredTopic), records)
}

func inTopic(topic string, offsets harness.Offsets) (all kadm.Offsets) {
	for partition, offset := range offsets {
		all.AddOffset(topic, partition, offset, -1)
	}
	return all
}
