package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
)

func TestOffsetsSurviveCompactionAndARestartOfAll(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, harness.EagerCleaner(), harness.Settings{"offsets.topic.segment.bytes": "1048576"})
	c.NewTopic("orders", 20)
	c.NewTopic("replaced", 1)
	one, latest := harness.Offsets{0: 1}, harness.Offsets{}
	for _, group := range []string{"early", "deleted"} {
		harness.Check(t, commitAll(harness.Context(t), c.Admin(), group, "orders", "", one))
		harness.Check(t, commitAll(harness.Context(t), c.Admin(), group, "replaced", "", one))
	}
	_, err := c.Admin().DeleteGroup(harness.Context(t), "deleted")
	harness.Check(t, err)
	for round := range int64(45) { // 3.5 MiB
		for partition := range int32(20) {
			latest[partition] = round
		}
		harness.Check(t, commitAll(harness.Context(t), c.Admin(), "busy", "orders", strings.Repeat("x", 4000), latest))
	}
	for _, b := range c.Brokers {
		harness.Eventually(t, "each replica is compacted", func() error {
			dirs, err := c.Admin().DescribeBrokerLogDirs(harness.Context(t), b.ID, nil)
			if err == nil && dirs.Size() > 5<<19 {
				return fmt.Errorf("broker %d holds %d bytes", b.ID, dirs.Size())
			}
			return err
		})
	}
	c.DeleteTopic("replaced")
	c.NewTopic("replaced", 1)

	for _, stop := range harness.Size([]func(){c.Stop}, []func(){c.Stop, c.Kill}) {
		stop()
		c.Start()
		expectCommitted(t, c, "after a restart", "busy", "orders", latest)
		expectCommitted(t, c, "after a restart", "early", "orders", one)
		expectCommitted(t, c, "after a restart", "early", "replaced", nil)
		expectCommitted(t, c, "after a restart", "deleted", "orders", nil)
	}
}

func TestTheOffsetsTopicWaitsForEnoughBrokersAndIsKeptSafe(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Settings: harness.Settings{"offsets.topic.num.partitions": "3"}})
	first := c.Broker(1)
	c.Start(first)
	find := func() error {
		resp, err := (&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"g"}}).RequestWith(harness.Context(t), first.Direct())
		harness.Check(t, err)
		return kerr.ErrorForCode(resp.Coordinators[0].ErrorCode)
	}
	for range 3 {
		if err := find(); !errors.Is(err, kerr.CoordinatorNotAvailable) {
			t.Fatalf("one broker of three answers %v", err)
		}
	}
	c.Start()
	harness.Eventually(t, "there is a coordinator", find)
	if n := strings.Count(first.Log(), "consumer groups wait for more brokers"); n != 1 {
		t.Errorf("the broker has given the reason %d times", n)
	}
	if partitions := c.AwaitInSync(offsetsTopic); len(partitions) != 3 || len(partitions[0].ISR) != 3 {
		t.Errorf("the topic has the partitions %v", partitions)
	}

	ctx, admin := harness.Context(t), c.Admin()
	grown, err := admin.UpdatePartitions(ctx, 4, offsetsTopic)
	harness.Check(t, err)
	refusals := []error{grown.Error(), c.Client().ProduceSync(ctx, &kgo.Record{Topic: offsetsTopic, Key: []byte("k")}).FirstErr()}
	for _, change := range []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}, {Name: "remote.storage.enable", Value: new("true")}} {
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{change}, offsetsTopic)
		harness.Check(t, err)
		refusals = append(refusals, altered[0].Err)
	}
	if want := []error{kerr.InvalidPartitions, kerr.InvalidTopicException, kerr.InvalidConfig, kerr.InvalidConfig}; !slices.EqualFunc(refusals, want, errors.Is) {
		t.Errorf("growing, producing, expiring and tiering gave %v, want %v", refusals, want)
	}
	c.AlterTopic(offsetsTopic, harness.Settings{"cleanup.policy": "", "segment.ms": "60000"})
	if own := c.TopicSettings(offsetsTopic); own["cleanup.policy"] != "compact" || own["segment.ms"] != "60000" {
		t.Errorf("the topic has the settings %v", own)
	}
	if listed := c.CLI("", "topic", "list"); listed.Code != 0 || strings.Contains(listed.Stdout, offsetsTopic) {
		t.Errorf("firn topic list: %+v", listed)
	}
	harness.ExpectMatches(t, c.CLI("", "topic", "describe", offsetsTopic).Stdout, `compact`, 1)
}

