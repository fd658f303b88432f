package bucket

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// restoreSettings keep a busy machine from costing a broker its lease, and the internal topics small.
func restoreSettings() harness.Settings {
	return harness.Settings{
		"broker.session.timeout.ms": "20000", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "2",
	}
}

// compactedBefore is how far, at least, the bucket has compacted accounts before the disaster.
// The load writes none of the keys below it.
const compactedBefore = 13

// ruin is what is left of a cluster, and what its clients remember.
type ruin struct {
	bucket    *harness.Bucket
	orders    *harness.Ledger
	payments  *tape
	accounts  *tape
	topicIDs  map[string]kadm.TopicID
	placement []harness.Partition // of orders
	settings  harness.Settings    // of orders
	commits   []groupCommit       // all that group billing has tried, in order
}

type groupCommit struct {
	offsets harness.Offsets
	sent    time.Time // by when the one before had been acknowledged
}

func TestARestoreBringsBackAPrefixOfEverything(t *testing.T) {
	t.Parallel()
	r := loseEverythingUnderLoad(t)

	t.Run("one broker with embedded etcd", func(t *testing.T) {
		t.Parallel()
		bucket := r.copyOfBucket(t).Settings()
		b := harness.NewBroker(t, bucket, restoreSettings(), cleanerOff(), harness.Settings{"node.id": "7", "min.insync.replicas": "2"})
		restored := b.Restore()
		b.Start()
		r.expectRestored(t, &b.Endpoint, restored)
		harness.ExpectMatches(t, b.CLI("", "cluster", "status").Stdout, "fewer replicas than before the restore", 1)
		if report := verifyBucket(t, bucket, "--deep"); report.Result != "sound" {
			t.Errorf("verify says of the restored cluster's bucket: %+v", report)
		}
	})

	t.Run("three brokers with other ids, one after another", func(t *testing.T) {
		t.Parallel()
		c := harness.NewCluster(t, harness.ClusterSpec{Bucket: r.copyOfBucket(t), Settings: restoreSettings().With(cleanerOff())})
		const shift = 10
		c.Brokers = nil
		restored := c.NewBroker(shift + 2).Restore()
		c.Start()
		c.Verify(r.orders.CutAt(restored.Ends("orders")))
		c.AddBroker(shift + 3)
		c.AddBroker(shift + 1)
		c.AwaitPartitions("orders", "each partition lies as it did", func(number int32, p harness.Partition) bool {
			shifted := func(now, was int32) bool { return now == was+shift }
			return slices.EqualFunc(p.Replicas, r.placement[number].Replicas, shifted) && len(p.ISR) == 3 && p.Leader == p.Replicas[0]
		})
		r.expectRestored(t, &c.Endpoint, restored)
		c.ExpectEqualReplicas("orders")
	})
}

func loseEverythingUnderLoad(t *testing.T) *ruin {
	r := &ruin{bucket: harness.SharedMinIO(t).NewBucket(t, "s3"), topicIDs: map[string]kadm.TopicID{}}
	etcd := harness.StartEtcd(t, 1)
	c := harness.StartCluster(t, harness.ClusterSpec{
		Etcd: etcd, Bucket: r.bucket,
		Settings: restoreSettings().With(harness.EagerCleaner(), harness.Settings{"remote.upload.interval.ms": "1000"}),
	})
	r.orders = c.NewTopic("orders", harness.Size(3, 12), harness.Settings{"retention.ms": "86400000", "min.insync.replicas": "2"})
	r.payments, r.accounts = newTape("payments", 2, false), newTape("accounts", 2, true)
	c.CreateTopic("payments", 2, harness.SegmentsOf(25), harness.EvictAtOnce())
	c.CreateTopic("accounts", 2, harness.SegmentsOf(25), harness.EvictAtOnce(), compactedInTheBucket(), harness.Settings{"max.compaction.lag.ms": "300"})
	r.placement, r.settings = c.Partitions("orders"), c.TopicSettings("orders")
	topics, err := c.Admin().ListTopics(harness.Context(t))
	harness.Check(t, err)
	for name, topic := range topics {
		r.topicIDs[name] = topic.ID
	}
	harness.Output(t, harness.Firn(t, "quota", "set", "--user", "billing", "--produce", "1MiB", "-b", c.Addr))

	clients := []*kgo.Client{c.Client(), c.Client(kgo.TransactionalID("short")), c.Client(kgo.TransactionalID("long"))}
	// Compaction goes on under the load, but a busy machine may not finish a pass then.
	for i := range compactedBefore + 1 {
		harness.Check(t, r.accounts.send(harness.Context(t), clients[0], new(harness.Committed), i < compactedBefore))
	}
	harness.Eventually(t, "the bucket has compacted accounts", func() error { return checkCompacted(&c.Endpoint, "accounts", compactedBefore) })

	plain := c.StartWorkload(r.orders, harness.Pace{})
	outcomes := []harness.Outcome{harness.Committed, harness.Aborted, harness.Committed}
	expectFailure, abandon := untilAbandoned(t,
		func(ctx context.Context, _ int) error {
			return r.accounts.write(ctx, clients[0], new(harness.Committed))
		},
		func(ctx context.Context, turn int) error {
			return r.payments.transact(ctx, clients[1], 1, outcomes[turn%3])
		},
		func(ctx context.Context, turn int) error {
			return r.payments.transact(ctx, clients[2], 4, outcomes[turn%2])
		},
		func(ctx context.Context, _ int) error {
			commit, offsets := groupCommit{r.orders.End(), time.Now()}, kadm.Offsets{}
			r.commits = append(r.commits, commit)
			for partition, end := range commit.offsets {
				offsets.AddOffset("orders", partition, end, -1)
			}
			return kadm.NewClient(clients[0]).CommitAllOffsets(ctx, "billing", offsets)
		})

	plain.AwaitWrites()
	underWay := time.Now()

	// A dry run leaves the cluster its bucket, or the uploads would stop.
	onlooker := harness.NewBroker(t, r.bucket.Settings())
	harness.Eventually(t, "enough of each load is in the bucket", func() error {
		time.Sleep(200 * time.Millisecond) // Each look is a process.
		would := onlooker.Restore("--dry-run")
		for _, topic := range []string{"orders", "payments", "accounts"} {
			ends := slices.Collect(maps.Values(would.Ends(topic)))
			if len(ends) == 0 || slices.Min(ends) < harness.Size[int64](40, 300) {
				return fmt.Errorf("%s ends at %v", topic, ends)
			}
		}
		if groups := would.Offsets.Groups; len(groups) == 0 || groups[0].Saved.Before(underWay) {
			return fmt.Errorf("the groups are %v", groups)
		}
		return nil
	})
	plain.AwaitWrites()

	expectFailure()
	c.Kill()
	etcd.Kill()
	plain.Abandon()
	for _, client := range clients {
		client.Close()
	}
	abandon()
	for _, b := range c.Brokers {
		b.WipeDisk()
	}
	return r
}

