package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

var threeBatches = harness.Load{Batches: 3, Records: 5, Size: 500}

func TestALostOrOldPartitionDirRestartsAtTheTieredEnd(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		// One idempotent producer writes all that the ledger holds, so its sequence
		// must come back from the bucket too.
		ledger, producer := b.NewTopic("orders", 1), b.Client(kgo.StopProducerOnDataLossDetected())
		dir := b.PartitionDir(ledger.Topic, 0)
		upload := func() {
			ledger.Produce(t, producer, threeBatches)
			b.MakeCold(ledger.Topic)
		}
		// It leaves records that are on the disk alone, and a copy of that disk.
		stopWithTail := func() (restore func()) {
			harness.NewLedger(ledger.Topic, 1).Produce(t, b.Client(), harness.Load{Batches: 1, Records: 100, Size: 10})
			b.Stop()
			return harness.BackUp(t, dir)
		}
		restartsAtTieredEnd := func(after string) {
			t.Helper()
			b.Start()
			if end, want := b.Offsets(ledger.Topic, harness.Latest)[0], ledger.End()[0]; end != want {
				t.Fatalf("after %s the log ends at %d, want %d", after, end, want)
			}
			expectMatches(t, b.Log(), fmt.Sprintf(`restarts at the tiered end.* offset=%d\b`, ledger.End()[0]), 1)
			b.Verify(ledger)
			upload()
		}

		ledger.Produce(t, producer, threeBatches)
		b.Stop()
		restoreShorter := harness.BackUp(t, dir)
		b.Start()
		upload()

		restoreLonger := stopWithTail()
		check(t, os.RemoveAll(dir))
		restartsAtTieredEnd("the loss of the directory")

		// This copy reaches past the tiered end, with other records at the same offsets.
		stopWithTail()
		restoreLonger()
		restartsAtTieredEnd("a copy that has diverged")

		stopWithTail()
		restoreShorter()
		restartsAtTieredEnd("a copy that is behind")

		b.Restart()
		b.Verify(ledger)
	})
}

// harms are ways to spoil a segment's .log file.
var harms = map[string]func(path string, size int64) error{
	"removed": func(path string, _ int64) error { return os.Remove(path) },
	"emptied": func(path string, _ int64) error { return os.Truncate(path, 0) },
	"halved":  func(path string, size int64) error { return os.Truncate(path, size/2) },
	"zeroed":  func(path string, size int64) error { return os.WriteFile(path, make([]byte, size), 0o644) },
}

// spoil gives a broker a topic for each harm, and does it to the second of the
// topic's uploaded segments. It calls pause just before.
func spoil(t *testing.T, b *harness.Broker, pause func()) (ledgers []*harness.Ledger) {
	producer := b.Client()
	for name := range harms {
		ledger := b.NewTopic(name, 1, harness.SegmentPerBatch())
		ledger.Produce(t, producer, harness.Load{Batches: 8, Records: 5, Size: 500})
		b.AwaitUploaded(name)
		ledgers = append(ledgers, ledger)
	}
	pause()
	for name, harm := range harms {
		path := b.LocalFiles(name, 0, "*.log")[1]
		check(t, harm(path, int64(len(readFile(t, path)))))
	}
	return ledgers
}

// expectMended checks that all the records are served, with those that were on
// the disk alone, and that the damage was reported.
func expectMended(t *testing.T, b *harness.Broker, ledgers []*harness.Ledger) {
	for _, ledger := range ledgers {
		b.Verify(ledger)
		expectMatches(t, b.Log(), `damaged segment.*`+regexp.QuoteMeta(b.PartitionDir(ledger.Topic, 0)), 1)
		ledger.Produce(t, b.Client(), threeBatches)
	}
	b.Restart()
	for _, ledger := range ledgers {
		b.Verify(ledger)
	}
}

func TestASegmentFoundDamagedAtTheStartIsServedFromTheBucket(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledgers := spoil(t, b, b.Stop)
		b.Start()
		expectMended(t, b, ledgers)
	})
}

func TestASegmentDamagedUnderARunningBrokerIsServedFromTheBucket(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		expectMended(t, b, spoil(t, b, func() {
			// A file that is still open would outlive its removal.
			harness.Eventually(t, "the idle files are closed", func() error {
				if n := b.Metric("firn_open_files"); n > 0 {
					return fmt.Errorf("%v are open", n)
				}
				return nil
			})
		}))
	})
}

func TestADamagedSegmentIsNamedAndNeverUploaded(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch(), harness.Settings{"remote.storage.enable": "false"})
		ledger.Produce(t, b.Client(), harness.Load{Batches: 8, Records: 5, Size: 500})
		path := b.LocalFiles(ledger.Topic, 0, "*.log")[1]
		whole, spoilt := readFile(t, path), readFile(t, path)
		spoilt[len(spoilt)-10] ^= 1
		writeFile(t, path, spoilt)

		b.AlterTopic(ledger.Topic, harness.EvictAtOnce().With(harness.Settings{"remote.storage.enable": "true"}))
		awaitPrinted(t, func() string { return b.CLI("", "tier", "status").Stdout }, filepath.Base(path))
		if tiered := b.Offsets(ledger.Topic, harness.LatestTiered)[0]; tiered >= harness.BaseOffset(path) || !exists(path) {
			t.Fatalf("%s is gone, or the bucket claims it: it is tiered through %d", path, tiered)
		}

		writeFile(t, path, whole)
		b.MakeCold(ledger.Topic)
		b.Verify(ledger)
	})
}
