package bucket

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const offsetsTopic = "__consumer_offsets"

// restoredGroup is a group in a restore's report.
type restoredGroup struct {
	ID               string
	Offsets, Dropped int
	Clamped          []struct{ From, To int64 }
}

// groupsToRestore returns what a dry run reports.
func groupsToRestore(t *testing.T, b *harness.Broker) []restoredGroup {
	t.Helper()
	var report struct {
		Offsets struct{ Groups []restoredGroup }
	}
	harness.Check(t, json.Unmarshal([]byte(harness.Output(t, b.RestoreCommand("--dry-run", "--json"))), &report))
	return report.Offsets.Groups
}

// commitAt commits an offset for partition 0 of a topic.
func commitAt(t *testing.T, e *harness.Endpoint, group, topic string, offset int64, epoch int32) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, epoch)
	harness.Eventually(t, "group "+group+" commits", func() error { return e.Admin().CommitAllOffsets(harness.Context(t), group, offsets) })
}

// deleteGroup waits for a member that is leaving.
func deleteGroup(t *testing.T, e *harness.Endpoint, group string) {
	t.Helper()
	harness.Eventually(t, "group "+group+" is deleted", func() error {
		_, err := e.Admin().DeleteGroup(harness.Context(t), group)
		return err
	})
}

