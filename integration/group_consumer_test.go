package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

var briskConsumerGroups = harness.Settings{
	"offsets.topic.num.partitions":             "1",
	"group.initial.rebalance.delay.ms":         "0",
	"group.consumer.assignment.interval.ms":    "0",
	"group.consumer.heartbeat.interval.ms":     "50",
	"group.consumer.min.heartbeat.interval.ms": "50",
}

// consumerIn returns a member of the group "g", which commits only when it is told to.
func consumerIn(b *harness.Broker, opts ...kgo.Opt) *kgo.Client {
	return b.Client(append(opts, kgo.ConsumerGroup("g"), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))...)
}

// passThrough produces a record, which must be the next that consumer reads, and commits it.
func passThrough(t *testing.T, b *harness.Broker, consumer *kgo.Client, topic string, partition int32, value string) {
	t.Helper()
	ctx := harness.Context(t)
	harness.Check(t, b.Client().ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}).FirstErr())
	var read []*kgo.Record
	for len(read) == 0 && ctx.Err() == nil {
		read = consumer.PollFetches(ctx).Records()
	}
	if len(read) != 1 || string(read[0].Value) != value {
		t.Fatalf("read %d records, want just %q", len(read), value)
	}
	harness.Check(t, consumer.CommitRecords(ctx, read...))
}

// awaitShares waits for the group "g" to be stable with these members, each given as
// its instance id and its partitions. It returns the group's epoch.
func awaitShares(t *testing.T, b *harness.Broker, want ...string) (epoch int32) {
	t.Helper()
	harness.Eventually(t, "the group to settle", func() error {
		groups, err := b.Admin().DescribeConsumerGroups(harness.Context(t), "g")
		if err != nil {
			return err
		}
		var got []string
		for _, m := range groups["g"].Members {
			share := ""
			if m.InstanceID != nil {
				share = *m.InstanceID
			}
			for _, topic := range m.Assignment.Sorted() {
				share += fmt.Sprint(" ", topic.Topic, topic.Partitions)
			}
			got = append(got, strings.TrimSpace(share))
		}
		if slices.Sort(got); groups["g"].State != "Stable" || !slices.Equal(got, want) {
			return fmt.Errorf("it is %s with %q, want %q", groups["g"].State, got, want)
		}
		epoch = groups["g"].Epoch
		return nil
	})
	return epoch
}

func TestClientFollowsARegexThatTheBrokerResolves(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, briskConsumerGroups)
	b.CreateTopic("orders-eu", 1)
	b.CreateTopic("old-orders-eu", 1)
	consumer := consumerIn(b, kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("^orders-"))
	passThrough(t, b, consumer, "orders-eu", 0, "first")

	b.CreateTopic("orders-us", 1)
	passThrough(t, b, consumer, "orders-us", 0, "in a new topic")
	_, err := b.Admin().UpdatePartitions(harness.Context(t), 2, "orders-us")
	harness.Check(t, err)
	awaitShares(t, b, "orders-eu[0] orders-us[0 1]")

	b.Restart()
	b.DeleteTopic("orders-eu")
	awaitShares(t, b, "orders-us[0 1]")
	b.CreateTopic("orders-eu", 2)
	awaitShares(t, b, "orders-eu[0 1] orders-us[0 1]")
}

func TestClientWithAnInstanceIDRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, briskConsumerGroups)
	b.CreateTopic("orders", 3)
	start := func(instance string) *kgo.Client {
		return consumerIn(b, kgo.ServerSideBalancer(), kgo.Balancers(kgo.RangeBalancer()), kgo.InstanceID(instance), kgo.ConsumeTopics("orders"))
	}
	left, _ := start("left"), start("right")
	before := awaitShares(t, b, "left orders[0 1]", "right orders[2]")
	passThrough(t, b, left, "orders", 1, "before")

	left.Close()
	b.Restart()
	passThrough(t, b, start("left"), "orders", 1, "after")
	if after := awaitShares(t, b, "left orders[0 1]", "right orders[2]"); after != before {
		t.Errorf("the group went from epoch %d to %d", before, after)
	}
}

func TestClientsChangeAnEmptyGroupsProtocolAndKeepItsOffsets(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, briskConsumerGroups)
	b.CreateTopic("orders", 1)
	for round, protocol := range []string{"classic", "consumer", "classic", "consumer"} {
		opts := []kgo.Opt{kgo.ConsumeTopics("orders")}
		if protocol == "consumer" {
			opts = append(opts, kgo.ServerSideBalancer())
		}
		consumer := consumerIn(b, opts...)
		passThrough(t, b, consumer, "orders", 0, fmt.Sprint("round ", round))

		w := dialWire(t, b.Addr)
		if protocol == "classic" {
			w.expect("a member of the other protocol", wireConsumer{wire: w, version: 1, group: "g", id: "x"}.beat(0), "GROUP_ID_NOT_FOUND")
		} else {
			join := &kmsg.JoinGroupRequest{Group: "g", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}}
			w.expect("a member of the other protocol", outcome(answerTo[*kmsg.JoinGroupResponse](w, join).ErrorCode, ""), "INCONSISTENT_GROUP_PROTOCOL")
		}
		if consumer.Close(); round > 0 {
			b.Restart()
		}
		w = dialWire(t, b.Addr)
		w.await("the group's type and state", func() string {
			return inWords(answerTo[*kmsg.ListGroupsResponse](w, &kmsg.ListGroupsRequest{Version: 5}).Groups,
				func(g kmsg.ListGroupsResponseGroup) string { return g.GroupType + " " + g.GroupState })
		}, protocol+" Empty")
	}
}

func TestClientFallsBackWhereTheConsumerProtocolIsOff(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, briskConsumerGroups, harness.Settings{"group.coordinator.rebalance.protocols": "classic"})
	b.CreateTopic("orders", 1)
	passThrough(t, b, consumerIn(b, kgo.ServerSideBalancer(), kgo.ConsumeTopics("orders")), "orders", 0, "first")
	groups, err := b.Admin().DescribeGroups(harness.Context(t), "g")
	if err != nil || groups["g"].State != "Stable" {
		t.Errorf("as a classic group it is %q (%v)", groups["g"].State, err)
	}
}
