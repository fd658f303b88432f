package integration

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestEachRollTriggerAloneCausesAnUpload(t *testing.T) {
	t.Parallel()
	// Kafka's defaults, under which none of the loads below rolls.
	neverRolls := harness.Settings{"segment.bytes": "1073741824", "segment.ms": "604800000", "segment.index.bytes": "10485760"}
	for _, trigger := range []struct {
		setting, value string
		load           harness.Load
	}{
		{"log.segment.bytes", "1048576", harness.Load{Batches: 12, Records: 10, Size: 10_000}},
		{"log.roll.ms", "200", harness.Load{Batches: 1, Records: 10, Size: 100}},
		{"log.index.size.max.bytes", "120", harness.Load{Batches: 40, Records: 5, Size: 1000}},
	} {
		t.Run(trigger.setting, func(t *testing.T) {
			t.Parallel()
			harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
				b := harness.StartBroker(t, bucket.Settings(), harness.Settings{trigger.setting: trigger.value})
				producer := b.Client()
				b.NewTopic("control", 1, neverRolls).Produce(t, producer, trigger.load)
				ledger := b.NewTopic("rolled", 1)
				ledger.Produce(t, producer, trigger.load)

				harness.Eventually(t, "a segment is uploaded", func() error {
					if b.Offsets("rolled", harness.LatestTiered)[0] < 0 {
						return errors.New("nothing is tiered")
					}
					return nil
				})
				local := readFile(t, b.LocalFiles("rolled", 0, "*.log")[0])
				if object := bucket.Get(bucket.Segments("rolled", 0)[0]); !bytes.Equal(object, local) {
					t.Errorf("the first object, of %d bytes, differs from the first segment, of %d", len(object), len(local))
				}
				if len(local) > 1<<20 {
					t.Errorf("the first segment grew to %d bytes", len(local))
				}
				if keys := bucket.Segments("control", 0); len(keys) > 0 {
					t.Errorf("the same load uploaded %v without the trigger", keys)
				}
				b.Verify(ledger)
			})
		})
	}
}

// Many tests count on this, however fast the broker answers.
func TestTheIndexLimitRollsAfterAFixedNumberOfBatches(t *testing.T) {
	t.Parallel()
	const perSegment, segments = 4, 25
	b := harness.StartBroker(t)
	b.NewTopic("even", 1, harness.SegmentsOf(perSegment)).
		Produce(t, b.Client(), harness.Load{Batches: perSegment * segments, Records: 1, Size: 10})

	var want []int64
	for i := range int64(segments) {
		want = append(want, i*perSegment)
	}
	if got := b.LocalSegments("even", 0); !slices.Equal(got, want) {
		t.Errorf("the segments begin at %v, want %v", got, want)
	}
}
