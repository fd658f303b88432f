package retention

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier"
)

// bucketLog has four segments in the bucket, of which two are evicted, and an active one.
func bucketLog() tier.Layout {
	log := logOf(2, 9, 7, 5, 3, 1)
	log.InBucket, log.Bucket, log.Compactable = true, slices.Concat(log.Cold, log.Local[:2]), 40
	for i := range log.Bucket {
		log.Bucket[i].Begun = log.Bucket[i].Newest
	}
	return log
}

func TestWhenALogIsDueForCompactionInTheBucket(t *testing.T) {
	const h = time.Hour
	type C = *Compaction
	type L = *tier.Layout
	for name, c := range map[string]struct {
		change func(C, L)
		end    int64 // zero if it is not due
		waste  float64
	}{
		"all that it holds":              {func(C, L) {}, 40, 0.25},
		"not on a follower":              {func(_ C, l L) { l.Bucket, l.Compactable = nil, 0 }, 0, 0},
		"evicted segments count":         {func(_ C, l L) { l.Compacted = 20 }, 0, 0},
		"up to the first young segment":  {func(c C, _ L) { c.MinLag = 6 * h }, 20, 0.25},
		"a longest lag leaves no waste":  {func(c C, l L) { c.MaxLag, l.Compacted = 3*h, 30 }, 40, 0},
		"a tombstone has no key learned": {func(_ C, l L) { l.Compacted, l.TombstonesDue = 30, now }, 30, 0.25},
	} {
		policy, log := compacted(), bucketLog()
		c.change(policy.Compaction, &log)
		if next, due := policy.cleaning(log, now); due != (c.end > 0) || due && (next.End != c.end || next.Waste != c.waste) {
			t.Errorf("%s: got %+v, due: %t", name, next, due)
		}
	}
}

func TestALongCompactionInTheBucketHoldsUpNoLogOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const memory = 1000
		s := schedule(t, noDisks)
		var taken, inBucket, onDisk atomic.Int64
		add := func(cold bool, takes time.Duration, done *atomic.Int64) {
			log := dirtyLog(0, func(ctx context.Context, c tier.Cleaning) error {
				defer taken.Add(-c.KeyBytes)
				if n := taken.Add(c.KeyBytes); n > memory || c.KeyBytes == 0 {
					t.Errorf("one has %d bytes for keys, and all have %d", c.KeyBytes, n)
				}
				select {
				case <-time.After(takes):
					done.Add(1)
				case <-ctx.Done():
				}
				return nil
			})
			log.layout.InBucket, log.layout.Bucket = cold, log.layout.Local
			s.Set(log, compacted())
		}
		expect := func(after time.Duration, cold, hot int64) {
			t.Helper()
			if time.Sleep(after); inBucket.Load() != cold || onDisk.Load() != hot {
				t.Fatalf("%d are done in the bucket and %d on disk, want %d and %d", inBucket.Load(), onDisk.Load(), cold, hot)
			}
		}
		add(true, time.Hour, &inBucket)
		add(true, time.Hour, &inBucket)
		s.SetCleaner(Cleaner{Threads: 1, Backoff: time.Minute, KeyBytes: memory})
		expect(90*time.Second, 0, 0)
		add(false, time.Second, &onDisk)
		add(false, time.Second, &onDisk)
		expect(time.Minute, 0, 2)
		expect(2*time.Hour, 2, 2)
	})
}

func TestWhatTheBucketHasCompactedLeavesTheDiskWhateverThePolicy(t *testing.T) {
	for stale, want := range map[int64]plan{20: {}, 21: {evictBefore: 30}, 40: {evictBefore: 40}, 41: {roll: true, evictBefore: 40}} {
		log := bucketLog()
		log.Stale = stale
		if got := forever.plan(log, now); got != want {
			t.Errorf("below %d: got %+v, want %+v", stale, got, want)
		}
		var got plan
		for _, s := range forever.Forecast(tier.Prospect{Layout: log, Stable: 50, TieredEnd: 40}, roomyLog, now) {
			if got.roll = got.roll || s.Due && s.Action == Roll; s.Due && s.Action == Evict && s.Hold == "" {
				got.evictBefore = s.End
			}
		}
		if got != want {
			t.Errorf("below %d: the forecast has %+v, want %+v", stale, got, want)
		}
	}
}

func TestAForecastSaysWhatHoldsUpACompactionInTheBucket(t *testing.T) {
	for want, change := range map[Hold]func(*tier.Prospect){
		"":             func(*tier.Prospect) {},
		HeldForUpgrade: func(p *tier.Prospect) { p.Compactable, p.Compact.Tiered, p.Compact.Outdated = 0, true, true },
		HeldByStore:    func(p *tier.Prospect) { p.Compactable, p.Err = 0, errors.New("down") },
		HeldForReplica: func(p *tier.Prospect) { p.Compacted, p.Compact.Lingering = 40, true },
	} {
		log := tier.Prospect{Layout: bucketLog(), Stable: 50, TieredEnd: 40, Compact: new(tier.CompactStatus)}
		change(&log)
		steps := slices.DeleteFunc(compacted().Forecast(log, roomyLog, now), func(s Step) bool { return s.Action != Compact })
		if len(steps) != 1 || !steps[0].Due || steps[0].Hold != want || steps[0].Base != 0 || steps[0].End != 40 {
			t.Errorf("%q: got %+v", want, steps)
		}
	}
}
