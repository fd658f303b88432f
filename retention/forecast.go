package retention

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/firn/firn/tier"
)

// horizon is how far ahead a forecast looks. Settings mean "never" by far larger values.
const horizon = 100 * 365 * 24 * time.Hour

// Forecast returns what would become of a log under p and cfg. For each action it lists
// the steps that are due, and then the next that is not. It decides by the rules that a
// Scheduler applies.
func (p Policy) Forecast(log tier.Prospect, cfg tier.LogConfig, now time.Time) []Step {
	if len(log.Local) == 0 {
		return nil
	}
	f := forecast{p, log, cfg, now}
	// What is deleted at once takes no other step.
	deletions := f.deletions()
	for _, s := range deletions {
		if s.Due && s.Hold == "" {
			f.log.Local = f.localFrom(s.End)
		}
	}
	steps := deletions
	if len(f.log.Local) > 0 {
		steps = slices.Concat(f.rolls(), f.uploads(), f.evictions(), f.rolled().compactions())
		steps = append(slices.DeleteFunc(steps, func(s Step) bool { return forestalled(s, deletions) }), deletions...)
	}
	for i := range steps {
		steps[i].Base = max(steps[i].Base, log.Start)
		if steps[i].At.Sub(now) > horizon {
			steps[i].At = time.Time{}
		}
	}
	return steps
}

// forestalled reports whether a segment will be deleted by the time it would be evicted.
// The two date it by different clocks, which may be a moment apart.
func forestalled(s Step, deletions []Step) bool {
	if s.Action != Evict || s.Due || len(deletions) == 0 {
		return false
	}
	d := deletions[len(deletions)-1]
	return !d.Due && d.End == s.End && d.Room == s.Room && d.At.IsZero() == s.At.IsZero() && d.At.Sub(s.At) < time.Second
}

type forecast struct {
	Policy
	log tier.Prospect
	cfg tier.LogConfig
	now time.Time
}

func (f *forecast) active() tier.Extent { return f.log.Local[len(f.log.Local)-1] }

func (f *forecast) closed() []tier.Extent { return f.log.Local[:len(f.log.Local)-1] }

// localFrom returns the local segments that reach past offset.
func (f *forecast) localFrom(offset int64) []tier.Extent {
	return f.log.Local[sort.Search(len(f.log.Local), func(i int) bool { return f.log.Local[i].End > offset }):]
}

// deletions has a follower name what it would lose with the bucket, since the log
// then starts where every in-sync replica has it on disk.
func (f *forecast) deletions() (steps []Step) {
	cold := f.log.Cold
	if f.cfg.Tiering == tier.Discard && len(cold) > 0 {
		steps, cold = []Step{{Action: Delete, Extent: span(cold...), Cause: byDiscard, Due: true}}, nil
	}
	if !f.log.Leader {
		return steps
	}
	return append(steps, f.expiries(Delete, f.total(), slices.Concat(cold, f.log.Local), func(e tier.Extent) Hold {
		if e.End > f.log.HighWatermark {
			return HeldUncommitted
		}
		return ""
	})...)
}

// expiries returns the steps for the extents that are past b, and for the first survivor.
func (f *forecast) expiries(action Action, b bound, extents []tier.Extent, hold func(tier.Extent) Hold) (steps []Step) {
	if b.age == Unlimited && b.bytes == Unlimited {
		return nil
	}
	for e, rest := range oldestFirst(extents) {
		if cause := b.passed(e, rest, f.now); cause != "" {
			steps = join(steps, Step{Action: action, Extent: e, Cause: cause, Due: true, Hold: hold(e)})
			continue
		}
		next := Step{Action: action, Extent: e}
		if b.bytes != Unlimited {
			if next.Cause, next.Room = b.byBytes, b.bytes-rest; e.End == f.active().End && f.active().Bytes > 0 {
				next.Room += min(max(0, f.cfg.SegmentBytes-e.Bytes), math.MaxInt64-next.Room) // Nothing follows it before it is full.
			}
		}
		if b.age != Unlimited {
			next.Cause, next.At = b.byAge, b.date(e).Add(b.age)
		}
		return append(steps, next)
	}
	return steps
}

func (f *forecast) rolls() []Step {
	if f.active().Bytes == 0 {
		return nil
	}
	age, cause := f.rollAge(f.log.Layout)
	roll := Step{Action: Roll, Extent: f.active(), Cause: cause, Due: f.plan(f.log.Layout, f.now).roll}
	if !roll.Due {
		roll.At, roll.Room = f.log.Begun.Add(age), max(1, f.cfg.SegmentBytes-roll.Bytes)
	}
	return []Step{roll}
}

