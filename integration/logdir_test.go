package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// usedBroker returns a running broker that holds records in both tiers.
func usedBroker(t *testing.T, settings ...harness.Settings) (*harness.Broker, *harness.Ledger) {
	t.Helper()
	b := harness.StartBroker(t, settings...)
	ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch())
	ledger.Produce(t, b.Client(), harness.Load{Batches: 6, Records: 5, Size: 500})
	b.AwaitUploaded(ledger.Topic)
	return b, ledger
}

// expectRefused starts a broker on some log directories. It must give up, with an
// error in which each of the patterns matches.
func expectRefused(t *testing.T, settings harness.Settings, dirs []string, patterns ...string) {
	t.Helper()
	said := harness.NewBroker(t, settings, harness.Settings{"log.dirs": strings.Join(dirs, ",")}).StartRefused()
	for _, pattern := range patterns {
		expectMatches(t, said, `(?m)^firn: .*`+pattern, 1)
	}
}

func TestKafkasLogDirIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if harness.Full() {
		kafka := harness.StartKafka(t, nil)
		kafka.NewTopic("orders", 1).Produce(t, kafka.Client(), harness.Load{Batches: 2, Records: 5, Size: 100})
		kafka.Kill()
		dir = kafka.LogDir
	} else {
		check(t, os.Mkdir(filepath.Join(dir, "orders-0"), 0o755))
		writeFile(t, filepath.Join(dir, "orders-0", "00000000000000000000.log"), []byte("records"))
		writeFile(t, filepath.Join(dir, "meta.properties"), []byte("version=1\nnode.id=1\ncluster.id=a2Fma2EtYmVzaWRlLWZpcg\n"))
	}
	harness.ExpectUntouched(t, func() {
		expectRefused(t, nil, []string{dir}, dir, "Kafka", `log\.dirs`)
		expectRefused(t, nil, []string{t.TempDir(), dir}, dir, "Kafka", `log\.dirs`)
	}, dir)

	check(t, os.Remove(filepath.Join(dir, "meta.properties")))
	harness.ExpectUntouched(t, func() { expectRefused(t, nil, []string{dir}, dir, "looks like a partition", `log\.dirs`) }, dir)
}

func TestAnotherBrokersLogDirIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		owner, ledger := usedBroker(t, bucket.Settings())
		stranger := harness.StartBroker(t, bucket.Settings())
		stranger.Stop()
		dir, other := owner.LogDirs()[0], stranger.LogDirs()[0]

		// A directory in use is its owner's to change.
		harness.ExpectUntouched(t, func() {
			expectRefused(t, bucket.Settings(), []string{dir}, dir, "in use", `log\.dirs`)
			expectRefused(t, bucket.Settings(), []string{other, dir}, dir, "in use")
		}, other)
		owner.Verify(ledger)

		owner.Stop()
		harness.ExpectUntouched(t, func() {
			expectRefused(t, bucket.Settings().With(harness.Settings{"node.id": "2"}), []string{dir}, dir, "belongs to broker 1", `node\.id`)
			expectRefused(t, bucket.Settings(), []string{other, dir}, dir, "belongs to cluster", `log\.dirs`)
			// An empty first directory brings an empty etcd, which is no cluster's.
			expectRefused(t, bucket.Settings(), []string{t.TempDir(), dir}, "cluster", `log\.dirs`)
		}, dir, other)

		// Only etcd can say here that the directory is another cluster's.
		etcd := filepath.Join(dir, "_etcd")
		restoreEtcd := harness.BackUp(t, etcd)
		check(t, os.RemoveAll(etcd))
		check(t, os.Rename(filepath.Join(other, "_etcd"), etcd))
		harness.ExpectUntouched(t, func() {
			expectRefused(t, bucket.Settings(), []string{dir}, "cluster", `log\.dirs`)
		}, owner.PartitionDir(ledger.Topic, 0), filepath.Join(dir, "firn.json"))

		restoreEtcd()
		owner.Start()
		owner.Verify(ledger)
	})
}

func TestAnotherTopicsPartitionDirIsSetAsideAndNeverServed(t *testing.T) {
	t.Parallel()
	stranger, _ := usedBroker(t)
	stranger.Stop()
	segments := len(stranger.LocalSegments("orders", 0))

	b := harness.StartBroker(t)
	ledger, dir := b.NewTopic("orders", 1), b.PartitionDir("orders", 0)
	b.Stop()
	check(t, os.RemoveAll(dir))
	check(t, os.Rename(stranger.PartitionDir("orders", 0), dir))
	b.Start()

	ledger.Produce(t, b.Client(), harness.Load{Batches: 2, Records: 2, Size: 10})
	b.Verify(ledger)
	kept, err := filepath.Glob(dir + ".*.stray/*.log")
	if check(t, err); len(kept) != segments {
		t.Errorf("of %d segments, these were set aside: %v", segments, kept)
	}
	expectMatches(t, b.Log(), `set aside.*\.stray`, 1)
}

func TestALogDirThatIsLeftOutOrMovedBackStopsTheStart(t *testing.T) {
	t.Parallel()
	first, second, empty := t.TempDir(), t.TempDir(), t.TempDir()
	b := harness.StartBroker(t, harness.Settings{"log.dirs": first + "," + second})
	ledger := b.NewTopic("orders", 2)
	ledger.Produce(t, b.Client(), threeBatches)
	b.Stop()

	expectRefused(t, nil, []string{first}, "last ran on 2 log dirs", "orders-[01]", "empty directory")
	harness.ExpectUntouched(t, func() {
		expectRefused(t, nil, []string{second, first}, first+" .*must come first")
		expectRefused(t, nil, []string{empty, first, second}, first+" .*must come first")
	}, first, second, empty)
	b.Start()
	b.Verify(ledger)

	b.Stop()
	b.Settings["log.dirs"] = first + "," + empty
	b.Start()
	expectMatches(t, b.Log(), "no directory.* partitions=1", 1)
}

func TestANewClusterInAUsedBucketSaysSo(t *testing.T) {
	t.Parallel()
	bucket := harness.Settings{"remote.storage.url": "file://" + t.TempDir()}
	for want := range 2 {
		b := harness.StartBroker(t, bucket)
		b.Stop()
		expectMatches(t, b.Log(), "new to a bucket that holds other objects", want)
	}
}

func TestAFetchOfMorePartitionsThanFileDescriptorsWorks(t *testing.T) {
	t.Parallel()
	b := harness.NewBroker(t)
	b.Wrapper = []string{"sh", "-c", `ulimit -n 200 && exec "$@"`, "sh"}
	b.Start()
	ledger := b.NewTopic("wide", 300)
	ledger.Produce(t, b.Client(), harness.Load{Batches: 1, Records: 1, Size: 10_000})
	b.Verify(ledger)
	expectMatches(t, b.Log(), "too many open files", 0)
}
