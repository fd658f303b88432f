package cluster

import (
	"fmt"
	"path"
	"syscall"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// KAFKA-20732.
func TestNoLeaderCountsBytesInBothTiersTwice(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	ledger := r.topic("kept", ledInTurn(0))
	r.write(ledger, 30)
	r.AwaitUploaded("kept")
	size := sizeOfBatches(r.Broker(1).LocalLog("kept", 0).Batches)
	r.AlterTopic("kept", harness.Settings{"retention.bytes": fmt.Sprint(size * 10 / 7)})
	// Each broker leads one partition of this topic, which shows that its retention runs.
	witness := r.NewTopicOn("witness", ledInTurn(0).replicas(3), harness.SegmentPerBatch(), harness.Settings{"retention.bytes": "1"})

	for round := range harness.Size(3, 20) {
		r.lead("kept", ledInTurn(round+1))
		r.AwaitUploaded("kept")
		starts := r.logStarts("witness")
		r.write(witness, 3)
		r.awaitAbove("witness", "the log start", starts, r.logStarts)
		r.expectOffsets("the log starts", r.logStarts("kept"), ledger.Start())
	}
	r.awaitLocal("kept", "every replica has the whole log on disk", r.Brokers, func(_ int32, bases []int64) bool { return bases[0] == 0 })
	r.expectIntact(ledger)

	// Twice as much is over the limit, as the same records would be if they counted twice.
	r.write(ledger, 30)
	r.awaitAbove("kept", "the log start", ledger.Start(), r.logStarts)
}

// KAFKA-15352.
func TestANewLeaderOffersNothingThatItsPredecessorDeleted(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{})
	old := r.Broker(1)
	ledger := r.topic("expiring", allLedBy(old.ID))
	r.write(ledger, 16)
	r.MakeCold("expiring")
	r.awaitSwept("expiring")

	process, deleted := old.Process(), make(chan storeproxy.Request, 1)
	r.stores[old.ID].Inject(storeproxy.Fault{After: func(req storeproxy.Request) {
		process.Signal(syscall.SIGKILL)
		deleted <- req
	}}, storeproxy.Ops(storeproxy.Delete), objectsOf("expiring", `.*\.log$`), storeproxy.First(1))
	r.AlterTopic("expiring", harness.Settings{"retention.bytes": "2000"})
	old.Wait()
	// Left to itself, a successor would now keep every record.
	r.AlterTopic("expiring", harness.Settings{"retention.bytes": "-1"})

	r.AwaitInSync("expiring")
	starts := r.logStarts("expiring")
	for _, key := range (<-deleted).Keys {
		if path.Ext(key) != ".log" {
			continue
		}
		if _, err := r.Bucket.TryGet(key); err == nil {
			t.Errorf("%s was not deleted", key)
		}
		if start := starts[harness.NumberEnding(path.Dir(key))]; start <= harness.BaseOffset(key) {
			t.Errorf("the log starts at %d, and %s is deleted", start, key)
		}
	}
	for partition, end := range ledger.End() {
		if starts[partition] >= end {
			t.Errorf("partition %d starts at %d, and has no record left", partition, starts[partition])
		}
	}
	r.VerifyFrom(ledger, starts)

	r.Start()
	r.write(ledger, 8)
	r.ExpectEqualReplicas("expiring")
	r.awaitSwept("expiring") // The successor finishes the deletion.
	r.VerifyFrom(ledger, starts)
}
