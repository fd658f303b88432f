package retention

import (
	"iter"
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
	if log.Local[len(log.Local)-1].Bytes > 0 {
		age, _ := p.rollAge(log)
		next.roll = now.Sub(log.Begun) >= age
	}
	if log.Leader {
		next.deleteBefore = p.total().surplus(slices.Concat(log.Cold, log.Local), log.HighWatermark, now)
	}
	if p.Tiered {
		next.evictBefore = p.local().surplus(log.Local, log.Evictable, now)
	}
	for _, e := range stale(log) {
		if e.End <= log.Evictable {
			next.evictBefore = max(next.evictBefore, e.End)
		}
	}
	return next
}

// rollAge returns the age at which the active segment rolls.
func (p Policy) rollAge(log tier.Layout) (age time.Duration, cause string) {
	if len(stale(log)) == len(log.Local) {
		return 0, byCompaction
	}
	age, cause = log.MaxAge, bySegmentAge
	if local := max(p.LocalAge, minTieredAge); p.Tiered && p.LocalAge != Unlimited && local < age {
		age, cause = local, byLocalAge
	}
	if c := p.Compaction; c != nil && c.MaxLag < age {
		age, cause = c.MaxLag, byMaxLag
	}
	return age, cause
}

// bound is a limit on size and one on age, either of which may be Unlimited.
type bound struct {
	bytes          int64
	age            time.Duration
	byBytes, byAge string
	date           func(tier.Extent) time.Time
}

func (p Policy) total() bound { return bound{p.Bytes, p.Age, byBytes, byAge, newest} }

func (p Policy) local() bound {
	return bound{p.LocalBytes, p.LocalAge, byLocalBytes, byLocalAge, lastUse}
}

func newest(e tier.Extent) time.Time { return e.Newest }

// lastUse dates a local segment. Timestamps from the future keep their records
// in the log, but they do not get to keep the disk.
func lastUse(e tier.Extent) time.Time {
	if e.Written.Before(e.Newest) {
		return e.Written
	}
	return e.Newest
}

// passed returns the limit that an extent is past, or "". It is past the size
// only if the rest, which follows it, still holds that much.
func (b bound) passed(e tier.Extent, rest int64, now time.Time) string {
	switch {
	case b.age != Unlimited && now.Sub(b.date(e)) > b.age:
		return b.byAge
	case b.bytes != Unlimited && rest >= b.bytes:
		return b.byBytes
	}
	return ""
}

// surplus returns the end of the oldest extents that are past a limit, or zero.
// The count stops at ceiling and at the first survivor, so the log gains no hole.
func (b bound) surplus(extents []tier.Extent, ceiling int64, now time.Time) (end int64) {
	for e, rest := range oldestFirst(extents) {
		if e.End > ceiling || b.passed(e, rest, now) == "" {
			break
		}
		end = e.End
	}
	return end
}

// oldestFirst yields extents, each with the bytes of those after it, up to an empty one.
func oldestFirst(extents []tier.Extent) iter.Seq2[tier.Extent, int64] {
	return func(yield func(tier.Extent, int64) bool) {
		var rest int64
		for _, e := range extents {
			rest += e.Bytes
		}
		for _, e := range extents {
			if rest -= e.Bytes; e.Base == e.End || !yield(e, rest) {
				return
			}
		}
	}
}