func (f *forecast) uploads() (steps []Step) {
	if !f.Tiered || !f.log.Leader {
		return nil
	}
	for _, e := range f.closed() {
		if e.End > f.log.TieredEnd {
			steps = join(steps, Step{Action: Upload, Extent: f.unsent(e), Cause: byTiering, Due: true, Hold: f.uploadHold(e)})
		}
	}
	rest := f.unsent(f.active())
	if rest.End <= rest.Base {
		return steps
	}
	if by := f.log.UploadBy; !by.IsZero() && !f.plan(f.log.Layout, f.now).roll {
		next := Step{Action: Upload, Extent: rest, Cause: byInterval, At: by}
		if !by.After(f.now) {
			// What is stable goes without the rest, so only the first record can be held.
			next.At, next.Due, next.Hold = time.Time{}, true, f.uploadHold(tier.Extent{End: max(rest.Base, f.log.Start) + 1})
		}
		return append(steps, next)
	}
	for _, next := range f.rolls() {
		if next.Action, next.Extent, next.Cause = Upload, rest, byTiering; next.Due {
			next.Hold = f.uploadHold(next.Extent)
		}
		steps = append(steps, next)
	}
	return steps
}

// unsent returns what the bucket lacks of a local segment.
func (f *forecast) unsent(e tier.Extent) tier.Extent {
	if e.Base < f.log.TieredEnd {
		e.Base, e.Bytes = f.log.TieredEnd, e.Bytes-f.log.Sent
	}
	return e
}

func (f *forecast) uploadHold(e tier.Extent) Hold {
	switch {
	case e.End > f.log.Stable:
		return f.unstable()
	case f.log.Err != nil:
		return HeldByStore
	case f.log.Throttled:
		return HeldByRate
	}
	return ""
}

// unstable says what keeps the last stable offset where it is.
func (f *forecast) unstable() Hold {
	if f.log.Stable < f.log.HighWatermark {
		return HeldInTransaction
	}
	return HeldUncommitted
}

func (f *forecast) evictions() []Step {
	var steps []Step
	compacted := stale(f.log.Layout)
	for _, e := range compacted {
		steps = join(steps, Step{Action: Evict, Extent: e, Cause: byCompaction, Due: true, Hold: f.evictionHold(e)})
	}
	if !f.Tiered {
		return steps
	}
	steps = append(steps, f.expiries(Evict, f.local(), f.log.Local[len(compacted):], f.evictionHold)...)
	if n := len(steps); n > 0 && steps[n-1].Base == f.active().Base && !steps[n-1].At.IsZero() {
		age, _ := f.rollAge(f.log.Layout)
		if rolled := f.log.Begun.Add(age); rolled.After(steps[n-1].At) {
			steps[n-1].At = rolled
		}
	}
	return steps
}

func (f *forecast) evictionHold(e tier.Extent) Hold {
	switch {
	case e.Base == f.active().Base:
		return HeldActive
	case e.End <= f.log.Evictable:
		return ""
	case e.End > f.log.TieredEnd:
		return HeldForUpload
	}
	return HeldForManifest
}

// rolled returns the forecast for the moment after a roll that is due.
func (f *forecast) rolled() *forecast {
	if !f.plan(f.log.Layout, f.now).roll {
		return f
	}
	next, end := *f, f.active().End
	next.log.Local = append(slices.Clip(f.log.Local), tier.Extent{Base: end, End: end})
	if f.log.Compactable > 0 {
		next.log.Compactable = f.log.Stable
	}
	return &next
}

func (f *forecast) compactions() []Step {
	if f.Compaction == nil || f.log.Compact == nil || len(cleanable(f.log.Layout)) == 0 {
		return nil
	}
	if s := f.compaction(f.log.Layout, f.now); s.Due {
		return []Step{s}
	}
	unheld := f.log.Layout
	unheld.Compactable = math.MaxInt64
	s := f.compaction(unheld, f.now)
	switch {
	case f.log.Compact.Outdated:
		s.Due, s.Hold = true, HeldForUpgrade
	case f.log.Compact.Tiered:
		s.Due, s.Hold = true, HeldInBucket
	case s.Due && s.End > f.log.Stable:
		s.Hold = f.unstable()
	case s.Due && f.log.InBucket && f.log.Err != nil:
		s.Hold = HeldByStore
	case s.Due && f.log.InBucket:
		s.Hold = HeldActive
	case s.Due: // A segment that has just closed is being synced.
	case f.log.Compact.Lingering:
		s.Due, s.Hold, s.Cause = true, HeldForReplica, byTombstoneAge
	default:
		// A compaction that is due stays so.
		after := func(ms int) time.Time { return f.now.Add(time.Duration(ms) * time.Millisecond) }
		at := after(sort.Search(int(horizon.Milliseconds()), func(ms int) bool {
			_, due := f.cleaning(unheld, after(ms))
			return due
		}))
		if later := f.compaction(unheld, at); later.Due {
			s = later
			if s.Due, s.At = false, at; s.Cause == byDirtyRatio {
				s.Cause = byMinLag
			}
		} else if f.log.Compact.Dirty.Segments == 0 {
			return nil
		}
	}
	return []Step{s}
}

// compaction is the cleaning that is due at a time, or else one of all the closed segments.
func (f *forecast) compaction(log tier.Layout, at time.Time) Step {
	next, due := f.cleaning(log, at)
	if !due {
		return Step{Action: Compact, Extent: span(cleanable(log)...), Cause: byDirtyRatio}
	}
	taken := slices.DeleteFunc(slices.Clone(cleanable(log)), func(e tier.Extent) bool { return e.Base >= next.End && e.Base > log.Start })
	return Step{Action: Compact, Extent: span(taken...), Cause: next.cause, Due: true}
}
