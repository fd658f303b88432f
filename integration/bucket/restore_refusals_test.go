package bucket

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestARestoreThatIsRefusedOrDryChangesNothing(t *testing.T) {
	t.Parallel()
	dir, etcd := t.TempDir(), harness.SharedEtcd(t)
	bucket := harness.Settings{"remote.storage.url": "file://" + dir}
	old := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1, Settings: bucket})
	old.NewTopic("orders", 1).Produce(t, old.Client(), harness.Load{Batches: 1, Records: 5, Size: 10})
	old.CreateTopic("quiet", 40)
	old.MakeCold("orders")
	old.Stop()
	foreign, empty, client := etcd.NewPrefix(), etcd.NewPrefix(), etcd.Client(t)
	_, err := client.Put(harness.Context(t), foreign["etcd.prefix"]+"/theirs", "")
	harness.Check(t, err)

	b := harness.NewBroker(t, bucket)
	run := func(settings harness.Settings, flags ...string) harness.Result {
		other := *b
		other.Settings = b.Settings.With(settings)
		return harness.Run(t, other.RestoreCommand(flags...))
	}
	harness.ExpectUntouched(t, func() {
		for _, settings := range []harness.Settings{nil, empty} {
			harness.ExpectMatches(t, run(settings, "--dry-run").Stdout,
				`(?s)\norders +0 +0 +5 +20\d\d-.*\nquiet +0-39 +0 +0 +- .*\nWould restore cluster \S+ as generation 1: 2 topics with 41 partitions`, 1)
		}
		for want, settings := range map[string]harness.Settings{
			"already holds cluster":      old.Settings,
			"keys that are not Firn's":   foreign,
			"nothing is listening there": {"etcd.endpoints": "http://" + harness.FreeAddr(t)},
			"holds no cluster":           {"remote.storage.url": "file://" + filepath.Join(dir, "mistyped")},
			"pass --keep-disks 1":        {"log.dirs": old.Brokers[0].LogDirs()[0]},
		} {
			if result := run(settings); result.Code != 1 || !strings.Contains(result.Stderr, want) {
				t.Errorf("exit status %d and %q, want %q", result.Code, result.Stderr, want)
			}
		}
	}, dir, b.Dir, old.Brokers[0].Dir)
	if written, err := client.Get(harness.Context(t), empty["etcd.prefix"]+"/", clientv3.WithPrefix()); err != nil || written.Count > 0 {
		t.Errorf("a dry run has left %v, %v", written, err)
	}
}

func TestNoBrokerStartsUntilAnInterruptedRestoreIsRunAgain(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "minio")
	old := harness.StartBroker(t, bucket.Settings())
	ledger := old.NewTopic("orders", 3)
	ledger.Produce(t, old.Client(), harness.Load{Batches: 2, Records: 5, Size: 100})
	old.MakeCold("orders")
	old.Kill()

	proxy := storeproxy.Start(t, bucket.Server.Addr)
	b := harness.NewBroker(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": proxy.URL})
	hang := proxy.Inject(storeproxy.Fault{Hang: true}, storeproxy.Ops(storeproxy.Put), storeproxy.Key(`/2/manifest\.`))
	first := harness.Spawn(t, b.RestoreCommand())
	harness.Eventually(t, "the restore is half done", func() error {
		if hang.Hits() == 0 {
			return errors.New(first.Stderr())
		}
		return nil
	})
	first.Kill()
	first.Wait(t)
	hang.Lift()
	harness.ExpectMatches(t, b.StartRefused(), "run 'firn restore' to its end", 1)
	if _, err := os.Stat(filepath.Join(b.LogDirs()[0], "firn.json")); err == nil {
		t.Error("the broker has taken its log dir for a cluster")
	}

	if generation := b.Restore().Generation; generation != 1 {
		t.Errorf("the rerun has taken generation %d", generation)
	}
	if puts := proxy.Requests(storeproxy.Writes()); !strings.HasSuffix(puts[0].Key, "/generation/1") {
		t.Errorf("the first write is %v", puts[0])
	}
	if downloads := proxy.Requests(storeproxy.Key(`\.log$`), storeproxy.Ops(storeproxy.Get)); len(downloads) > 0 {
		t.Errorf("records were downloaded: %v", downloads)
	}
	harness.ExpectMatches(t, harness.Run(t, b.RestoreCommand()).Stderr, "restored as generation 1, and nothing was changed: start the brokers", 1)
	b.Start()
	b.Verify(ledger)
}
