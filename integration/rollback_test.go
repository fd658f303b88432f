package integration

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestEtcdFromAnOldCopyStopsTheBrokerAndDeletesNothing(t *testing.T) {
	t.Parallel()
	// Each is what happens after the copy is taken. It returns any topics that it adds.
	for name, moveOn := range map[string]func(*testing.T, *harness.Broker, *harness.Ledger) []*harness.Ledger{
		"a new leader epoch": func(t *testing.T, b *harness.Broker, orders *harness.Ledger) []*harness.Ledger {
			b.Restart()
			orders.Produce(t, b.Client(), threeBatches)
			return nil
		},
		"uploads": func(t *testing.T, b *harness.Broker, orders *harness.Ledger) []*harness.Ledger {
			for range 3 {
				orders.Produce(t, b.Client(), threeBatches)
				b.AwaitUploaded(orders.Topic)
			}
			return nil
		},
		"evictions": func(t *testing.T, b *harness.Broker, orders *harness.Ledger) []*harness.Ledger {
			orders.Produce(t, b.Client(), threeBatches)
			b.MakeCold(orders.Topic)
			return nil
		},
		"a new topic": func(t *testing.T, b *harness.Broker, _ *harness.Ledger) []*harness.Ledger {
			added := b.NewTopic("added", 1, harness.SegmentPerBatch())
			added.Produce(t, b.Client(), threeBatches)
			b.AwaitUploaded(added.Topic)
			return []*harness.Ledger{added}
		},
		"a longer retention": func(t *testing.T, b *harness.Broker, _ *harness.Ledger) []*harness.Ledger {
			b.AlterTopic("brief", harness.Settings{"retention.ms": "-1"})
			brief := harness.NewLedger("brief", 1)
			check(t, brief.Send(harness.Context(t), b.Client(), brief.NextAt(0, 100, time.Now().Add(-2*time.Hour))))
			brief.Produce(t, b.Client(), threeBatches)
			b.AwaitUploaded(brief.Topic)
			return []*harness.Ledger{brief}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
				b, orders := usedBroker(t, bucket.Settings())
				b.CreateTopic("brief", 1, harness.SegmentPerBatch(), harness.Settings{"retention.ms": anHour})
				etcd := filepath.Join(b.LogDirs()[0], "_etcd")
				// A snapshot of a running broker's disk, which leaves the leader epoch as it is.
				b.Process().Freeze()
				rollBack := harness.BackUp(t, etcd)
				b.Process().Signal(syscall.SIGCONT)

				ledgers := append(moveOn(t, b, orders), orders)
				b.Kill() // so that no clean stop records how far etcd had come
				bringBack := harness.BackUp(t, etcd)
				rollBack()
				expectStopsWithoutLoss(t, b, bucket)

				bringBack()
				b.Start()
				for _, ledger := range ledgers {
					b.Verify(ledger)
					ledger.Produce(t, b.Client(), threeBatches)
					b.MakeCold(ledger.Topic)
					b.Verify(ledger)
				}
			})
		})
	}
}

// expectStopsWithoutLoss starts the broker again and again, as a supervisor would.
func expectStopsWithoutLoss(t *testing.T, b *harness.Broker, bucket *harness.Bucket) {
	t.Helper()
	// A delete that the killed process had sent may still take effect, so the
	// bucket's keys would not tell who deleted one.
	store, direct := storeproxy.Start(t, bucket.Server.Addr), b.Settings
	b.Settings = direct.With(harness.Settings{"remote.storage.endpoint": store.URL})
	defer func() { b.Settings = direct }()
	holdings := func() []string {
		logs, err := filepath.Glob(filepath.Join(b.LogDirs()[0], "*", "*.log"))
		check(t, err)
		return logs
	}
	before := holdings()
	for range harness.Size(2, 5) {
		expectMatches(t, b.RunToFault(), `(?m)^firn: .*restored from a backup.*bring back .*latest data`, 1)
	}
	after := holdings()
	if gone := slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }); len(gone) > 0 {
		t.Errorf("these are gone: %v", gone)
	}
	if deletes := store.Requests(storeproxy.Ops(storeproxy.Delete)); len(deletes) > 0 {
		t.Errorf("the bucket got %v", deletes)
	}
}
