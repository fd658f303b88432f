package bucket

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// keptSettings make an adopted topic lose its records at once, unless it is protected.
var keptSettings = harness.Settings{
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	"broker.session.timeout.ms": "20000", "log.retention.bytes": "1", "unclean.leader.election.enable": "true",
}

var (
	keptForever = harness.Settings{"retention.bytes": "-1"}
	keptCold    = keptForever.With(harness.SegmentsOf(8), harness.EvictAtOnce())
	keptLocal   = keptForever.With(harness.SegmentsOf(8), harness.Settings{"remote.storage.enable": "false"})
	keptLoad    = harness.Load{Batches: 20, Records: 2, Size: 50}
)

const keepDisksAdvice = `(?m)^firn: .*firn restore --keep-disks`

func TestWithOnlyEtcdLostNothingAcknowledgedIs(t *testing.T) {
	t.Parallel()
	t.Run("lost", func(t *testing.T) { loseOnlyEtcd(t, false) })
	t.Run("rolled back", func(t *testing.T) {
		harness.OnlyFull(t)
		loseOnlyEtcd(t, true)
	})
}

// loseOnlyEtcd has every kind of change happen after the bucket's last description, and one
// broker miss the end. Clients write and read throughout.
func loseOnlyEtcd(t *testing.T, rolledBack bool) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1), Settings: keptSettings})
	ctx, producer := t.Context(), c.Client()
	cold, local := c.NewTopic("cold", 3, keptCold), c.NewTopic("local", 3, keptLocal)
	moved, trimmed := c.NewTopicOn("moved", [][]int32{{1}}, keptLocal), c.NewTopic("trimmed", 1, keptLocal)
	c.NewTopic("remade", 1, keptLocal).Produce(t, producer, keptLoad)
	c.CreateTopic("grown", 1, keptLocal)
	c.NewTopicOn("paid", [][]int32{{3}, {1}}, keptForever)
	cold.Produce(t, producer, keptLoad)
	forgetChanges, rollBack := holdDescription(t, c.Settings, `"paid"`), c.Etcd.BackUp(t)

	c.DeleteTopic("remade")
	remade, late := c.NewTopic("remade", 2, keptLocal), c.NewTopic("late", 2, keptCold)
	_, err := c.Admin().UpdatePartitions(ctx, 3, "grown")
	harness.Check(t, err)
	grown := harness.NewLedger("grown", 3)
	c.AwaitInSync("grown")
	producer = c.Client() // The first knows the topic that is gone.
	for _, ledger := range []*harness.Ledger{moved, trimmed, remade, late, grown} {
		ledger.Produce(t, producer, keptLoad)
	}
	c.Reassign("moved", 0, 2)
	c.AwaitISR("moved", 0, 2)
	c.MakeCold("late")
	var position kadm.Offsets
	position.AddOffset("trimmed", 0, 21, -1)
	harness.Check(t, c.Admin().CommitAllOffsets(ctx, "readers", position))
	_, err = c.Admin().DeleteRecords(ctx, position)
	harness.Check(t, err)

	journal := &harness.Journal{Topic: "paid"}
	prepared, open := c.Transactor(journal, "prepared", harness.Older, 0), c.Transactor(journal, "open", harness.Version2, 0)
	harness.Check(t, prepared.Write(ctx, 0, 1))
	harness.Check(t, open.Write(ctx, 1))
	harness.Check(t, open.StoreOffset(ctx))
	var workloads []*harness.Workload
	for _, ledger := range []*harness.Ledger{cold, local, late} {
		workloads = append(workloads, c.StartWorkload(ledger, harness.Pace{}))
	}
	awaitWrites := func() {
		for _, w := range workloads {
			w.AwaitWrites()
		}
	}
	awaitWrites()
	c.Broker(3).Stop()
	harness.Check(t, prepared.End(ctx, harness.Committed)) // Its marker cannot reach partition 0.
	awaitWrites()

	if rolledBack {
		rollBack()
		for _, b := range c.Others(c.Broker(3)) {
			harness.ExpectMatches(t, b.Wait().Stderr, keepDisksAdvice, 1)
		}
		refused := harness.Run(t, c.Broker(1).RestoreCommand("--keep-disks", "1,2,3"))
		harness.ExpectMatches(t, refused.Stderr, "rolled back", 1)
		etcd := c.Etcd.Client(t)
		defer etcd.Close()
		_, err := etcd.Delete(ctx, c.Settings["etcd.prefix"]+"/", clientv3.WithPrefix())
		harness.Check(t, err)
	} else {
		c.Etcd.Kill()
		awaitWrites()
		c.Kill()
		useEtcd(c, harness.SharedEtcd(t).NewPrefix())
	}
	forgetChanges()
	harness.ExpectMatches(t, c.Broker(3).StartRefused(), keepDisksAdvice, 1)
	c.Broker(1).Restore("--keep-disks", "3, 1,2")

	// The broker that is behind comes first, and is the controller until it dies.
	c.Start(c.Broker(3))
	c.Start(c.Broker(1))
	c.Broker(3).Kill()
	c.Start(c.Broker(3))
	waiting := c.Broker(1).CLI("", "cluster", "status", "--json").Stdout
	harness.ExpectMatches(t, waiting, "restore waits for broker 2 ", 1)
	harness.ExpectMatches(t, waiting, `"leaders": *0`, 2)
	c.Start(c.Broker(2))

	awaitWrites()
	for _, w := range workloads {
		w.Finish()
	}
	harness.Check(t, open.Write(ctx, 0, 1))
	harness.Check(t, open.End(ctx, harness.Committed))
	c.VerifyTransactions(journal)
	for _, ledger := range []*harness.Ledger{cold, local, late, moved, remade, grown} {
		c.AwaitInSync(ledger.Topic)
		c.Verify(ledger)
	}
	c.ExpectEqualReplicas("local")
	c.VerifyFrom(trimmed, harness.Offsets{0: 21})
	offsets, err := c.Admin().FetchOffsets(ctx, "readers")
	harness.Check(t, err)
	got := fmt.Sprint(c.Offsets("trimmed", -2)[0], offsets["trimmed"][0].At, c.Partitions("moved")[0].Replicas, len(c.Partitions("late")[0].Replicas))
	if want := "21 21 [2] 3"; got != want {
		t.Errorf("the log start, the group's offset, the moved replicas and an adopted topic's factor are %s, not %s", got, want)
	}
	harness.ExpectMatches(t, c.CLI("", "cluster", "status").Stdout, `(?s)2\s+topics\s+only\s+on\s+disk\s+\(late\s+and\s+remade\)`, 1)
	c.MakeCold("cold")
	c.Verify(cold)
}

