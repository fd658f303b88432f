package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// The steps are those of docs/growing.md.
func TestOneBrokerOnTheDefaultsGrowsToThree(t *testing.T) {
	t.Parallel()
	// This etcd refuses all but the first of the move's transactions.
	r := newTieredRig(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1, "--max-txn-ops", "3")})
	first := r.Broker(1)
	grown, alone := first.Settings, first.Settings.With()
	for key := range alone {
		if strings.HasPrefix(key, "etcd.") || strings.HasPrefix(key, "remote.storage.") && key != "remote.storage.delete.delay.ms" {
			delete(alone, key)
		}
	}
	delete(alone, "min.insync.replicas")
	alone["offsets.topic.num.partitions"] = "3"
	first.Settings = alone
	first.Start()
	var ledgers []*harness.Ledger
	for name, settings := range map[string]harness.Settings{"tiered": harness.EvictAtOnce(), "local": {"remote.storage.enable": "false"}} {
		ledger := r.NewTopicOn(name, slices.Repeat([][]int32{{1}}, r.partitions), settings)
		ledger.Produce(t, first.Client(), harness.Load{Batches: 10, Records: 1, Size: 200})
		ledgers = append(ledgers, ledger)
	}
	first.AwaitEvicted("tiered")
	read := ledgers[0].End()
	harness.Check(t, commitAll(harness.Context(t), first.Admin(), "readers", ledgers[0].Topic, "", read))
	expectFailure(t, moveMetadata(t, grown), "is in use: stop the broker")
	first.Stop()

	copyDirToBucket(t, filepath.Join(first.LogDirs()[0], "_bucket"), r.Bucket)
	expectFailure(t, moveMetadata(t, grown), "run this command again")
	if harness.Full() {
		first.Settings = grown
		harness.ExpectMatches(t, first.StartRefused(), "run 'firn cluster move-metadata' to its end", 1)
	}
	r.Etcd.Kill()
	r.Etcd.Flags = nil
	r.Etcd.Start(t)
	if moved := moveMetadata(t, grown); moved.Code != 0 || !strings.HasPrefix(moved.Stdout, "Moved ") || moved.Stderr != "" {
		t.Fatalf("the move: %+v", moved)
	}
	first.Settings = alone
	harness.ExpectMatches(t, first.StartRefused(), "the metadata has moved to etcd at "+r.Etcd.URLs()[0], 1)

	first.Settings = grown
	r.Start()
	r.write(ledgers[0], 1)
	harness.Check(t, os.RemoveAll(filepath.Join(first.LogDirs()[0], "_bucket")))
	harness.Check(t, os.RemoveAll(filepath.Join(first.LogDirs()[0], "_etcd")))
	load := r.trickle(ledgers[0])
	load.AwaitWrites()
	if raised := r.CLI("", "cluster", "rebalance", "--replication-factor", "3"); raised.Code != 0 {
		t.Fatalf("raising the replication factor: %+v", raised)
	}
	for _, topic := range []string{"tiered", "local", offsetsTopic} {
		r.AwaitPartitions(topic, "three replicas are in sync", func(_ int32, p harness.Partition) bool { return len(p.ISR) == 3 })
	}
	load.AwaitWrites()
	load.Finish()
	if log := first.Log(); strings.Contains(log, "wrong bucket") || strings.Contains(log, "restored from a backup") {
		t.Errorf("the first broker logged:\n%s", log)
	}

	// Nothing depends on the first broker any more.
	first.Stop()
	expectCommitted(t, r.Cluster, "without the first broker", "readers", ledgers[0].Topic, read)
	ledgers = append(ledgers, r.NewTopicOn("new", [][]int32{{2, 3}}))
	for _, ledger := range ledgers {
		r.write(ledger, 8)
		r.Verify(ledger)
	}
	r.AwaitUploaded("new")
	r.AwaitUploaded("tiered")
	r.expectBucketAgrees("tiered")
}

func TestMovingTheMetadataRefusesWhatWouldLoseSome(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	other := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1})
	b := harness.StartBroker(t)
	b.Stop()
	embedded := filepath.Join(b.LogDirs()[0], "_etcd")
	rollBack := harness.BackUp(t, embedded)
	b.Start()
	ledger := b.NewTopic("orders", 1)
	ledger.Produce(t, b.Client(), harness.Load{Batches: 3, Records: 1, Size: 10})
	b.Kill()

	alone := b.Settings
	grown := alone.With(other.Etcd.NewPrefix(), harness.Settings{"remote.storage.url": "file://" + filepath.Join(b.LogDirs()[0], "_bucket")})
	b.Settings = grown
	harness.ExpectMatches(t, b.StartRefused(), "run 'firn cluster move-metadata'", 1)
	for words, settings := range map[string]harness.Settings{
		"name no etcd to move to":           alone,
		"there is no embedded etcd to move": grown.With(harness.Settings{"log.dirs": filepath.Join(t.TempDir(), "typo")}),
		"belongs to broker 1":               grown.With(harness.Settings{"node.id": "2"}),
		"nothing is listening there":        grown.With(harness.Settings{"etcd.endpoints": harness.FreeAddr(t)}),
		"already holds a cluster":           grown.With(harness.Settings{"etcd.prefix": other.Settings["etcd.prefix"]}),
	} {
		expectFailure(t, moveMetadata(t, settings), words)
	}
	other.NewTopic("unharmed", 1)
	bringBack := harness.BackUp(t, embedded)
	rollBack()
	expectFailure(t, moveMetadata(t, grown), "lacks changes that the log dirs have seen")
	bringBack()

	for range 2 {
		if moved := moveMetadata(t, grown); moved.Code != 0 {
			t.Fatalf("the move: %+v", moved)
		}
		b.Start()
		ledger.Produce(t, b.Client(), harness.Load{Batches: 3, Records: 1, Size: 10})
		b.Verify(ledger)
		b.Stop()
	}

	// Even without its mark, the embedded etcd is known to be out of date.
	harness.Check(t, os.Remove(filepath.Join(embedded, "moved")))
	expectFailure(t, moveMetadata(t, grown.With(other.Etcd.NewPrefix())), "lacks changes that the log dirs have seen")
	b.Settings = alone
	harness.ExpectMatches(t, b.StartRefused(), "lacks changes that log dir", 1)
}

// moveMetadata runs the command on a file of these settings.
func moveMetadata(t *testing.T, settings harness.Settings) harness.Result {
	t.Helper()
	var lines []byte
	for key, value := range settings {
		lines = fmt.Appendf(lines, "%s=%s\n", key, value)
	}
	file := filepath.Join(t.TempDir(), "server.properties")
	harness.Check(t, os.WriteFile(file, lines, 0o600))
	return harness.Run(t, harness.Firn(t, "cluster", "move-metadata", file))
}

func expectFailure(t *testing.T, result harness.Result, words string) {
	t.Helper()
	if result.Code != 1 || !strings.Contains(result.Stderr, words) {
		t.Fatalf("got %+v, want a failure that says %q", result, words)
	}
}

func copyDirToBucket(t *testing.T, dir string, to *harness.Bucket) {
	t.Helper()
	files := os.DirFS(dir)
	harness.Check(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, ".unfinished") {
			return err
		}
		data, err := fs.ReadFile(files, name)
		to.Put(path.Join(harness.Prefix, name), data)
		return err
	}))
}
