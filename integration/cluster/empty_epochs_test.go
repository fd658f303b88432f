package cluster

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/integration/internal/harness"
)

// Redpanda 31060.
func TestEmptyEpochsAndMovedReplicasRewindNoConsumer(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{Brokers: 4})
	ledger := r.topic("orders", allLedBy(1))
	ends := epochEnds{}
	note := func(batches int) {
		t.Helper()
		r.write(ledger, batches)
		for partition, p := range r.Partitions("orders") {
			if ends[p.Epoch] == nil {
				ends[p.Epoch] = harness.Offsets{}
			}
			ends[p.Epoch][int32(partition)] = ledger.End()[int32(partition)]
		}
		r.expectEpochEnds("orders", ends)
	}
	move := func(batches int, replicas ...int32) {
		t.Helper()
		var all [][]int32
		for range r.partitions {
			all = append(all, replicas)
		}
		r.place("orders", all)
		note(0)
		note(batches)
	}

	move(8, 2, 3, 1) // The first epoch is empty.
	move(0, 3, 1, 2)
	move(0, 1, 2, 3)
	move(8, 2, 3, 1)
	move(0, 3, 1, 2)

	// A new replica learns the epochs from the bucket alone.
	r.MakeCold("orders")
	move(0, 4, 1, 2)
	if own := r.Broker(4).LocalLog("orders", 0); len(own.Batches) > 0 {
		t.Fatalf("the new replica has copied offsets %d to %d", own.Start, own.End)
	}
	move(2, 3, 4, 1)
	move(0, 2, 3, 4)
	r.expectIntact(ledger)

	// With every record deleted, it has nowhere to learn them from.
	var all kadm.Offsets
	for partition, end := range ledger.End() {
		all.AddOffset("orders", partition, end, -1)
	}
	deleted, err := r.Admin().DeleteRecords(harness.Context(t), all)
	harness.Check(t, errors.Join(err, deleted.Error()))
	starts := ledger.End()
	move(0, 1, 2, 3)
	move(2, 4, 1, 2)
	r.ExpectEqualReplicas("orders")
	r.VerifyFrom(ledger, starts)
}

// epochEnds has, by leader epoch, the positions of a consumer that read all of it. Partitions
// differ in their epochs: a move takes one more if its election comes before it completes.
type epochEnds map[int32]harness.Offsets

// expectEpochEnds asks each leader where every epoch ends. Of one that ended
// below the log start it may name any offset from there up to the log start.
func (r *tieredRig) expectEpochEnds(topic string, ends epochEnds) {
	r.t.Helper()
	starts := r.logStarts(topic)
	for epoch, positions := range ends {
		var req kadm.OffsetForLeaderEpochRequest
		for partition := range positions {
			req.Add(topic, partition, epoch)
		}
		harness.Eventually(r.t, fmt.Sprintf("the leaders say where epoch %d ends", epoch), func() error {
			answers, err := r.Admin().OffsetForLeaderEpoch(harness.Context(r.t), req)
			for partition, end := range positions {
				start := starts[partition]
				answer, ok := answers[topic][partition]
				if !ok || kerr.IsRetriable(answer.Err) {
					return errors.Join(fmt.Errorf("partition %d does not", partition), err, answer.Err)
				}
				if answer.Err != nil || answer.LeaderEpoch > epoch || answer.EndOffset < end || answer.EndOffset > max(end, start) {
					r.t.Fatalf("epoch %d ends at %d and the log starts at %d, but the answer is %+v", epoch, end, start, answer)
				}
			}
			return nil
		})
	}
}
