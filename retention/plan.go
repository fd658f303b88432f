package retention

import (
	"slices"
	"time"

	"github.com/firn/firn/tier"
)

// minTieredAge keeps a short local retention from making a segment of every
// few records.
const minTieredAge = time.Minute

// plan is what to do to one log now. Its offsets are exclusive, and zero where
// there is nothing to do.
type plan struct {
	roll         bool
	evictBefore  int64
	deleteBefore int64
}

func (p Policy) plan(log tier.Layout, now time.Time) (next plan) {
	if len(log.Local) == 0 {
		return next
	}
	if active, age := log.Local[len(log.Local)-1], now.Sub(log.Begun); active.Bytes > 0 {
		next.roll = age >= log.MaxAge || p.Tiered && p.LocalAge != Unlimited && age >= max(p.LocalAge, minTieredAge) ||
			p.Compaction != nil && age >= p.Compaction.MaxLag
	}
	if log.Leader {
		newest := func(e tier.Extent) time.Time { return e.Newest }
		next.deleteBefore = surplus(slices.Concat(log.Cold, log.Local), log.HighWatermark, p.Bytes, p.Age, now, newest)
	}
	if p.Tiered {
		next.evictBefore = surplus(log.Local, log.Evictable, p.LocalBytes, p.LocalAge, now, lastUse)
	}
	return next
}

// lastUse dates a local segment. Timestamps from the future keep their records
// in the log, but they do not get to keep the disk.
func lastUse(e tier.Extent) time.Time {
	if e.Written.Before(e.Newest) {
		return e.Written
	}
	return e.Newest
}

// surplus returns the end of the oldest extents that are past a limit, or zero.
// An extent is past maxBytes only if those after it still hold that much. The
// count stops at ceiling and at the first survivor, so the log gains no hole.
func surplus(extents []tier.Extent, ceiling, maxBytes int64, maxAge time.Duration, now time.Time, date func(tier.Extent) time.Time) (end int64) {
	var rest int64
	for _, e := range extents {
		rest += e.Bytes
	}
	for _, e := range extents {
		rest -= e.Bytes
		tooMuch := maxBytes != Unlimited && rest >= maxBytes
		tooOld := maxAge != Unlimited && now.Sub(date(e)) > maxAge
		if e.Base == e.End || e.End > ceiling || !tooMuch && !tooOld {
			break
		}
		end = e.End
	}
	return end
}
