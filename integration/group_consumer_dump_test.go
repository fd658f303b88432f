package integration

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// consumerGroupDump has a record of each type as the tool shows it, less what
// dumpNoise matches.
var consumerGroupDump = []string{
	`{type:3,data:{}} payload: {version:0,data:{epoch:2}}`,
	`{type:5,data:{memberId:x}} payload: {version:0,data:{instanceId:i,rackId:null,clientId:wire,clientHost:/127.0.0.1,` +
		`subscribedTopicNames:[topic-1],subscribedTopicRegex:,rebalanceTimeoutMs:60000,serverAssignor:range,classicMemberMetadata:null}}`,
	`{type:5,data:{memberId:y}} payload: <DELETE>`,
	`{type:6,data:{}} payload: {version:0,data:{assignmentEpoch:3}}`,
	`{type:7,data:{memberId:x}} payload: {version:0,data:{topicPartitions:[{partitions:[0,1]}]}}`,
	`{type:8,data:{memberId:x}} payload: {version:0,data:{memberEpoch:2,previousMemberEpoch:2,state:1,` +
		`assignedPartitions:[{partitions:[0],assignmentEpochs:[2]}],partitionsPendingRevocation:[{partitions:[1],assignmentEpochs:[2]}]}}`,
	`{type:8,data:{memberId:y}} payload: {version:0,data:{memberEpoch:3,previousMemberEpoch:0,state:2,` +
		`assignedPartitions:[],partitionsPendingRevocation:[]}}`,
	`{type:16,data:{regularExpression:topic-.*}} payload: {version:0,data:{topics:[topic-1]}}`,
}

// dumpNoise matches quotes, and the fields that differ from run to run.
var dumpNoise = regexp.MustCompile(`"(groupId|topicId)":"[^"]*",?|,"(metadataHash|assignmentTimestamp|version|timestamp)":-?\d+|"`)

// The full form wants the same lines from Kafka's own log.
func TestKafkaToolDumpLogSegmentsDecodesAConsumerGroup(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	t.Run("firn", func(t *testing.T) {
		b := harness.StartBroker(t, briskConsumerGroups)
		dialWire(t, b.Addr).checkConsumerGroupDump(b.LogDirs()[0])
	})
	if harness.Full() {
		t.Run("kafka", func(t *testing.T) {
			k := harness.StartKafka(t, briskConsumerGroups)
			(&wireServer{addr: k.Addr, kafka: true}).dial(t).checkConsumerGroupDump(k.LogDir)
		})
	}
}

func (w *wire) checkConsumerGroupDump(logDir string) {
	x := w.newConsumer(1, w.newTopic(2))
	y := x.named("y")
	x.instance = new("i")
	w.expect("the first join", x.beat(0), "epoch 2 [0 1]")
	w.expect("the second", y.beat(0), "epoch 3 []")
	w.expect("the call to give up", x.beat(2), "epoch 2 [0]")
	byPattern := y.heartbeatAt(3)
	byPattern.SubscribedTopicRegex = new("topic-.*")
	w.differs("a new pattern", y.say(byPattern), "epoch 4", "epoch 3")
	w.await("the pattern's epoch", func() string { return y.beat(0) }, "epoch 4 []")
	w.expect("leaving", y.beat(-1), "epoch -1")

	segment := filepath.Join(logDir, "__consumer_offsets-0", "00000000000000000000.log")
	got := dumpNoise.ReplaceAllString(dump(w.t, []string{segment}, "--offsets-decoder"), "")
	for _, want := range consumerGroupDump {
		if !strings.Contains(got, want) {
			w.t.Fatalf("the dump lacks %s:\n%s", want, got)
		}
	}
}
