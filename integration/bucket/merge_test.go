package bucket

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestSmallObjectsAreMergedThroughFaultsAndUnderAPausedConsumer(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	store := storeproxy.Start(t, bucket.Server.Addr)
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": store.URL, "remote.storage.delete.delay.ms": "200", "broker.session.timeout.ms": "30000"})
	ledger := b.NewTopic("orders", 1, harness.SegmentsOf(3), harness.EvictAtOnce())
	ledger.Produce(t, b.Client(), harness.Load{Batches: 90, Records: 2, Size: 100})
	b.MakeCold("orders")
	before := bucket.Segments("orders", 0)

	// It gets a batch with each fetch, and so stops within the first object.
	audit, consumer := ledger.Audit(ledger.Start()), b.Consumer("orders", ledger.Start(), kgo.FetchMaxPartitionBytes(1))
	paused := harness.Offsets{0: 2}
	harness.Check(t, harness.Drain(harness.Context(t), consumer, ledger.Start(), paused, audit.Observe))

	downloads := storeproxy.All(storeproxy.Ops(storeproxy.Get), storeproxy.Key(`\.log$`))
	denied := store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, downloads)
	setInterval(t, &b.Endpoint, "1000")
	harness.Eventually(t, "a merge fails", func() error {
		if b.Metric("firn_merge_errors_total") == 0 {
			return errors.New("none has")
		}
		return nil
	})
	store.Inject(storeproxy.Fault{ShortBody: true}, downloads, storeproxy.First(2))
	denied.Lift()
	harness.Eventually(t, "one object has replaced the first sixteen", func() error {
		if held := bucket.Segments("orders", 0); slices.Contains(held, before[0]) || len(held) > len(before)-15 {
			return fmt.Errorf("the bucket has %v", held)
		}
		return nil
	})
	if merged := b.Metric("firn_merged_segments_total"); merged < 16 || b.Metric("firn_merges_total") == 0 || b.Metric("firn_merged_bytes_total") == 0 {
		t.Errorf("%v segments count as merged", merged)
	}

	harness.Check(t, harness.Drain(harness.Context(t), consumer, paused, ledger.End(), audit.Observe))
	harness.Check(t, audit.Err())
	b.Verify(ledger)
}
