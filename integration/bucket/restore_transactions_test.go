package bucket

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// Uploads stop at the first record of an open transaction. So one that begins before another
// ends leaves that one's records in the bucket, and its marker on the disk. Redpanda 7819.
func TestATransactionCutByARestoreKeepsItsOutcome(t *testing.T) {
	t.Parallel()
	ctx, settings := t.Context(), restoreSettings().With(harness.Settings{"remote.storage.url": "file://" + t.TempDir()})
	old, journal := harness.StartBroker(t, settings), &harness.Journal{Topic: "payments"}
	old.CreateTopic(journal.Topic, 1, harness.EvictAtOnce(), harness.Settings{"segment.ms": "1"})
	var transactors []*harness.Transactor
	for _, id := range []string{"aborts", "commits", "stays open"} {
		transactors = append(transactors, old.Transactor(journal, id, harness.Version2, 0))
	}
	aborts, commits, staysOpen := transactors[0], transactors[1], transactors[2]
	write := func(b *harness.Broker, x *harness.Transactor) {
		t.Helper()
		harness.Check(t, x.Write(ctx, 0))
		awaitRolled(t, b, journal.Topic)
	}
	write(old, aborts)
	write(old, aborts)
	harness.Check(t, aborts.End(ctx, harness.Aborted))
	for _, x := range []*harness.Transactor{aborts, commits, aborts, commits, staysOpen} {
		write(old, x)
	}
	const firstCut, end = 3, 7
	want := []harness.CutTransaction{{ProducerID: aborts.ProducerID, First: firstCut}, {ProducerID: commits.ProducerID, First: firstCut + 1, Committed: true}}
	harness.Check(t, aborts.End(ctx, harness.Aborted))
	harness.Check(t, commits.End(ctx, harness.Committed))
	awaitTieredEnd(t, &old.Endpoint, journal.Topic, end)
	old.Kill()

	// The first restore's broker never starts, and the second's is lost before it uploads.
	var b *harness.Broker
	for generation := int32(1); generation <= 3; generation++ {
		b = harness.NewBroker(t, settings)
		restored := b.Restore()
		if p := restored.Partitions(journal.Topic)[0]; restored.Generation != generation || p.End != end || !slices.Equal(p.Cut, want) {
			t.Fatalf("generation %d has %+v, want generation %d, the end %d and %+v", restored.Generation, p, generation, end, want)
		}
		if generation == 2 {
			b.Settings["log.remote.storage.enable"] = "false"
			b.Start()
			b.VerifyTransactions(journal)
			b.Kill()
		}
	}
	b.Start()
	successor := b.Transactor(journal, aborts.ID, harness.Version2, 0)
	if successor.ProducerID>>48 != 3 {
		t.Errorf("generation 3 has issued producer id %#x", successor.ProducerID)
	}
	write(b, successor)
	harness.Check(t, successor.End(ctx, harness.Committed))
	b.VerifyTransactions(journal)
	b.AwaitCold(journal.Topic)
	b.VerifyTransactions(journal)

	// The markers that the restored cluster wrote come back as any others.
	b.Kill()
	b = harness.NewBroker(t, settings)
	if cut := b.Restore().Partitions(journal.Topic)[0].Cut; len(cut) > 0 {
		t.Errorf("%+v are cut, though their markers were uploaded", cut)
	}
	b.Start()
	b.VerifyTransactions(journal)
	if all := b.ReadAll(journal.Topic, kgo.KeepControlRecords()); len(all) != end+len(want)+2 {
		t.Errorf("there are %d records and markers", len(all))
	}
}

// awaitRolled waits until partition 0 has closed the segment with its last record.
func awaitRolled(t *testing.T, b *harness.Broker, topic string) {
	t.Helper()
	harness.Eventually(t, topic+" has rolled", func() error {
		if bases, end := b.LocalSegments(topic, 0), b.Offsets(topic, harness.Latest)[0]; !slices.Contains(bases, end) {
			return fmt.Errorf("it ends at %d, and has segments at %v", end, bases)
		}
		return nil
	})
}

// awaitTieredEnd waits until the bucket holds every partition up to end.
func awaitTieredEnd(t *testing.T, e *harness.Endpoint, topic string, end int64) {
	t.Helper()
	harness.Eventually(t, topic+" is uploaded", func() error {
		for partition, last := range e.Offsets(topic, harness.LatestTiered) {
			if last+1 < end {
				return fmt.Errorf("partition %d is tiered through %d", partition, last)
			}
		}
		return nil
	})
}
