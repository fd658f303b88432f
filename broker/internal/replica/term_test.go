package replica

import (
	"context"
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

func TestATermReadsPastTheHighWatermarkAndEndsWithItsEpoch(t *testing.T) {
	n := newNode(t)
	n.create("orders", []int32{1, 2}, []int32{2, 1})
	terms, changed := n.Terms("orders")
	first, leads := terms[0]
	if !leads || len(terms) != 1 {
		t.Fatalf("got terms for %v, want partition 0 alone", terms)
	}
	for range 2 {
		if must(first.Append(oneRecord(), nil)) {
			t.Fatal("a batch is committed that the follower lacks")
		}
	}

	n.elect(n.self, n.self, n.Image().Broker(2).Member())
	<-changed
	_, err := first.Append(oneRecord(), nil)
	n.is(err, kerr.NotLeaderForPartition)
	n.is(first.Await(t.Context(), 2), kerr.NotLeaderForPartition)

	terms, _ = n.Terms("orders")
	batches := 0
	end := must(terms[0].Scan(t.Context(), func(record.Batch) error {
		batches++
		return nil
	}))
	if batches != 2 || end != 2 {
		t.Fatalf("the next term read %d batches, to offset %d; want 2 and 2", batches, end)
	}
}

func TestAScanFailsIfATombstoneGoesBeforeItGetsThere(t *testing.T) {
	n := newNode(t)
	log := n.create("offsets", []int32{1}).log
	n.etcd.Commit(must(n.Image().Topic("offsets").Configure(map[string]string{"cleanup.policy": "compact"})))
	n.catchUp()
	terms, _ := n.Terms("offsets")
	written := []record.Record{
		{Key: []byte("deleted"), Value: []byte("v")},
		{Key: []byte("a"), Value: make([]byte, scanBytes*2/3)},
		{Key: []byte("b"), Value: make([]byte, scanBytes*2/3)}, // begins the second read
		{Key: []byte("deleted")},
		{Key: []byte("c"), Value: []byte("v")},
	}
	for _, r := range written {
		must(terms[0].Append(record.Build(record.None, nil, r), nil))
	}
	n.is(log.Roll(0), nil)
	for log.Layout().Compactable == 0 {
		runtime.Gosched()
	}

	cleaning := tier.Cleaning{End: int64(len(written)), KeyBytes: 1 << 20, Pace: func(context.Context, int) error { return nil }}
	_, err := terms[0].Scan(t.Context(), func(record.Batch) error {
		for must(log.ReadUncommitted(0, 0, false)).Compaction.Purged == 0 {
			n.is(log.Compact(t.Context(), cleaning), nil)
		}
		return nil
	})
	n.is(err, kerr.KafkaStorageError)

	var keys string
	must(terms[0].Scan(t.Context(), func(b record.Batch) error {
		return b.Entries(func(e record.Entry) error {
			keys += string(e.Key)
			return nil
		})
	}))
	if keys != "abc" {
		t.Fatalf("the next scan read the keys %q, want abc", keys)
	}
}
