package integration

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const anHour = "3600000"

func TestRetentionByTimeRemovesObjects(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger, firstFresh := oldThenFresh(t, b)
		b.MakeCold(ledger.Topic)

		b.AlterTopic(ledger.Topic, harness.Settings{"retention.ms": anHour})
		awaitExpiry(t, b, bucket, ledger, firstFresh)
	})
}

func TestRetentionBySizeRemovesObjects(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger := b.NewTopic("sized", 1, harness.SegmentPerBatch())
		load := harness.Load{Batches: 8, Records: 10, Size: 1000}
		ledger.Produce(t, b.Client(), load)
		b.MakeCold(ledger.Topic)
		// The rest is in both tiers, and must count once.
		ledger.Produce(t, b.Client(), load)
		b.AwaitUploaded(ledger.Topic)

		// The limit is what lies in the fourth segment and after it, less a byte.
		objects := bucket.Segments(ledger.Topic, 0)
		sizes := map[int64]int{}
		for _, key := range objects[3:] {
			sizes[harness.BaseOffset(key)] = len(bucket.Get(key))
		}
		for _, path := range b.LocalFiles(ledger.Topic, 0, "*.log") {
			sizes[harness.BaseOffset(path)] = len(readFile(t, path))
		}
		limit := -1
		for _, size := range sizes {
			limit += size
		}
		b.AlterTopic(ledger.Topic, harness.Settings{"retention.bytes": strconv.Itoa(limit)})
		awaitExpiry(t, b, bucket, ledger, harness.BaseOffset(objects[3]))
	})
}

func TestLocalRetentionByTimeFreesOnlyTheDisk(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger, firstFresh := oldThenFresh(t, b)

		b.AlterTopic(ledger.Topic, harness.Settings{"local.retention.ms": anHour})
		harness.Eventually(t, "the old segments have left the disk", func() error {
			if bases := b.LocalSegments(ledger.Topic, 0); bases[0] != firstFresh {
				return fmt.Errorf("segments are at %v, want them from %d", bases, firstFresh)
			}
			return nil
		})
		b.Verify(ledger)
	})
}

// oldThenFresh writes segments of records from two hours ago, then segments of
// new ones. It returns the offset of the first new one.
func oldThenFresh(t *testing.T, b *harness.Broker) (*harness.Ledger, int64) {
	t.Helper()
	const each = 6
	ledger, producer := b.NewTopic("aged", 1, harness.SegmentPerBatch()), b.Client()
	for range each {
		if err := ledger.Send(harness.Context(t), producer, ledger.NextAt(0, 1000, time.Now().Add(-2*time.Hour))); err != nil {
			t.Fatal(err)
		}
	}
	ledger.Produce(t, producer, harness.Load{Batches: each, Records: 1, Size: 1000})
	return ledger, each
}

// awaitExpiry waits until all that lies below start has left the bucket, and
// checks that this is where the log now starts, after a restart too.
func awaitExpiry(t *testing.T, b *harness.Broker, bucket *harness.Bucket, ledger *harness.Ledger, start int64) {
	t.Helper()
	harness.Eventually(t, "the expired objects are gone", func() error {
		keys := bucket.TopicKeys(ledger.Topic)
		expired := slices.IndexFunc(keys, func(key string) bool {
			base := harness.BaseOffset(key)
			return base >= 0 && base < start
		})
		if expired >= 0 {
			return fmt.Errorf("%s lies below offset %d", keys[expired], start)
		}
		return nil
	})
	checkLogStart(t, b, ledger, start)
	b.Restart()
	checkLogStart(t, b, ledger, start)
}

func checkLogStart(t *testing.T, b *harness.Broker, ledger *harness.Ledger, start int64) {
	t.Helper()
	if got := b.Offsets(ledger.Topic, harness.Earliest)[0]; got != start {
		t.Fatalf("the log starts at %d, want %d", got, start)
	}
	b.VerifyFrom(ledger, harness.Offsets{0: start})

	below := harness.Offsets{0: start - 1}
	consumer := b.Consumer(ledger.Topic, below)
	defer consumer.Close()
	err := harness.Drain(t.Context(), consumer, below, ledger.End(), func(*kgo.Record) {})
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("a read below the log start gave %v, want %v", err, kerr.OffsetOutOfRange)
	}
}
