package cluster

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// straddle runs transactions that are interleaved over three segments of a new
// topic, and waits until only the last of those is on disk.
func (r *txnRig) straddle(j *harness.Journal, runners []runner) (tieredEnd int64) {
	r.t.Helper()
	ctx := r.t.Context()
	for segment := range 3 {
		for i, x := range runners {
			if i == segment { // Two such records do not fit in a segment.
				x.Padding, tieredEnd = 600<<10, r.Offsets(j.Topic, harness.Latest)[0]
			}
			r.must(x.Write(ctx, 0))
			x.Padding = 0
		}
	}
	for _, x := range runners {
		r.must(errors.Join(x.Write(ctx, 0), x.End(ctx, x.outcome)))
	}
	r.awaitFirstSegment(j.Topic, tieredEnd, r.Brokers...)
	return tieredEnd
}

func straddleSettings() harness.Settings {
	return harness.SegmentsOf(1000).With(harness.EvictAtOnce(), harness.Settings{"segment.bytes": "1048576"})
}

func (r *txnRig) awaitFirstSegment(topic string, base int64, brokers ...*harness.Broker) {
	r.t.Helper()
	for _, b := range brokers {
		harness.Eventually(r.t, fmt.Sprintf("broker %d holds %s from %d", b.ID, topic, base), func() error {
			if bases := b.LocalSegments(topic, 0); len(bases) == 0 || bases[0] != base {
				return fmt.Errorf("it has segments at %v", bases)
			}
			return nil
		})
	}
}

// Redpanda 7819.
func TestAbortedRecordsStayHiddenAcrossTheTierBoundary(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{})
	j := r.journal("orders", allLedBy(1).replicas(1), straddleSettings())
	r.straddle(j, r.newRunners(j))
	for _, b := range r.Brokers {
		r.MoveLeader(j.Topic, 0, b)
		r.VerifyTransactions(j)
	}
	if j.Audit(r.ReadAll(j.Topic, kgo.KeepControlRecords())) == nil {
		t.Errorf("the audit finds nothing wrong with what read_uncommitted shows")
	}

	r.Stop()
	r.Start()
	r.verifyHotAndCold(j)
}

// sameProducer leaves out the last timestamp, which a snapshot has by the broker's clock.
func sameProducer(p, q kadm.DescribedProducer) bool {
	p.Leader, p.LastTimestamp = q.Leader, q.LastTimestamp
	return p == q
}

func TestAReplicaThatStartsFromTheBucketKnowsProducersAndAborts(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{})
	j, ctx := r.journal("orders", allLedBy(1).replicas(1), straddleSettings()), t.Context()

	// All that is known of these two will lie in the bucket.
	quiet, zombie := r.Transactor(j, "quiet", harness.Older, 0), r.Transactor(j, "zombie", harness.Older, 0)
	r.must(errors.Join(quiet.Write(ctx, 0, 0), quiet.End(ctx, harness.Committed), zombie.Write(ctx, 0)))
	r.Transactor(j, zombie.ID, zombie.Flow, 0)
	r.AwaitStable(j.Topic)
	tieredEnd := r.straddle(j, r.newRunners(j))
	r.AwaitStable(j.Topic)

	// With eviction off, a replica's files show all that it has copied.
	r.AlterTopic(j.Topic, harness.Settings{"local.retention.bytes": ""})
	replace := func(b *harness.Broker, start int64) {
		t.Helper()
		want := r.Producers(j.Topic, 0)
		r.bury(b)
		b.WipeDisk()
		r.revive()
		r.MoveLeader(j.Topic, 0, b)
		r.awaitFirstSegment(j.Topic, start, b)
		got := r.Producers(j.Topic, 0)
		if len(want) != 6 || !maps.EqualFunc(got, want, sameProducer) {
			t.Errorf("broker %d knows the producers as %+v, want %+v", b.ID, got, want)
		}
		if err := zombie.Write(ctx, 0); !errors.Is(err, kerr.InvalidProducerEpoch) {
			t.Errorf("a zombie's write to broker %d got %v", b.ID, err)
		}
		r.must(errors.Join(quiet.Write(ctx, 0), quiet.End(ctx, harness.Committed)))
		r.VerifyTransactions(j)
	}
	replace(r.Broker(3), tieredEnd)

	// It uploads the markers of transactions whose beginnings it never had.
	r.verifyHotAndCold(j)
	replace(r.Broker(2), r.Offsets(j.Topic, harness.Latest)[0])
}