func (r *ruin) copyOfBucket(t *testing.T) *harness.Bucket {
	copied := r.bucket.Server.NewBucket(t, "minio")
	for _, key := range r.bucket.Keys() {
		// A deletion that was on its way may land meanwhile.
		if data, err := r.bucket.TryGet(key); err == nil {
			copied.Put(key, data)
		}
	}
	return copied
}

func (r *ruin) expectRestored(t *testing.T, e *harness.Endpoint, restored harness.Restored) {
	topics, err := e.Admin().ListTopics(harness.Context(t))
	harness.Check(t, err)
	for name, id := range r.topicIDs {
		if topics[name].ID != id {
			t.Errorf("%s has the id %s, and had %s", name, topics[name].ID, id)
		}
	}
	if settings := e.TopicSettings("orders"); !maps.Equal(settings, r.settings) {
		t.Errorf("orders has the settings %v, and had %v", settings, r.settings)
	}
	harness.ExpectMatches(t, e.CLI("", "quota", "list").Stdout, `billing.*1 MiB`, 1)

	ends := restored.Ends("orders")
	if got := e.Offsets("orders", harness.Latest); !maps.Equal(got, ends) {
		t.Fatalf("orders ends at %v, and was restored to %v", got, ends)
	}
	orders, payments, accounts := r.orders.CutAt(ends), r.payments.cutAt(restored.Ends("payments")), r.accounts.cutAt(restored.Ends("accounts"))
	verify := func() {
		t.Helper()
		e.Verify(orders)
		payments.verify(t, e)
		accounts.verify(t, e)
	}
	verify()
	harness.Check(t, checkCompacted(e, "accounts", compactedBefore)) // No cleaner has run here yet.
	resumeAt := r.expectOffsets(t, e, restored)

	writer := e.Client(kgo.TransactionalID("short"))
	orders.Produce(t, e.Client(), harness.Load{Batches: 3, Records: 5, Size: 100})
	harness.Check(t, accounts.write(harness.Context(t), e.Client(), new(harness.Committed)))
	harness.Check(t, payments.transact(harness.Context(t), writer, 2, harness.Aborted))
	harness.Check(t, payments.transact(harness.Context(t), writer, 2, harness.Committed))
	verify()
	turnCleanerOn(t, e)
	harness.Eventually(t, "compaction goes on from where the lost cluster left it", func() error { return checkCompacted(e, "accounts", math.MaxInt64) })
	accounts.verify(t, e)

	member, audit := e.Client(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders")), orders.Audit(resumeAt)
	harness.Check(t, harness.Drain(harness.Context(t), member, resumeAt, orders.End(), func(record *kgo.Record) {
		if audit.Observe(record); record.Offset >= ends[record.Partition] && (record.LeaderEpoch < 1<<24 || record.ProducerID < 1<<48) {
			t.Errorf("a new record has leader epoch %d and producer id %d, which the lost cluster may have issued", record.LeaderEpoch, record.ProducerID)
		}
	}))
	harness.Check(t, audit.Err())
}

// expectOffsets returns group billing's. They must be those of one commit, within the restored
// ends, and no older than the last that was acknowledged when they were saved.
func (r *ruin) expectOffsets(t *testing.T, e *harness.Endpoint, restored harness.Restored) harness.Offsets {
	got, ends := harness.Offsets{}, restored.Ends("orders")
	harness.Eventually(t, "the group's offsets are loaded", func() error {
		fetched, err := e.Admin().FetchOffsets(harness.Context(t), "billing")
		fetched.Each(func(o kadm.OffsetResponse) { got[o.Partition] = o.At })
		return err
	})
	sent, _ := slices.BinarySearchFunc(r.commits, restored.Offsets.Groups[0].Saved, func(c groupCommit, at time.Time) int { return c.sent.Compare(at) })
	candidates := r.commits[max(0, sent-2):] // The last that was sent may have been on its way.
	if !slices.ContainsFunc(candidates, func(c groupCommit) bool {
		clamped := harness.Offsets{}
		for partition, end := range ends {
			clamped[partition] = min(c.offsets[partition], end)
		}
		return maps.Equal(got, clamped)
	}) {
		t.Fatalf("the group resumes at %v; it had committed %v or more, and orders ends at %v", got, candidates[0].offsets, ends)
	}
	return got
}
