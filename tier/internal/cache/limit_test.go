package cache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestAConsumerComesCloseToTheLimit(t *testing.T) {
	for _, rate := range []int64{100 * kib, 3 * mib, 20 * mib, 100 * mib} {
		simulate(t, defaultBudget, func(t *testing.T, r *rig) {
			r.cache.pool.limit.SetRate(rate)
			l, began := r.evenLog(4, int(max(rate/(8*kib)/4, 32)), 256*kib), time.Now()
			l.consume(0, l.manifest.End, 2*mib)
			share := megabytesPerSecond(l.bytes(), began) * 1e6 / float64(rate)
			gets := r.store.blockRequests()
			t.Logf("%.3f of %d bytes a second, %d MiB in %d GETs", share, rate, l.bytes()/mib, len(gets))
			if share < 0.95 || share > 1.05 || slices.ContainsFunc(gets, func(g get) bool { return g.length > max(rate, mib) }) {
				t.Error("want within 5% of the limit, and no GET of over a block and a second's worth")
			}
			r.wantEachRangeOnce()
		})
	}
}

func TestLimitedConsumersShareAndASeekWaitsOnlyForThem(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		const rate, consumers = 4 * mib, 8
		r.cache.pool.limit.SetRate(rate)
		logs := make([]*coldLog, consumers)
		for i := range logs {
			logs[i] = r.evenLog(1, 128, 256*kib)
		}
		sought, began := r.evenLog(1, 16, 256*kib), time.Now()
		round, whole := consumers*mib*time.Second/rate, consumers*32*mib*time.Second/rate
		var all sync.WaitGroup
		for _, l := range logs {
			all.Go(func() {
				if stood, took := l.consumeAll(), time.Since(began); stood > 2*round || took < whole*9/10 || took > whole*21/20 {
					t.Errorf("%s stood still for %v, and took %v", l.dir, stood, took)
				}
			})
		}
		time.Sleep(whole / 2)
		if stood := sought.consume(9, 10, mib); stood > round+time.Second {
			t.Errorf("the seek took %v", stood)
		}
		all.Wait()
	})
}

func TestTheLimitHoldsBackOnlyAConsumersMisses(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		limit, l, other := r.cache.pool.limit, r.evenLog(1, 64, 256*kib), r.evenLog(1, 8, 256*kib)
		limit.SetRate(1)
		l.consume(0, 4, 256*kib)
		for range 100 {
			if _, err := l.fetch(4, mib, true); !errors.Is(err, ErrPending) {
				t.Fatalf("a miss got %v", err)
			}
		}
		if next, err := l.read(0, mib, true); next != 4 || len(r.store.blockRequests()) != 1 {
			t.Fatalf("a hit got to %d, after %d GETs: %v", next, len(r.store.blockRequests()), err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, found, err := other.reader.FindTime(ctx, other.manifest, 0, 0); !found {
			t.Fatalf("a lookup got %v", err)
		}

		limit.SetRate(0)
		if next, err := l.fetch(4, mib, true); next == 4 {
			t.Fatalf("without the limit: %v", err)
		}
		// This one is left waiting, for Close to end.
		limit.SetRate(1)
		limit.Spend(mib)
		if _, err := other.fetch(4, mib, true); !errors.Is(err, ErrPending) {
			t.Fatalf("a miss got %v", err)
		}
	})
}

func TestFailedAndSharedDownloadsAreNotPaidForTwice(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 8, 256*kib)
		r.cache.pool.limit.SetRate(10 * kib)
		r.store.inject(onBlocks(func(context.Context, *get) error { return errors.New("down") }))
		time.AfterFunc(3*time.Second, func() { r.store.inject(nil) })
		if stood := l.consume(0, 1, mib); stood > 10*time.Second {
			t.Errorf("after an outage of 3 s, a read took %v", stood)
		}
		for offset := range int64(4) {
			_, _ = l.read(4+offset, mib, true)
		}
		time.Sleep(210 * time.Second) // which earns two blocks
		if !r.cache.pool.limit.TrySpend(0) {
			t.Error("two blocks have cost more than that")
		}
	})
}
