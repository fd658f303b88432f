package tier

import (
	"context"
	"errors"
	"testing"

	"github.com/firn/firn/tier/internal/segment"
)

func TestAWrongOffsetAmongGapsCostsNoOtherSegment(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("abcdefghijklmnoo")
		r.compact()
		r.put("a")
		r.roll()
		before := len(r.files(ordersDir, ".log"))
		// The checksum does not cover this byte, which takes offset 3 to 11.
		r.poke(segment.FileName(0, ".log"), int64(3*len(r.batches[0])+7), 11)
		_, reported := errors.AsType[*segment.CorruptError](r.log.Compact(context.Background(), r.cleaning()))
		equal(t, "the damage is reported", reported, true)
		equal(t, "segments", len(r.files(ordersDir, ".log")), before)
	})
}

func TestAHalfCompactedLogIsCopiedAgainRatherThanCut(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("abcdefghijka")
		r.roll()
		job := r.cleaning()
		job.Pace = func(context.Context, int) error {
			if r.log.gaps() > 0 { // the first a has given way to the second
				return context.Canceled
			}
			return nil
		}
		equal(t, "it is interrupted", errors.Is(r.log.Compact(context.Background(), job), context.Canceled), true)
		r.depose()
		r.update(false)
		r.must(r.log.Truncate(r.state(orders).Epoch, -1, 8))
		settle()
		equal(t, "the log's end", r.offsets().End, 0)
	})
}
