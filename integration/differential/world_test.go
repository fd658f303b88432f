package differential

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	brokers = 3
	// stoppedBroker is registered and down, so that a move to it never ends.
	stoppedBroker = brokers + 1

	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
	markTopic         = "mark"
	// placedFreely begins the names of the topics that brokers place. All others
	// have the same replicas on both sides.
	placedFreely = "free"
)

func eachBroker(yield func(int32) bool) {
	for id := int32(1); id <= brokers && yield(id); id++ {
	}
}

// standingTopics are there for every history to read, and for none to change.
var standingTopics = []string{"orders", "events", "untiered", "empty"}

// bothSides are settings that leave nothing to timers, or to a busy machine.
var bothSides = harness.Settings{
	"auto.leader.rebalance.enable":             "false",
	"broker.session.timeout.ms":                "30000",
	"replica.fetch.wait.max.ms":                "50",
	"min.insync.replicas":                      "1",
	"offsets.topic.num.partitions":             "3",
	"offsets.topic.replication.factor":         "3",
	"offsets.retention.check.interval.ms":      "86400000",
	"transaction.state.log.min.isr":            "1",
	"transaction.state.log.num.partitions":     "3",
	"transaction.state.log.replication.factor": "3",
	"group.initial.rebalance.delay.ms":         "0",

	"group.consumer.assignment.interval.ms": "0",
	"group.consumer.session.timeout.ms":     "600000",
	"group.consumer.max.session.timeout.ms": "600000",
}

// kafkaOnly has Kafka's followers retry soon, and its coordinators assign
// partitions in the heartbeat that calls for it.
var kafkaOnly = harness.Settings{
	"replica.fetch.backoff.ms":               "20",
	"group.consumer.assignor.offload.enable": "false",
}

// A world is the two clusters, and what generators know of their common state.
type world struct {
	firn, kafka *side
	cluster     *harness.Cluster // Firn's
	size        int32            // how many brokers of each are up

	topics    map[string]*topic
	deadIDs   [][16]byte      // of deleted topics
	unsettled map[string]bool // topics written since settleLogs
	marks     int

	compared map[apiVersion]tally
	met      map[int]bool // indexes of differences
}

type topic struct {
	name       string
	id         [16]byte
	partitions []*partition
	cold       bool // Firn has part of it only in the bucket
}

// A partition need not exist.
type partition struct {
	topic                *topic
	index, leader, epoch int32
	replicas, inSync     []int32
	start, end           int64 // end is exclusive
}

func newWorld(size int32) *world {
	return &world{
		firn: newSide("Firn"), kafka: newSide("Kafka"), size: size,
		unsettled: map[string]bool{}, compared: map[apiVersion]tally{}, met: map[int]bool{},
	}
}

func startWorld(t *testing.T) *world {
	w := newWorld(brokers)
	kafka := harness.StartKafkaCluster(t, stoppedBroker, bothSides.With(kafkaOnly))
	kafka[stoppedBroker-1].Signal(syscall.SIGTERM)
	w.cluster = harness.StartCluster(t, harness.ClusterSpec{Brokers: stoppedBroker, Settings: bothSides})
	w.cluster.Broker(stoppedBroker).Stop()
	kafka[stoppedBroker-1].Wait(t)
	for i, b := range w.cluster.Brokers {
		w.firn.addBroker(b.ID, b.Addr, b.LogDirs()[0])
		w.kafka.addBroker(b.ID, kafka[i].Addr, kafka[i].LogDir)
	}
	w.connect(t)
	w.begin(t, "setup").populate()
	return w
}

// connect learns which versions Kafka has dropped.
func (w *world) connect(t *testing.T) {
	t.Cleanup(w.firn.close)
	t.Cleanup(w.kafka.close)

	versions, err := query[*kmsg.ApiVersionsResponse](w.kafka, 1, new(kmsg.ApiVersionsRequest))
	harness.Check(t, err)
	for _, api := range versions.ApiKeys {
		w.kafka.oldest[kmsg.Key(api.ApiKey)] = api.MinVersion
	}
}

// createMark comes before all else.
func (h *history) createMark() {
	h.provoke(clusterMinISR)
	h.create(markTopic, [][]int32{{1}})
	h.send(1, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, Configs: []kmsg.AlterConfigsRequestResourceConfig{minISROfOne}},
	}})
}

func (h *history) populate() {
	h.createMark()
	h.createTransactionsTopic()
	h.startCoordinators()
	h.create("empty", [][]int32{{3, 1}}, untiered)
	h.createFilled("untiered", [][]int32{{2}, {1}}, untiered)
	h.createFilled("orders", [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}})
	h.createFilled("events", [][]int32{{1, 2}, {1, 3}, {1, 2}})

	// One partition begins inside a batch, and one has records of three epochs.
	h.deleteBefore(h.topics["orders"].partitions[1], 4)
	for _, replicas := range [][]int32{{2, 1}, {1, 2}} {
		h.lead(h.topics["events"].partitions[0], replicas)
		h.write(h.topics["events"].partitions[0], h.soundBatch(today))
	}
	h.settleLogs()
}

