package retention

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier"
)

func compacted() Policy {
	p := forever
	p.Tiered, p.Compaction = false, &Compaction{DirtyRatio: 0.5, MaxLag: math.MaxInt64}
	return p
}

func TestWhenALogIsDueForCompaction(t *testing.T) {
	const h = time.Hour
	type C = *Compaction
	type L = *tier.Layout
	for name, c := range map[string]struct {
		change func(C, L)
		end    int64 // zero if it is not due
	}{
		"all but the active segment":     {func(C, L) {}, 40},
		"only what is committed":         {func(_ C, l L) { l.Compactable = 29 }, 20},
		"not while the log forbids it":   {func(_ C, l L) { l.Compactable = 0 }, 0},
		"not at the ratio":               {func(_ C, l L) { l.Compacted = 20 }, 0},
		"above the ratio":                {func(_ C, l L) { l.Compacted = 19 }, 40},
		"not when nothing is new":        {func(c C, l L) { c.DirtyRatio, c.MaxLag, l.Compacted = 0, 1, 40 }, 0},
		"up to the first young segment":  {func(c C, _ L) { c.MinLag = 7*h + 1 }, 10},
		"young segments are not counted": {func(c C, l L) { c.MinLag, l.Compacted = 6*h, 10 }, 0},
		"not before the longest lag":     {func(c C, l L) { c.MaxLag, l.Compacted = 3*h+1, 30 }, 0},
		"at the longest lag":             {func(c C, l L) { c.MaxLag, l.Compacted = 3*h, 30 }, 40},
		"not before a tombstone expires": {func(_ C, l L) { l.Compacted, l.TombstonesDue = 40, now.Add(1) }, 0},
		"for a tombstone alone":          {func(_ C, l L) { l.Compacted, l.TombstonesDue = 40, now }, 40},
	} {
		policy, log := compacted(), logOf(0, 9, 7, 5, 3, 1)
		for i := range log.Local {
			log.Local[i].Begun = log.Local[i].Written
		}
		log.Compactable = log.HighWatermark
		c.change(policy.Compaction, &log)
		if next, due := policy.cleaning(log, now); due != (c.end > 0) || due && next.End != c.end {
			t.Errorf("%s: got %+v, due: %t", name, next, due)
		}
	}
}

func TestTheLongestLagRollsAQuietLog(t *testing.T) {
	policy, log := compacted(), logOf(0, 1)
	policy.Compaction.MaxLag = time.Minute
	if policy.plan(log, now.Add(time.Minute-1)).roll || !policy.plan(log, now.Add(time.Minute)).roll {
		t.Error("the active segment does not roll at max.compaction.lag.ms")
	}
}

// dirtyLog has ten closed segments, of which the first clean are compacted.
func dirtyLog(clean int64, compact func(context.Context, tier.Cleaning) error) *fakeLog {
	log := newLog("", 10)
	log.layout.Compacted, log.layout.Compactable, log.compact = 10*clean, 100, compact
	return log
}

func TestTheDirtiestLogGoesFirstAndAFailingOneStarvesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := schedule(t, noDisks)
		turns := make(chan int64, 100)
		for _, clean := range []int64{3, 0, 4, 1, 7} {
			s.Set(dirtyLog(clean, func(context.Context, tier.Cleaning) error {
				if turns <- clean; clean == 0 {
					return errors.New("damaged")
				}
				return nil
			}), compacted())
		}
		synctest.Wait()
		s.SetCleaner(Cleaner{Threads: 1, Backoff: time.Minute})
		time.Sleep(90 * time.Second)
		var got []int64
		for len(turns) > 0 {
			got = append(got, <-turns)
		}
		if want := []int64{0, 1, 3, 4, 0}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestThreadsShareTheMemoryAndTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const logs, bytes, rate = 4, 10 << 20, 1 << 20
		s, began := schedule(t, noDisks), time.Now()
		var done sync.WaitGroup
		var running atomic.Int32
		for range logs {
			done.Add(1)
			s.Set(dirtyLog(0, func(ctx context.Context, c tier.Cleaning) (err error) {
				defer done.Done()
				defer running.Add(-1)
				if n := running.Add(1); n > 2 || c.KeyBytes != 500 {
					t.Errorf("%d run at once, with %d bytes each", n, c.KeyBytes)
				}
				for spent := 0; spent < bytes && err == nil; spent += 1 << 10 {
					err = c.Pace(ctx, 1<<10)
				}
				return err
			}), compacted())
		}
		s.SetCleaner(Cleaner{Threads: 2, KeyBytes: 1000, BytesPerSecond: rate})
		done.Wait()
		if took := time.Since(began).Round(time.Second); took != logs*bytes/rate*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}
