package replica

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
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
		if must(first.Append(oneRecord())) {
			t.Fatal("a batch is committed that the follower lacks")
		}
	}

	n.elect(n.self, n.self, n.Image().Broker(2).Member())
	<-changed
	_, err := first.Append(oneRecord())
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