// expectCommitted takes the first answer that is no error, as a consumer would.
func expectCommitted(t *testing.T, e *harness.Endpoint, group string, want map[string]int64) {
	t.Helper()
	var fetched kadm.OffsetResponses
	harness.Eventually(t, "group "+group+" has a coordinator", func() (err error) {
		if fetched, err = e.Admin().FetchOffsets(harness.Context(t), group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	got := map[string]int64{}
	fetched.Each(func(o kadm.OffsetResponse) { got[o.Topic] = o.At })
	if !maps.Equal(got, want) {
		t.Fatalf("group %s has the offsets %v, want %v", group, got, want)
	}
}

func groupObjects(bucket *harness.Bucket) []string {
	return slices.DeleteFunc(bucket.Keys(), func(key string) bool { return !strings.Contains(key, "/groups/") })
}

func awaitOffsetsSaved(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Eventually(t, "the bucket has every offset", func() error {
		if age := c.Metric("firn_groups_exposure_seconds"); age > 0 {
			return fmt.Errorf("a change has waited for %g s", age)
		}
		return nil
	})
}

// resumeGroup returns the offset of the first record that a member reads. It never resets.
func resumeGroup(t *testing.T, e *harness.Endpoint, group, topic string) int64 {
	t.Helper()
	member := e.Client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtCommitted()))
	defer member.Close()
	fetches := member.PollRecords(harness.Context(t), 1)
	harness.Check(t, fetches.Err())
	return fetches.Records()[0].Offset
}

// brokerAheadOfItsBucket has 30 records of the topic orders in the bucket and 10 more, of
// a later leader epoch, on its disk alone. Group ahead has read them all, and group behind 12.
func brokerAheadOfItsBucket(t *testing.T, settings harness.Settings) *harness.Broker {
	b := harness.StartBroker(t, settings, harness.Settings{"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "5"})
	orders := b.NewTopic("orders", 1, harness.SegmentPerBatch())
	orders.Produce(t, b.Client(), harness.Load{Batches: 3, Records: 10, Size: 10})
	b.Restart()
	orders.Produce(t, b.Client(), harness.Load{Batches: 1, Records: 10, Size: 10})
	b.AwaitUploaded("orders")
	records := b.ReadAll("orders")
	commitAt(t, &b.Endpoint, "ahead", "orders", 40, records[39].LeaderEpoch)
	commitAt(t, &b.Endpoint, "behind", "orders", 12, records[11].LeaderEpoch)
	return b
}

func growOrders(t *testing.T, e *harness.Endpoint) {
	t.Helper()
	harness.NewLedger("orders", 1).Produce(t, e.Client(), harness.Load{Batches: 3, Records: 10, Size: 10})
}

func TestGroupsComeBackOnceAndClampedThroughTwoDisastersAndAnOutage(t *testing.T) {
	t.Parallel()
	minio := harness.SharedMinIO(t)
	bucket, proxy := minio.NewBucket(t, "s3"), storeproxy.Start(t, minio.Addr)
	b := brokerAheadOfItsBucket(t, bucket.Settings().With(harness.Settings{"remote.storage.endpoint": proxy.URL}))
	b.CreateTopic("remade", 1)
	commitAt(t, &b.Endpoint, "behind", "remade", 0, -1)
	commitAt(t, &b.Endpoint, "deleted", "orders", 1, -1)
	b.Restart() // with no interval set, it is the stop that saves
	deleteGroup(t, &b.Endpoint, "deleted")
	b.DeleteTopic("remade")
	b.CreateTopic("remade", 1)
	b.Stop()

	b.WipeDisk()
	b.Settings["offsets.topic.num.partitions"] = "7"
	want := []restoredGroup{
		{ID: "ahead", Offsets: 1, Clamped: []struct{ From, To int64 }{{40, 30}}},
		{ID: "behind", Offsets: 1, Clamped: []struct{ From, To int64 }{}},
	}
	objects := groupObjects(bucket)
	if got := groupsToRestore(t, b); !reflect.DeepEqual(got, want) || !slices.Equal(objects, groupObjects(bucket)) {
		t.Fatalf("a dry run reports %+v, want %+v; objects went from %v to %v", got, want, objects, groupObjects(bucket))
	}
	b.Restore()

	outage := proxy.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Key("/groups/"))
	b.Start()
	fetch := &kmsg.OffsetFetchRequest{Group: "ahead", Groups: []kmsg.OffsetFetchRequestGroup{{Group: "ahead", MemberEpoch: -1}}}
	resp, err := fetch.RequestWith(harness.Context(t), b.Client().SeedBrokers()[0])
	harness.Check(t, err)
	if code := resp.Groups[0].ErrorCode; code != kerr.CoordinatorLoadInProgress.Code {
		t.Fatalf("without the bucket's offsets a fetch is answered with code %d", code)
	}
	growOrders(t, &b.Endpoint) // past where the group was
	b.AwaitUploaded("orders")
	b.Kill()

	b.WipeDisk()
	outage.Lift()
	b.Restore()
	b.Start()
	expectCommitted(t, &b.Endpoint, "behind", map[string]int64{"orders": 12})
	for group, want := range map[string]int64{"ahead": 30, "behind": 12} {
		if got := resumeGroup(t, &b.Endpoint, group, "orders"); got != want {
			t.Fatalf("group %s resumes at %d, want %d", group, got, want)
		}
	}

	proxy.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Key("/groups/"))
	commitAt(t, &b.Endpoint, "ahead", "orders", 35, -1)
	deleteGroup(t, &b.Endpoint, "behind")
	b.Kill()
	b.Start()
	expectCommitted(t, &b.Endpoint, "ahead", map[string]int64{"orders": 35})
	expectCommitted(t, &b.Endpoint, "behind", nil)
	b.Kill()
}

func TestJavaResumesAtRestoredOffsetsAndFindsNoTruncation(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	b := brokerAheadOfItsBucket(t, harness.Settings{"remote.storage.url": "file://" + t.TempDir()})
	b.Stop()
	b.WipeDisk()
	b.Restore()
	b.Start()
	growOrders(t, &b.Endpoint)
	for group, want := range map[string]int{"ahead": 30, "behind": 12} {
		out := b.KafkaTool("consumer.ConsoleConsumer", "--topic", "orders", "--group", group, "--max-messages", "1",
			"--command-property", "auto.offset.reset=none", "--formatter-property", "print.offset=true", "--formatter-property", "print.value=false")
		harness.ExpectMatches(t, out, fmt.Sprintf(`Offset:%d\b`, want), 1)
	}
}

// groupsCluster has a group for each partition of a small offsets topic, at offset 10 of orders.
func groupsCluster(t *testing.T, replicas int) (c *harness.Cluster, groups []string) {
	c = harness.StartCluster(t, harness.ClusterSpec{Bucket: harness.SharedMinIO(t).NewBucket(t, "minio"), Settings: harness.Settings{
		"remote.upload.interval.ms": "1000", "offsets.topic.num.partitions": "6", "offsets.topic.replication.factor": fmt.Sprint(replicas),
		"broker.session.timeout.ms": "20000",
	}})
	c.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, c.Client(), harness.Load{Batches: 4, Records: 10, Size: 10})
	c.AwaitUploaded("orders")
	groups = strings.Split("abcdef", "")
	for _, group := range groups {
		commitAt(t, &c.Endpoint, group, "orders", 10, -1)
	}
	return c, groups
}

