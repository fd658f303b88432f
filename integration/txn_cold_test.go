package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
)

// KAFKA-16780.
func TestReadCommittedCostsNoMoreGetsThanReadUncommitted(t *testing.T) {
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"), harness.Settings{"transaction.state.log.num.partitions": "1"})
	r.Start()
	segments := harness.Size(30, 2000)
	ledger := r.NewTopic("long", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	first := time.Now().UnixMilli() - int64(segments)
	for i := range segments {
		harness.Check(t, ledger.Send(harness.Context(t), r.producer, ledger.NextAt(0, 10, time.UnixMilli(first+int64(i)))))
		if i%500 == 499 { // No wait may outlast Patience.
			r.AwaitUploaded("long")
		}
	}
	r.MakeCold("long")
	if got := len(r.bucket.Segments("long", 0)); got != segments {
		t.Fatalf("the bucket holds %d segments, want %d", got, segments)
	}

	// cost counts the GETs of segments' objects that read takes, with an empty cache.
	cost := func(read func(isolation int8), isolation int8) int {
		r.Restart()
		r.store.Forget()
		read(isolation)
		return len(r.store.Requests(storeGets, keysOf("long", `.*\.(log|meta)$`)))
	}
	compare := func(what string, most int, read func(isolation int8)) {
		t.Helper()
		if plain, committed := cost(read, 0), cost(read, 1); committed != plain || plain == 0 || plain > most {
			t.Errorf("%s takes %d GETs with read_uncommitted and %d with read_committed, want the same, up to %d", what, plain, committed, most)
		}
	}
	compare("reading everything", 2*segments, func(isolation int8) {
		r.Verify(ledger, kgo.FetchIsolationLevel([]kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()}[isolation]))
	})

	// An abort at the far end is no reason to look at what lies between.
	x := r.Transactor(&harness.Journal{Topic: "long"}, "late", harness.Version2, 0)
	harness.Check(t, errors.Join(x.Write(t.Context(), 0), x.End(t.Context(), harness.Aborted)))
	r.AwaitStable("long")
	r.MakeCold("long")
	compare("the first batch", 2, func(isolation int8) {
		req, in := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		in.PartitionMaxBytes = 1
		req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = isolation, 1, int32(harness.Patience.Milliseconds())
		req.Topics = []kmsg.FetchRequestTopic{{Topic: "long", Partitions: []kmsg.FetchRequestTopicPartition{in}}}
		resp, err := req.RequestWith(harness.Context(t), r.Client(kgo.MaxVersions(kversion.V2_8_0())).SeedBrokers()[0])
		harness.Check(t, err)
		if p := resp.Topics[0].Partitions[0]; p.ErrorCode != 0 || len(p.RecordBatches) == 0 {
			t.Fatalf("the fetch got %+v", p)
		}
	})
}