// holdDescription waits for a description that mentions a word. The function that it returns
// leaves the bucket with that one alone, as if it had taken no later.
func holdDescription(t *testing.T, settings harness.Settings, word string) (forgetChanges func()) {
	var path string
	var body []byte
	harness.Eventually(t, "the bucket describes "+word, func() error {
		paths, err := filepath.Glob(strings.TrimPrefix(settings["remote.storage.url"], "file://") + "/*/cluster/*.json")
		for _, path = range paths {
			if body, err = os.ReadFile(path); strings.Contains(string(body), word) {
				return nil
			}
		}
		return fmt.Errorf("none of %v does: %w", paths, err)
	})
	return func() {
		harness.Check(t, os.RemoveAll(filepath.Dir(path)))
		harness.Check(t, os.Mkdir(filepath.Dir(path), 0o755))
		harness.Check(t, os.WriteFile(path, body, 0o644))
	}
}

func useEtcd(c *harness.Cluster, etcd harness.Settings) {
	for _, b := range c.Brokers {
		maps.Copy(b.Settings, etcd)
	}
}

func TestARestoreTakesTheDisksThatItNamesOnceAndNoOthers(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: keptSettings})
	named, lost, unnamed := c.Broker(1), c.Broker(2), c.Broker(3)
	orders, alone := c.NewTopic("orders", 2, keptLocal), c.NewTopicOn("alone", [][]int32{{2}}, keptCold)
	orders.Produce(t, c.Client(), keptLoad)
	alone.Produce(t, c.Client(), keptLoad)
	c.MakeCold("alone")
	c.Stop()
	oldEtcd, newEtcd := maps.Clone(named.Settings), c.Etcd.NewPrefix()
	putBack := harness.BackUp(t, named.LogDirs()[0])
	useEtcd(c, newEtcd)
	named.Restore("--keep-disks", "1,2")

	expectRefusal := func(b *harness.Broker, pattern string) {
		t.Helper()
		harness.ExpectUntouched(t, func() { harness.ExpectMatches(t, b.StartRefused(), pattern, 1) }, b.LogDirs()...)
	}
	expectRefusal(unnamed, keepDisksAdvice)
	lost.WipeDisk()
	harness.ExpectMatches(t, lost.StartRefused(), "log dirs are empty.*firn cluster remove 2", 1)

	c.Start(named)
	if _, err := named.Admin().CreateTopic(t.Context(), 1, 1, nil, "early"); err == nil {
		t.Error("a topic is created while a disk may hold one of its name")
	}
	harness.Eventually(t, "the log says whom the restore waits for", func() error {
		if !strings.Contains(named.Log(), "the restore waits for broker 2") {
			return errors.New("it does not")
		}
		return nil
	})
	named.AlterTopic("orders", harness.Settings{"retention.ms": "-1"})
	harness.ExpectMatches(t, named.CLI("", "cluster", "remove", "2").Stdout, "Gave up the disks of broker 2", 1)
	unnamed.WipeDisk()
	c.Start(lost, unnamed)
	harness.Eventually(t, "the partitions regain their replicas", func() error {
		if short := slices.DeleteFunc(c.Partitions("orders"), func(p harness.Partition) bool { return len(p.ISR) == 3 }); len(short) > 0 {
			return fmt.Errorf("not %+v", short)
		}
		return nil
	})
	for _, ledger := range []*harness.Ledger{orders, alone} {
		ledger.Produce(t, c.Client(), keptLoad)
		c.Verify(ledger)
	}

	named.Stop()
	named.Settings = oldEtcd
	expectRefusal(named, "which a restore has replaced")
	useEtcd(c, newEtcd)
	named.Start()
	named.Stop()
	putBack()
	expectRefusal(named, "earlier copy")
}