// createTransactionsTopic places it by hand, since markers hold its leader epochs.
func (h *history) createTransactionsTopic() {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: transactionsTopic, NumPartitions: -1, ReplicationFactor: -1}
	for i := range int32(brokers) {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: coordinatorsOf(i)})
	}
	h.send(1, &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: patience, Topics: []kmsg.CreateTopicsRequestTopic{wanted}})
}

// coordinatorsOf returns the replicas for a partition of an internal topic.
func coordinatorsOf(index int32) []int32 {
	return []int32{index + 1, (index+1)%brokers + 1, (index+2)%brokers + 1}
}

// startCoordinators puts each partition of the offsets topic on the same brokers
// on both sides, and waits until brokers serve groups and transactions, and give
// out producer ids.
func (h *history) startCoordinators() {
	h.await("there is a coordinator", func(s *side) error {
		resp, err := query[*kmsg.FindCoordinatorResponse](s, 1, &kmsg.FindCoordinatorRequest{CoordinatorKey: "any"})
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	h.settleMetadata()
	for _, p := range h.topics[offsetsTopic].partitions {
		for _, req := range []kmsg.Request{moveOf(p, coordinatorsOf(p.index)), electionOf(p)} {
			h.await("the offsets topic is in place", func(s *side) error {
				_, err := query[kmsg.Response](s, 1, req)
				return err
			})
			h.settleMetadata()
		}
	}
	h.awaitCoordinators()
}

func (h *history) awaitCoordinators() {
	for broker := range eachBroker {
		h.await("the coordinators have loaded", func(s *side) error {
			groups, err := query[*kmsg.ListGroupsResponse](s, broker, new(kmsg.ListGroupsRequest))
			if err != nil {
				return err
			}
			transactions, err := query[*kmsg.ListTransactionsResponse](s, broker, new(kmsg.ListTransactionsRequest))
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(cmp.Or(groups.ErrorCode, transactions.ErrorCode))
		})
		h.await("there are producer ids", func(s *side) error {
			id, err := query[*kmsg.InitProducerIDResponse](s, broker, kmsg.NewPtrInitProducerIDRequest())
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(id.ErrorCode)
		})
	}
}

var untiered = harness.Settings{"remote.storage.enable": "false"}

// create makes a topic whose records never expire.
func (h *history) create(name string, replicas [][]int32, settings ...harness.Settings) *topic {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	all := harness.Settings{"retention.ms": "-1"}.With(settings...)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(all[key])})
	}
	h.send(1, &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: patience, Topics: []kmsg.CreateTopicsRequestTopic{wanted}})
	if h.topics[name] == nil {
		h.t.Fatalf("Kafka did not create %s", name)
	}
	return h.topics[name]
}

// Records are from about these times. They lie more than segment.ms apart, so
// Kafka ends a segment, and with it a fetch, just where Firn's cold tier ends.
var (
	today     = began - time.Hour.Milliseconds()
	lastMonth = today - 30*24*time.Hour.Milliseconds()
)

// createFilled makes a topic with two segments in each partition. Unless it is
// untiered, Firn has the first of them only in the bucket.
func (h *history) createFilled(name string, replicas [][]int32, settings ...harness.Settings) {
	t := h.create(name, replicas, settings...)
	fill := func(at int64, batches int) {
		for _, p := range t.partitions {
			for range batches {
				h.write(p, h.soundBatch(at))
			}
		}
		h.settleLogs()
	}
	if len(settings) == 0 {
		fill(lastMonth, 6)
		h.cluster.MakeCold(name)
		t.cold = true
		h.settleMetadata()
	}
	fill(today, 3)
	for _, p := range t.partitions {
		h.awaitCold(p)
	}
}

// awaitCold has each replica read p's cold records. Only a fetch that waits gets them at
// the first asking.
func (h *history) awaitCold(p *partition) {
	cold := fetchOf(12, p, 0)
	cold.MinBytes, cold.MaxWaitMillis = 1, patience
	for _, broker := range p.replicas {
		h.send(broker, cold)
	}
}

func (w *world) learnTopics(described []kmsg.MetadataResponseTopic) {
	old := w.topics
	w.topics = map[string]*topic{}
	for _, d := range described {
		t := old[*d.Topic]
		if t == nil || t.id != d.TopicID {
			t = &topic{name: *d.Topic, id: d.TopicID}
		}
		for len(t.partitions) < len(d.Partitions) {
			t.partitions = append(t.partitions, &partition{topic: t, index: int32(len(t.partitions))})
		}
		for _, state := range d.Partitions {
			p := t.partitions[state.Partition]
			p.leader, p.epoch, p.replicas, p.inSync = state.Leader, state.LeaderEpoch, state.Replicas, state.ISR
		}
		w.topics[t.name] = t
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if w.topics[name] != old[name] {
			w.deadIDs = append(w.deadIDs, old[name].id)
		}
	}
}

// topicName returns the name of a topic that a request gives by name or by id.
func (w *world) topicName(name string, id [16]byte) string {
	for _, t := range w.topics {
		if t.id == id {
			return t.name
		}
	}
	return name
}

// fresh returns a name that the history has not used.
func (h *history) fresh(stem string) string { return fmt.Sprint(stem, h.step) }
