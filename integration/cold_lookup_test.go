package integration

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// Redpanda 18097.
func TestEveryLookupByTimeEqualsAScanAfterDeleteRecords(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		const perBatch, perSegment = 5, 2
		segments := harness.Size(2, 12) // in each tier
		random, epoch := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-time.Hour).UnixMilli()
		ledger := r.NewTopic("timed", 1)
		producers := []*kgo.Client{
			r.Client(kgo.ManualFlushing()),
			r.Client(kgo.ManualFlushing(), kgo.ProducerBatchCompression(kgo.ZstdCompression())),
		}
		// Times wander and repeat. Each cut removes a record from the future,
		// whose time stays in its batch's header and in the indexes.
		tiered := int64(segments * perSegment * perBatch)
		cuts := []int64{perBatch + 2, tiered - 2, tiered + 3}
		var times []int64
		for segment := range 2 * segments {
			if segment == segments {
				r.MakeCold("timed")
			}
			for _, producer := range producers {
				for range perBatch {
					offset := int64(len(times))
					times = append(times, epoch+offset+random.Int64N(12))
					if cut := slices.Index(cuts, offset+1); cut >= 0 {
						times[offset] = epoch + 2*tiered + 20 - int64(cut)
					}
					producer.Produce(t.Context(), ledger.NextAt(0, 200, time.UnixMilli(times[offset])), ledger.Settle)
				}
				if err := producer.Flush(harness.Context(t)); err != nil {
					t.Fatal(err)
				}
			}
			r.roll(ledger)
		}
		r.expectLocalStart("timed", tiered)
		r.Verify(ledger)

		compare := func(start int64) {
			t.Helper()
			find := func(timestamp int64) int64 {
				if i := slices.IndexFunc(times[start:], func(at int64) bool { return at >= timestamp }); i >= 0 {
					return start + int64(i)
				}
				return -1
			}
			for timestamp := epoch - 1; timestamp <= slices.Max(times)+1; timestamp++ {
				r.expectOffset("timed", timestamp, find(timestamp))
			}
			r.expectOffset("timed", harness.Newest, find(slices.Max(times[start:])))
			r.expectOffset("timed", harness.Earliest, start)
		}
		compare(0)
		for i, cut := range cuts {
			r.raiseLogStart("timed", cut)
			compare(cut)
			if i == 0 {
				r.Restart()
				compare(cut)
			}
		}
	})
}

// Redpanda 16479.
func TestALookupAmongManyColdSegmentsTakesAFewGets(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		segments := int64(harness.Size(30, 5000))
		ledger := r.NewTopic("long", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		first := time.Now().UnixMilli() - segments
		for i := range segments {
			if err := ledger.Send(harness.Context(t), r.producer, ledger.NextAt(0, 10, time.UnixMilli(first+i))); err != nil {
				t.Fatal(err)
			}
			if i%500 == 499 { // No wait may outlast Patience.
				r.AwaitUploaded("long")
			}
		}
		r.MakeCold("long")
		if got := len(r.bucket.Segments("long", 0)); int64(got) != segments {
			t.Fatalf("the bucket holds %d segments, want %d", got, segments)
		}

		// Nothing has been read yet, so the cache is empty.
		r.awaitTidy(ledger)
		future := first + segments + time.Hour.Milliseconds()
		for _, lookup := range []struct {
			timestamp, want int64
			gets            int
		}{
			{future, -1, 2},
			{first + segments/2, segments / 2, 4}, // pages, a .meta and a block
			{harness.Newest, segments - 1, 4},
		} {
			r.store.Forget()
			r.expectOffset("long", lookup.timestamp, lookup.want)
			if gets := r.store.Requests(storeGets); len(gets) > lookup.gets {
				t.Errorf("the lookup of %d took %d GETs, beginning with %v", lookup.timestamp, len(gets), gets[:lookup.gets+1])
			}
		}

		// A new leader reads the manifest's pages for its sweep, but no segment.
		r.Restart()
		r.store.Forget()
		r.expectOffset("long", future, -1)
		if gets := r.store.Requests(storeGets, keysOf("long", `.*\.(log|meta)$`)); len(gets) > 0 {
			t.Errorf("after a restart the lookup took %d GETs of segments", len(gets))
		}
		r.Verify(ledger)
	})
}