func TestABrokerWhoseEmbeddedEtcdIsGoneLosesNothing(t *testing.T) {
	t.Parallel()
	for name, gone := range map[string][]string{"_etcd": {"_etcd"}, "and a bucket that took nothing": {"_etcd", "_bucket"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := keptCold
			if len(gone) > 1 {
				harness.OnlyFull(t)
				settings = keptLocal
			}
			b := harness.StartBroker(t, keptSettings)
			ctx, orders := t.Context(), b.NewTopic("orders", 2, settings)
			orders.Produce(t, b.Client(), keptLoad)
			b.CreateTopic("paid", 1, keptForever)
			journal := &harness.Journal{Topic: "paid"}
			open, w := b.Transactor(journal, "open", harness.Version2, 0), b.StartWorkload(orders, harness.Pace{})
			cluster, err := b.Admin().BrokerMetadata(ctx)
			harness.Check(t, err)

			// Only the bucket can say that a generation has been used.
			for range harness.Size(1, 3-len(gone)) {
				harness.Check(t, open.Write(ctx, 0))
				harness.Check(t, open.StoreOffset(ctx))
				w.AwaitWrites()
				b.Kill()
				for _, dir := range gone {
					harness.Check(t, os.RemoveAll(filepath.Join(b.LogDirs()[0], dir)))
				}
				harness.ExpectMatches(t, b.StartRefused(), keepDisksAdvice, 1)
				flags := []string{"--keep-disks", "1"}
				if len(gone) > 1 {
					harness.ExpectMatches(t, harness.Run(t, b.RestoreCommand(flags...)).Stderr, "holds no cluster.*--allow-damage", 1)
					flags = append(flags, "--allow-damage", "--cluster", cluster.Cluster)
				}
				b.Restore(flags...)
				b.Start()
				w.AwaitWrites()
				harness.Check(t, open.End(ctx, harness.Committed))
			}
			w.Finish()
			b.Restart()
			b.Verify(orders)
			b.VerifyTransactions(journal)
		})
	}
}