func TestTheCoordinatorReportsLagAndForgetsWhatIsOver(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, harness.Settings{"offsets.retention.check.interval.ms": "100"})
	ledger := c.NewTopicOn("orders", [][]int32{{1}, {2}, {3}})
	ledger.Produce(t, c.Client(), harness.Load{Batches: 1, Records: 10, Size: 10})
	harness.Check(t, commitAll(harness.Context(t), c.Admin(), "slow", "orders", "", harness.Offsets{0: 1, 1: 2, 2: 3}))
	harness.Check(t, commitAll(harness.Context(t), c.Admin(), "not text: \xff", "orders", "", harness.Offsets{0: 1}))
	coordinator := c.Leader(offsetsTopic, 0)
	awaitMetric := func(want float64, name string, labels ...string) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint(name, labels, " is ", want), func() error {
			if got := coordinator.Metric(name, labels...); got != want {
				return fmt.Errorf("it is %v", got)
			}
			return nil
		})
	}
	for partition, lag := range []float64{9, 8, 7} {
		awaitMetric(lag, "firn_group_lag_records", `group="slow"`, `topic="orders"`, fmt.Sprintf(`partition="%d"`, partition))
	}
	awaitMetric(1, "firn_group_lags_omitted")

	commitForMillis(t, c, "brief", 1)
	awaitCommitted(t, c, "brief", "orders", nil)
	awaitMetric(2, "firn_groups", `type="classic"`, `state="Empty"`)

	// A leader that does not answer costs its series, and not the scrape.
	frozen := c.Others(coordinator)[0]
	frozen.Freeze()
	awaitMetric(0, "firn_group_lag_records", fmt.Sprintf(`partition="%d"`, frozen.ID-1))
	frozen.Thaw()
}

func TestOffsetsOfADeletedTopicAreRemovedAtOnce(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"offsets.topic.num.partitions": "1"})
	b.CreateTopic("orders", 1)
	harness.Check(t, commitAll(harness.Context(t), b.Admin(), "g", "orders", "", harness.Offsets{0: 1}))
	b.DeleteTopic("orders")
	records := b.Consumer(offsetsTopic, harness.Offsets{0: 1}).PollRecords(harness.Context(t), 1).Records()
	if len(records) != 1 || records[0].Value != nil {
		t.Errorf("the commit is followed by %v, want a tombstone", records)
	}
}

func TestOffsetsExpireOnlyOnceTheirGroupIsEmpty(t *testing.T) {
	harness.OnlyFull(t) // The shortest retention is a minute.
	t.Parallel()
	c := startForGroups(t, harness.Settings{"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "500"})
	ledger := c.NewTopic("orders", 1)
	ledger.Produce(t, c.Client(), harness.Load{Batches: 1, Records: 3, Size: 10})
	var left []team
	for _, stays := range []bool{true, false} {
		for _, style := range groupStyles {
			style.name = fmt.Sprint(style.name, "-", stays)
			g := team{c, style, t}
			m := g.join("orders")
			if awaitCommitted(t, c, g.name, "orders", ledger.End()); !stays {
				harness.Check(t, m.client.LeaveGroupContext(harness.Context(t)))
				left = append(left, g)
			}
		}
	}
	c.Leader(offsetsTopic, 0).Restart()
	expectCommitted(t, c, "within the minute", left[0].name, "orders", ledger.End())
	for _, g := range left {
		harness.Eventually(t, g.name+" is removed", func() error { return g.isIn("") })
		expectCommitted(t, c, "after the minute", g.name, "orders", nil)
	}
	for _, style := range groupStyles {
		expectCommitted(t, c, "with a member", style.name+"-true", "orders", ledger.End())
	}
}

func TestKafkaToolDumpLogSegmentsDecodesTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	c := startForGroups(t, harness.Settings{"offsets.topic.compression.codec": "3"})
	ledger := c.NewTopic("orders", 1)
	ledger.Produce(t, c.Client(), harness.Load{Batches: 1, Records: 3, Size: 10})
	for _, style := range []groupStyle{groupStyles[0], groupStyles[2]} {
		m := team{c, style, t}.join("orders")
		awaitCommitted(t, c, style.name, "orders", ledger.End())
		harness.Check(t, m.client.LeaveGroupContext(harness.Context(t)))
		_, err := c.Admin().DeleteGroup(harness.Context(t), style.name)
		harness.Check(t, err)
	}
	commitForMillis(t, c, "old client", 3_600_000)
	log := c.Leader(offsetsTopic, 0).LocalFiles(offsetsTopic, 0, "*.log")[0]
	dump := harness.Output(t, harness.KafkaTool(t, "DumpLogSegments", "--offsets-decoder", "--files", log))
	if lower := strings.ToLower(dump); strings.Contains(lower, "error") || strings.Contains(lower, "unknown") {
		t.Errorf("the tool complains:\n%s", dump)
	}
	for _, pattern := range []string{
		`compresscodec: lz4`,
		`"group":"eager","topic":"orders","partition":0.* payload: .*"offset":3,.*"topicId":"[\w-]{22}"`,
		`(?m)"group":"server-side","topic":"orders","partition":0}}( payload: <DELETE>)?$`,
		`"group":"old client".* payload: .*"offset":0,`,
		`"type":"2".*"protocolType":"consumer".*"protocol":"roundrobin"`,
		`"type":"5".*"subscribedTopicNames":\["orders"\]`,
		`"type":"8".*"assignedPartitions":\[\{`,
	} {
		harness.ExpectMatches(t, dump, pattern, 1)
	}
}

// commitForMillis commits offset 0 of orders with a retention time, which only the
// requests of Kafka 2.0 and before carry.
func commitForMillis(t *testing.T, c *harness.Cluster, group string, millis int64) {
	t.Helper()
	req, offset := kmsg.NewPtrOffsetCommitRequest(), kmsg.NewOffsetCommitRequestTopicPartition()
	req.Group, req.RetentionTimeMillis = group, millis
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{offset}}}
	resp, err := req.RequestWith(harness.Context(t), c.Client(kgo.MaxVersions(kversion.V2_0_0())))
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}
