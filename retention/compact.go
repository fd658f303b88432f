package retention

import (
	"math"
	"sort"
	"time"

	"github.com/firn/firn/tier"
)

// mergeShare is the part of a policy's Age by which merging may delay a deletion: a
// segment is as old as its newest record.
const mergeShare = 4

// wasteShare is the part of the dirty ratio that a segment in the bucket may waste, and
// not be rewritten.
const wasteShare = 0.5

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
	if c.MaxLag >= horizon { // A lag is a promise that earlier values go.
		next.Waste = wasteShare * c.DirtyRatio
	}
	var all, dirty int64
	var late bool
	for _, e := range cleanable(log) {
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
		if next.cause = byTombstoneAge; log.InBucket {
			next.End = min(next.End, log.Compacted) // A new key would have every segment looked at.
		}
	}
	return next, next.cause != ""
}

// cleanable returns the segments that compaction works on.
func cleanable(log tier.Layout) []tier.Extent {
	if log.InBucket {
		return log.Bucket
	}
	return log.Local[:len(log.Local)-1]
}

// stale returns the local segments that begin where the bucket has been compacted.
func stale(log tier.Layout) []tier.Extent {
	return log.Local[:sort.Search(len(log.Local), func(i int) bool { return log.Local[i].Base >= log.Stale })]
}