// The disks go back to a moment at which each transaction is open, for its
// coordinator too. The bucket has all of its records, but not its marker.
func TestALeaderEndsATransactionAsTheBucketSaysOnceEveryDiskHasLostItsMarker(t *testing.T) {
	const records = 4
	r := startTxnRig(t, harness.ClusterSpec{})
	ctx := t.Context()
	type loss struct {
		runner
		journal *harness.Journal
		kept    int // of its records, on the disks
	}
	var losses []loss
	for _, flow := range harness.Flows()[harness.Size(1, 0):] {
		for _, outcome := range []harness.Outcome{harness.Committed, harness.Aborted} {
			for _, kept := range []int{1, records} {
				j := r.journal(fmt.Sprint(flow, "-", outcome, "-", kept), ledInTurn(len(losses)).replicas(1), harness.SegmentPerBatch())
				x := r.Transactor(j, j.Topic, flow, 0)
				r.must(x.Write(ctx, make([]int32, kept)...))
				losses = append(losses, loss{runner{x, outcome}, j, kept})
			}
		}
	}
	var restores []func()
	for _, b := range r.Brokers {
		b.Freeze()
		restores = append(restores, harness.BackUp(t, b.LogDirs()[0]))
		b.Thaw()
	}
	for _, l := range losses {
		r.must(errors.Join(l.Write(ctx, make([]int32, records-l.kept)...), l.End(ctx, l.outcome)))
	}
	for _, l := range losses {
		r.awaitTieredPast(l.journal.Topic, harness.Offsets{0: records - 1})
		r.expectOffsets("the tiered ends of "+l.journal.Topic, r.tieredEnds(l.journal.Topic), harness.Offsets{0: records})
	}

	r.Kill()
	for i, b := range r.Brokers {
		r.endLease(b)
		restores[i]()
		for _, l := range losses {
			if end := b.LocalLog(l.journal.Topic, 0).End; end != int64(l.kept) {
				t.Fatalf("broker %d has %s up to %d", b.ID, l.journal.Topic, end)
			}
		}
	}
	r.Start()
	for _, l := range losses {
		r.VerifyTransactions(l.journal)
		r.awaitState(l.ID, "Ongoing")

		// The coordinator's own abort comes too late to change anything.
		heir := r.Transactor(l.journal, l.ID, l.Flow, 0)
		r.must(errors.Join(heir.Write(ctx, 0), heir.End(ctx, harness.Committed)))
		r.ExpectEqualReplicas(l.journal.Topic)
		r.verifyHotAndCold(l.journal)
	}
}

func TestAnOpenTransactionHoldsBackUploadsUntilItEnds(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{})
	j, ctx := r.journal("orders", allLedBy(1).replicas(1), harness.SegmentPerBatch(), harness.EvictAtOnce()), t.Context()
	witness := r.NewTopicOn("witness", allLedBy(1).replicas(1), harness.SegmentPerBatch())
	busy := r.Transactor(j, "busy", harness.Version2, 0)
	work := func() {
		r.must(errors.Join(busy.Write(ctx, 0, 0, 0), busy.End(ctx, harness.Committed)))
		r.awaitState(busy.ID, "CompleteCommit")
	}

	for i, x := range r.newRunners(j)[harness.Size(3, 0):] {
		work()
		r.MakeCold(j.Topic)
		first := r.Offsets(j.Topic, harness.Latest)
		r.must(x.Write(ctx, 0))
		work()

		// A new leader uploads what another topic got later, and nothing of this one.
		for _, topic := range []string{j.Topic, witness.Topic} {
			r.lead(topic, ledInTurn(i+1))
		}
		work()
		r.write(witness, 3)
		r.AwaitUploaded(witness.Topic)
		r.expectOffsets("the tiered ends", r.tieredEnds(j.Topic), first)
		r.awaitFirstSegment(j.Topic, first[0], r.Brokers...)
		stable, err := r.Admin().ListCommittedOffsets(harness.Context(t), j.Topic)
		r.must(errors.Join(err, stable.Error()))
		r.expectOffsets("the last stable offsets", harness.Offsets{0: stable[j.Topic][0].Offset}, first)

		end := r.Offsets(j.Topic, harness.Latest)[0]
		r.must(x.End(ctx, x.outcome))
		r.awaitTieredPast(j.Topic, harness.Offsets{0: end - 2})
		r.VerifyTransactions(j)
	}
}
