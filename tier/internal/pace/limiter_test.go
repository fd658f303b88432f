package pace

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// simulate runs test in simulated time, on a limiter of 1000 bytes a second.
func simulate(t *testing.T, test func(t *testing.T, l *Limiter)) {
	synctest.Test(t, func(t *testing.T) {
		l := new(Limiter)
		l.SetRate(1000)
		test(t, l)
	})
}

func wantWait(t *testing.T, l *Limiter, bytes int64, want time.Duration) {
	t.Helper()
	began := time.Now()
	if err := l.Wait(t.Context(), began, bytes); err != nil || time.Since(began).Round(time.Millisecond) != want {
		t.Errorf("waited %v, want %v: %v", time.Since(began), want, err)
	}
}

func TestCallersShareTheRateAndTakeTurns(t *testing.T) {
	simulate(t, func(t *testing.T, l *Limiter) {
		ctx, cancel := context.WithTimeout(t.Context(), 1000*time.Second-time.Millisecond)
		defer cancel()
		turns := make([]int, 50)
		var callers sync.WaitGroup
		for i := range turns {
			callers.Go(func() {
				for l.Wait(ctx, time.Now(), 500) == nil {
					turns[i]++
				}
			})
		}
		callers.Wait()
		total := 0
		for _, n := range turns {
			total += n
		}
		if total != 2000 || slices.Max(turns)-slices.Min(turns) > 2 || l.Waited().Round(time.Second) != 1000*time.Second {
			t.Errorf("%d turns in %v of waiting: %v", total, l.Waited(), turns)
		}
	})
}

func TestOlderWorkGoesFirst(t *testing.T) {
	simulate(t, func(t *testing.T, l *Limiter) {
		l.Spend(1000)
		order := make(chan time.Duration, 3)
		for _, age := range []time.Duration{1, 3, 2} {
			go func() {
				if l.Wait(t.Context(), time.Now().Add(-age), 1000) == nil {
					order <- age
				}
			}()
			synctest.Wait()
		}
		if got := []time.Duration{<-order, <-order, <-order}; !slices.Equal(got, []time.Duration{3, 2, 1}) {
			t.Errorf("got the order %v", got)
		}
	})
}

func TestIdleTimeAndRefundsSaveUpOnlyASecond(t *testing.T) {
	simulate(t, func(t *testing.T, l *Limiter) {
		time.Sleep(time.Hour)
		l.Refund(1 << 30)
		wantWait(t, l, 5000, 0)
		if l.TrySpend(1) {
			t.Error("spent while in debt")
		}
		wantWait(t, l, 1, 4*time.Second)
	})
}

func TestAChangeReachesAWaitInProgress(t *testing.T) {
	for rate, want := range map[int64]time.Duration{
		100: 91 * time.Second, 1000: 10 * time.Second, 9000: 2 * time.Second, 0: time.Second, math.MaxInt64: time.Second,
	} {
		simulate(t, func(t *testing.T, l *Limiter) {
			l.Spend(10_000)
			time.AfterFunc(time.Second, func() { l.SetRate(rate) })
			wantWait(t, l, 1, want)
		})
	}
}

func TestACancelledWaitEndsAtOnceAndSpendsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, l *Limiter) {
		l.SetRate(1)
		l.Spend(1 << 40)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Wait(ctx, time.Now(), 5000); !errors.Is(err, context.DeadlineExceeded) || l.Waited() != time.Second {
			t.Errorf("got %v after %v", err, l.Waited())
		}
		l.Refund(1 << 40)
		wantWait(t, l, 1, 0)
	})
}

func TestNoLimitTakesNoLockAndNoMemory(t *testing.T) {
	var l Limiter
	l.SetRate(math.MaxInt64)
	l.mu.Lock()
	defer l.mu.Unlock()
	allocations := testing.AllocsPerRun(10, func() {
		l.Spend(1 << 40)
		if !l.TrySpend(1<<40) || l.Wait(t.Context(), time.Time{}, 1<<40) != nil {
			t.Error("held back")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
