package retention

import (
	"math"
	"time"

	"github.com/firn/firn/tier"
)

// mergeShare is the part of a policy's Age by which merging may delay a deletion: a
// segment is as old as its newest record.
const mergeShare = 4

// cleaning is a compaction that is due.
type cleaning struct {
	tier.Cleaning
	// dirt is the share of the bytes below End that were never compacted.
	dirt  float64
	cause string
}

// cleaning plans to compact the closed segments up to the first that is too young.
func (p Policy) cleaning(log tier.Layout, now time.Time) (next cleaning, due bool) {
	c := p.Compaction
	if c == nil || len(log.Local) == 0 || log.Compactable == 0 {
		return next, false
	}
	next.TombstoneAge, next.MergeSpan = c.TombstoneAge, math.MaxInt64
	if p.Age != Unlimited {
		next.MergeSpan = p.Age / mergeShare
	}
	var all, dirty int64
	var late bool
	for _, e := range log.Local[:len(log.Local)-1] {
		isDirty := e.End > log.Compacted
		if e.End > log.Compactable || isDirty && c.MinLag > 0 && now.Sub(e.Newest) < c.MinLag {
			break
		}
		if next.End, all = e.End, all+e.Bytes; isDirty {
			dirty += e.Bytes
			late = late || now.Sub(e.Begun) >= c.MaxLag
		}
	}
	if all == 0 {
		return next, false
	}
	next.dirt = float64(dirty) / float64(all)
	switch {
	case next.dirt > c.DirtyRatio:
		next.cause = byDirtyRatio
	case late:
		next.cause = byMaxLag
	case !log.TombstonesDue.IsZero() && !now.Before(log.TombstonesDue):
		next.cause = byTombstoneAge
	}
	return next, next.cause != ""
}