// The settings file would keep nothing.
func TestARetentionThatWasRaisedLiveOutlastsEtcd(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	b := harness.StartBroker(t, keptSettings)
	orders := b.NewTopic("orders", 1, harness.SegmentsOf(8))
	bucket := harness.Settings{"remote.storage.url": "file://" + filepath.Join(b.LogDirs()[0], "_bucket")}
	holdDescription(t, bucket, `"orders"`)
	altered, err := b.Admin().AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.retention.bytes", Value: new("-1")}})
	harness.Check(t, err)
	harness.Check(t, altered[0].Err)
	holdDescription(t, bucket, `"log.retention.bytes"`)
	orders.Produce(t, b.Client(), keptLoad)
	b.Kill()
	harness.Check(t, os.RemoveAll(filepath.Join(b.LogDirs()[0], "_etcd")))
	b.Restore("--keep-disks", "1")
	b.Start()

	b.Verify(orders)
	configs, err := b.Admin().DescribeTopicConfigs(t.Context(), "orders")
	harness.Check(t, err)
	if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "retention.bytes" && c.MaybeValue() == "-1" }) {
		t.Error("the topic is back to the settings file's retention.bytes")
	}
}

// The bucket has lost its descriptions, and two of three partitions their only disk.
func TestAnAdoptedTopicGetsThePartitionsThatOnlyTheBucketHas(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 2, Settings: keptSettings})
	kept, orders := c.Broker(1), c.NewTopicOn("orders", [][]int32{{2}, {1}, {2}}, keptCold)
	orders.Produce(t, c.Client(), keptLoad)
	c.MakeCold("orders")
	cluster, err := c.Admin().BrokerMetadata(t.Context())
	harness.Check(t, err)
	c.Stop()
	harness.Check(t, os.RemoveAll(filepath.Join(strings.TrimPrefix(c.Settings["remote.storage.url"], "file://"), cluster.Cluster, "cluster")))
	useEtcd(c, c.Etcd.NewPrefix())
	kept.Restore("--keep-disks", "1", "--allow-damage", "--cluster", cluster.Cluster)
	c.Broker(2).WipeDisk()
	c.Start()

	harness.Eventually(t, "the topic is adopted", func() error {
		if shown := c.CLI("", "cluster", "status", "--json").Stdout; !strings.Contains(shown, "only on disk") {
			return errors.New(shown)
		}
		return nil
	})
	c.AwaitInSync("orders")
	orders.Produce(t, c.Client(), keptLoad)
	c.MakeCold("orders")
	c.Verify(orders)
}

// The bucket is a copy that lags, and the disks have evicted what it lacks.
func TestAHoleBetweenTheBucketAndTheKeptDisksIsLeftToTheOperator(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 2, Settings: keptSettings})
	orders := c.NewTopic("orders", 1, keptCold)
	orders.Produce(t, c.Client(), keptLoad)
	c.MakeCold("orders")
	c.Stop()
	lag := harness.BackUp(t, strings.TrimPrefix(c.Settings["remote.storage.url"], "file://"))
	c.Start()
	orders.Produce(t, c.Client(), keptLoad)
	c.MakeCold("orders")
	onDisk := orders.End()
	c.AlterTopic("orders", harness.Settings{"local.retention.bytes": "-2"})
	orders.Produce(t, c.Client(), harness.Load{Batches: 3, Records: 2, Size: 50})
	c.Stop()
	lag()
	useEtcd(c, c.Etcd.NewPrefix())
	inBucket := c.Broker(1).Restore("--keep-disks", "1,2").Ends("orders")
	c.Start()

	hole := fmt.Sprintf("offsets %d to %d are neither in", inBucket[0], onDisk[0]-1)
	harness.Eventually(t, "tier status names the hole", func() error {
		if shown := c.CLI("", "tier", "status", "--json").Stdout; !strings.Contains(shown, hole) {
			return errors.New(shown)
		}
		return nil
	})
	var from kadm.Offsets
	from.AddOffset("orders", 0, onDisk[0], -1)
	harness.Eventually(t, "the records before the disks' are given up", func() error {
		deleted, err := c.Admin().DeleteRecords(t.Context(), from)
		return errors.Join(err, deleted.Error())
	})
	c.AwaitInSync("orders")
	orders.Produce(t, c.Client(), keptLoad)
	c.VerifyFrom(orders, onDisk)
}