func loseEtcd(c *harness.Cluster) {
	c.Kill()
	prefix := c.Etcd.NewPrefix()
	for _, b := range c.Brokers {
		b.Settings = b.Settings.With(prefix)
	}
}

func TestAClustersOffsetsSurviveAFailoverADisasterAndAnotherFailover(t *testing.T) {
	t.Parallel()
	c, groups := groupsCluster(t, 3)
	c.Brokers[0].Stop()
	for _, group := range groups {
		commitAt(t, &c.Endpoint, group, "orders", 20, -1)
	}
	awaitOffsetsSaved(t, c)
	loseEtcd(c)
	for _, b := range c.Brokers {
		b.WipeDisk()
	}

	c.Brokers[0].Restore()
	c.Start()
	for _, group := range groups {
		expectCommitted(t, &c.Endpoint, group, map[string]int64{"orders": 20})
		commitAt(t, &c.Endpoint, group, "orders", 25, -1)
	}
	c.AwaitInSync(offsetsTopic)
	c.Leader(offsetsTopic, 0).Stop()
	for _, group := range groups {
		expectCommitted(t, &c.Endpoint, group, map[string]int64{"orders": 25})
	}
	harness.Eventually(t, "the objects that others have replaced are swept", func() error {
		if keys := groupObjects(c.Bucket); len(keys) > len(groups) || slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, "/0.") }) {
			return fmt.Errorf("the bucket has %v", keys)
		}
		return nil
	})

	_, err := kadm.NewClient(c.Client()).DeleteTopic(harness.Context(t), offsetsTopic)
	harness.Check(t, err)
	harness.Eventually(t, "the offsets go with their topic", func() error {
		if keys := groupObjects(c.Bucket); len(keys) > 0 {
			return fmt.Errorf("the bucket has %v", keys)
		}
		return nil
	})
	expectCommitted(t, &c.Endpoint, groups[0], nil)
}

func TestWithKeptDisksTheBucketFillsInOnlyTheOffsetsThatNoDiskHas(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c, groups := groupsCluster(t, 1)
	lost, kept := c.Brokers[2], c.Brokers[:2]
	// This topic is on the kept disks alone, so only they know that it ends at 10.
	c.NewTopicOn("local", [][]int32{{1, 2}}, harness.Settings{"remote.storage.enable": "false"}).Produce(t, c.Client(), harness.Load{Batches: 1, Records: 10, Size: 10})
	for _, group := range groups {
		commitAt(t, &c.Endpoint, group, "local", 15, -1)
	}
	awaitOffsetsSaved(t, c)
	coordinators := c.Admin().FindGroupCoordinators(harness.Context(t), groups...)
	harness.Check(t, coordinators.Error())
	loseEtcd(c)
	lost.WipeDisk()

	kept[0].Restore("--keep-disks", "1,2")
	c.Start(kept...)
	filled := 0
	for _, group := range groups {
		want := map[string]int64{"orders": 10, "local": 15}
		if coordinators[group].NodeID == lost.ID {
			want["local"], filled = 10, filled+1
		}
		expectCommitted(t, &c.Endpoint, group, want)
	}
	if filled == 0 || filled == len(groups) {
		t.Fatalf("the lost broker had %d of %d groups, which shows nothing", filled, len(groups))
	}
}
