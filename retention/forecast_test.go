package retention

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier"
)

var roomyLog = tier.LogConfig{SegmentBytes: 1000, Tiering: tier.Upload}

func drawLog(t *rapid.T) (Policy, tier.Prospect) {
	hours := rapid.SliceOfN(rapid.IntRange(-1, 10), 1, 12).Draw(t, "ages")
	log := logOf(rapid.IntRange(0, len(hours)-1).Draw(t, "cold"), hours...)
	for i := range log.Local {
		e := &log.Local[i]
		e.Bytes, e.Begun = rapid.Int64Range(1, 200).Draw(t, "bytes"), e.Written
		e.Written = e.Written.Add(time.Duration(rapid.IntRange(-2, 2).Draw(t, "skew")) * time.Hour)
	}
	first, active := log.Local[0], log.Local[len(log.Local)-1]
	log.Leader = rapid.Bool().Draw(t, "leader")
	log.Begun, log.MaxAge = active.Begun, time.Duration(rapid.IntRange(1, 12).Draw(t, "segment age"))*time.Hour
	log.HighWatermark = rapid.Int64Range(first.Base, active.End).Draw(t, "high watermark")
	stable := rapid.Int64Range(first.Base, log.HighWatermark).Draw(t, "stable")
	tiered := rapid.Int64Range(first.Base, min(stable, active.Base)).Draw(t, "tiered end")
	log.Evictable = rapid.Int64Range(0, tiered).Draw(t, "evictable")

	age := rapid.OneOf(rapid.Just[time.Duration](Unlimited), rapid.Map(rapid.IntRange(0, 12), func(h int) time.Duration { return time.Duration(h) * time.Hour }))
	size := rapid.OneOf(rapid.Just[int64](Unlimited), rapid.Int64Range(0, 1500))
	policy := Policy{
		Age: age.Draw(t, "age"), Bytes: size.Draw(t, "size"),
		LocalAge: age.Draw(t, "local age"), LocalBytes: size.Draw(t, "local size"), Tiered: rapid.Bool().Draw(t, "tiered"),
	}
	return policy, tier.Prospect{Layout: log, Stable: stable, TieredEnd: tiered}
}

// withoutDeleted is the log once a Scheduler has carried out its deletion.
func withoutDeleted(p Policy, log tier.Layout) tier.Layout {
	log.Start = p.plan(log, now).deleteBefore
	gone := func(e tier.Extent) bool { return e.End <= log.Start }
	log.Cold, log.Local = slices.DeleteFunc(slices.Clone(log.Cold), gone), slices.DeleteFunc(slices.Clone(log.Local), gone)
	return log
}

// takes reports whether a plan includes a step.
func takes(next plan, s Step) bool {
	return s.Action == Roll && next.roll || s.Action == Evict && next.evictBefore >= s.End || s.Action == Delete && next.deleteBefore >= s.End
}

func TestWhatAForecastHasDueIsWhatThePlanDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy, log := drawLog(t)
		want := policy.plan(withoutDeleted(policy, log.Layout), now)
		want.deleteBefore = policy.plan(log.Layout, now).deleteBefore
		var got plan
		for _, s := range policy.Forecast(log, roomyLog, now) {
			switch {
			case !s.Due || s.Hold != "":
			case s.Action == Roll:
				got.roll = true
			case s.Action == Evict:
				got.evictBefore = s.End
			case s.Action == Delete:
				got.deleteBefore = s.End
			}
		}
		if got != want {
			t.Fatalf("the forecast has %+v, and the plan %+v", got, want)
		}
	})
}

func TestThePlanTakesEachStepWhenTheForecastSaysAndNotBefore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy, seen := drawLog(t)
		// Here nothing holds anything back, except that the active segment must roll.
		free := withoutDeleted(policy, seen.Layout)
		if len(free.Local) == 0 {
			return
		}
		active := free.Local[len(free.Local)-1]
		free.HighWatermark = active.End
		planAt := func(at time.Time, appended int64) plan {
			log := free
			rolled, fits := policy.plan(log, at).roll, min(appended, roomyLog.SegmentBytes-active.Bytes)
			if log.Evictable = active.Base; rolled || appended > fits {
				log.Evictable = active.End
			}
			log.Local = append(slices.Clone(log.Local), tier.Extent{Base: active.End, End: active.End, Bytes: appended - fits})
			log.Local[len(log.Local)-2].Bytes += fits
			next := policy.plan(log, at)
			next.roll = rolled
			return next
		}
		for _, s := range policy.Forecast(seen, roomyLog, now) {
			switch {
			case s.Action == Upload || s.Hold == HeldActive || s.Due && s.Hold == "":
			case s.Due && !takes(planAt(now, 0), s):
				t.Fatalf("%+v is due, and is not planned even without its hold", s)
			case !s.At.IsZero() && (takes(planAt(s.At.Add(-1), 0), s) || !takes(planAt(s.At.Add(1), 0), s)):
				t.Fatalf("%+v is planned at another time", s)
			case s.Room > 0 && s.Action != Roll && (takes(planAt(now, s.Room-1), s) || !takes(planAt(now, s.Room), s)):
				t.Fatalf("%+v is planned at another size", s)
			}
		}
	})
}

func TestCompactionComesWhenTheForecastSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, log := drawLog(t)
		hours := func(name string, most int) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(t, name)) * time.Hour
		}
		policy := forever
		policy.Tiered, policy.Compaction = false, &Compaction{
			DirtyRatio: rapid.Float64Range(0, 1).Draw(t, "ratio"), MinLag: hours("min lag", 12), MaxLag: hours("max lag", 24),
		}
		active := log.Local[len(log.Local)-1]
		log.Stable, log.HighWatermark, log.Compactable, log.Compact = active.End, active.End, active.Base, new(tier.CompactStatus)
		log.Compacted = rapid.Int64Range(0, active.Base).Draw(t, "compacted")

		steps := slices.DeleteFunc(policy.Forecast(log, tier.LogConfig{}, now), func(s Step) bool { return s.Action != Compact })
		if policy.plan(log.Layout, now).roll {
			log.Local, log.Compactable = append(log.Local, tier.Extent{Base: active.End, End: active.End}), active.End
		}
		next, due := policy.cleaning(log.Layout, now)
		switch {
		case due:
			if len(steps) != 1 || !steps[0].Due || steps[0].End != next.End {
				t.Fatalf("%+v is due, and the forecast has %+v", next, steps)
			}
		case len(steps) == 0:
			if _, due := policy.cleaning(log.Layout, now.Add(horizon)); due {
				t.Fatal("a compaction comes that is not forecast")
			}
		default:
			_, early := policy.cleaning(log.Layout, steps[0].At.Add(-time.Millisecond))
			if next, due = policy.cleaning(log.Layout, steps[0].At); early || !due || next.End != steps[0].End || steps[0].Due {
				t.Fatalf("the forecast has %+v, and then %+v is planned", steps, next)
			}
		}
	})
}

func TestAForecastSaysWhatHoldsAStep(t *testing.T) {
	type P = *Policy
	type L = *tier.Prospect
	type C = *tier.LogConfig
	compacted := func(p P, l L) {
		p.Tiered, p.Compaction = false, &Compaction{DirtyRatio: 0.5, MaxLag: 2 * horizon}
		l.Compact, l.Compactable = &tier.CompactStatus{Dirty: tier.Amount{Segments: 2}}, 40
	}
	for want, change := range map[string]func(P, L, C){
		"":                    func(P, L, C) {},
		"upload 30-40":        func(_ P, l L, _ C) { l.TieredEnd = 30 },
		"upload 30-40 store":  func(_ P, l L, _ C) { l.TieredEnd, l.Err = 30, errors.New("down") },
		"compact 20-40":       func(p P, l L, _ C) { compacted(p, l) },
		"delete 0-20":         func(p P, _ L, c C) { p.Tiered, c.Tiering = false, tier.Discard },
		"delete 0-10 inexact": func(p P, l L, _ C) { p.Age, l.Cold[0].Folded = 10*time.Hour, true },

		"upload 30-40 rate_limit":                     func(_ P, l L, _ C) { l.TieredEnd, l.Throttled = 30, true },
		"upload 20-30, upload 30-40 open_transaction": func(_ P, l L, _ C) { l.TieredEnd, l.Stable = 20, 35 },
		"upload 30-40 high_watermark":                 func(_ P, l L, _ C) { l.TieredEnd, l.Stable, l.HighWatermark = 30, 35, 35 },
		"delete 0-40, delete 40-50 high_watermark":    func(p P, l L, _ C) { p.Bytes, l.HighWatermark = 0, 45 },
		"compact 20-40 in_bucket":                     func(p P, l L, _ C) { compacted(p, l); l.Compact.Tiered, l.Compactable = true, 0 },
		"compact 20-40 open_transaction":              func(p P, l L, _ C) { compacted(p, l); l.Compactable, l.Stable = 25, 25 },
		"compact 20-40 replica_compaction":            func(p P, l L, _ C) { compacted(p, l); l.Compacted, l.Compact.Lingering = 40, true },

		"upload 35-40":                  func(_ P, l L, _ C) { l.TieredEnd = 35 },
		"upload 45-50":                  func(_ P, l L, _ C) { l.TieredEnd, l.Stable, l.UploadBy = 45, 46, now },
		"upload 45-50 open_transaction": func(_ P, l L, _ C) { l.TieredEnd, l.Stable, l.UploadBy = 45, 45, now },

		"evict 20-30 manifest, evict 30-40 upload, evict 40-50 active_segment": func(p P, l L, _ C) {
			p.LocalBytes, l.Leader, l.TieredEnd, l.Evictable = 0, false, 30, 20
		},
	} {
		policy, cfg := forever, roomyLog
		log := tier.Prospect{Layout: logOf(2, 9, 7, 3, 6, 1), Stable: 50, TieredEnd: 40}
		for i := range log.Local {
			log.Local[i].Begun = now
		}
		change(&policy, &log, &cfg)
		var got []string
		for _, s := range policy.Forecast(log, cfg, now) {
			if s.Folded {
				s.Hold = "inexact"
			}
			if s.Due || s.Folded {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %d-%d %s", s.Action, s.Base, s.End, s.Hold)))
			}
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAForecastUploadsOnlyWhatTheBucketLacksOfTheActiveSegment(t *testing.T) {
	for _, c := range []struct {
		tiered int64
		by     time.Time
		want   string
	}{
		{45, time.Time{}, "45-50, 30 bytes less, by remote.storage.enable"},
		{45, now.Add(time.Second), "45-50, 30 bytes less, by remote.upload.interval.ms"},
		{50, time.Time{}, ""},
	} {
		log := tier.Prospect{Layout: logOf(2, 9, 7, 3, 6, 1), Stable: 50, TieredEnd: c.tiered, Sent: 30, UploadBy: c.by}
		var got string
		for _, s := range forever.Forecast(log, roomyLog, now) {
			if s.Action == Upload && !s.Due {
				got += fmt.Sprintf("%d-%d, %d bytes less, by %s", s.Base, s.End, log.Local[2].Bytes-s.Bytes, s.Cause)
			}
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
