package cache

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func allowanceOf(rate int64) *Allowance {
	own := new(Allowance)
	own.SetRate(rate)
	return own
}

// as returns the same log as another client reads it.
func (l *coldLog) as(own *Allowance) *coldLog {
	other := *l
	other.own = own
	return &other
}

// logsReadBy makes all n at once, since the store takes no object while it is being read.
func (r *rig) logsReadBy(own *Allowance, n, segments, batches int) (logs []*coldLog) {
	for range n {
		logs = append(logs, r.evenLog(segments, batches, 256*kib).as(own))
	}
	return logs
}

func (r *rig) blockBytesAsked() (sum int64) {
	for _, g := range r.store.blockRequests() {
		sum += g.length
	}
	return sum
}

func TestAnAllowanceBoundsWhatIsAskedOfTheStoreAtEveryMoment(t *testing.T) {
	for _, c := range []struct {
		rate int64
		logs int
	}{{200 * kib, 1}, {4 * mib, 1}, {4 * mib, 16}} {
		simulate(t, defaultBudget, func(t *testing.T, r *rig) {
			const seconds = 40
			own, began := allowanceOf(c.rate), time.Now()
			var all sync.WaitGroup
			var total int64
			for _, l := range r.logsReadBy(own, c.logs, 2, int(c.rate*seconds/(256*kib))/2/c.logs) {
				total += l.bytes()
				all.Go(func() { l.consumeAll() })
			}
			all.Go(func() {
				for asked := int64(0); asked < total; time.Sleep(100 * time.Millisecond) {
					// A second's worth may be saved up, and one GET is lent.
					most := int64(float64(c.rate)*(time.Since(began).Seconds()+1)) + max(c.rate, 2*mib)
					if asked = r.blockBytesAsked(); asked > most {
						t.Errorf("%+v: %d bytes after %v", c, asked, time.Since(began))
						return
					}
				}
			})
			all.Wait()
			if took := time.Since(began); took > seconds*time.Second*21/20 {
				t.Errorf("%+v: %d seconds' worth took %v", c, seconds, took)
			}
			r.wantEachRangeOnce()
		})
	}
}

func TestASpentAllowanceHoldsBackNobodyElse(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		r.cache.pool.limit.SetRate(100 * mib)
		free := r.evenLog(2, 64, 256*kib)
		slow := free.as(allowanceOf(1))
		slow.consume(0, 4, 256*kib)
		for offset := range int64(124) {
			if _, err := slow.read(4+offset, mib, true); !errors.Is(err, ErrPending) {
				t.Fatalf("a miss got %v", err)
			}
		}
		// These come to the very offsets that the other waits for.
		if stood := free.as(allowanceOf(50*mib)).consume(0, 64, mib); stood > maxWait {
			t.Errorf("a client with an allowance of its own stood still for %v", stood)
		}
		if stood := free.consume(64, 128, mib); stood > maxWait {
			t.Errorf("a client with none stood still for %v", stood)
		}
		if stood := slow.consumeAll(); stood > maxWait {
			t.Errorf("what others had paid for took %v", stood)
		}
		r.wantEachRangeOnce()
	})
}

func TestAClientsWaitsAreBoundedAndLapseOnceItAsksNoMore(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		own := allowanceOf(mib)
		l := r.evenLog(1, 2*maxOwnClaims, 16*kib).as(own)
		own.Spend(60 * mib)
		for offset := range l.manifest.End {
			if _, err := l.read(offset, mib, true); !errors.Is(err, ErrPending) {
				t.Fatalf("a miss got %v", err)
			}
		}
		if its, others := own.claims.Load(), r.cache.claims.Load(); its != maxOwnClaims || others != 0 {
			t.Errorf("it has %d claims, and %d count against others", its, others)
		}
		time.Sleep(time.Hour)
		if _, err := l.reader.LastError(); err != nil || own.claims.Load() != 0 || r.blockBytesAsked() != 0 {
			t.Errorf("%d claims remain, %d bytes were asked for, and the fault is %v", own.claims.Load(), r.blockBytesAsked(), err)
		}
	})
}

func TestALongPollKeepsItsPlaceInLine(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		own := allowanceOf(mib)
		own.Spend(60 * mib)
		began := time.Now()
		var all sync.WaitGroup
		for i, l := range r.logsReadBy(own, 5, 1, 4) {
			all.Go(func() {
				for { // It asks only when woken.
					woken := l.nextWake()
					if _, err := l.read(0, mib, true); err == nil {
						break
					}
					<-woken
				}
				if turn := time.Since(began).Round(time.Second); turn != time.Duration(60+i)*time.Second {
					t.Errorf("number %d was served after %v", i, turn)
				}
			})
			time.Sleep(700 * time.Millisecond)
		}
		all.Wait()
		if own.Waits() != 5 {
			t.Errorf("%d waits were counted", own.Waits())
		}
	})
}

func TestAnAllowancePaysNothingForAFailedDownload(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 8, 256*kib).as(allowanceOf(10 * kib))
		r.store.inject(onBlocks(func(context.Context, *get) error { return errors.New("down") }))
		time.AfterFunc(3*time.Second, func() { r.store.inject(nil) })
		if stood := l.consume(0, 1, mib); stood > 10*time.Second {
			t.Errorf("after an outage of 3 s, a read took %v", stood)
		}
		synctest.Wait()
		if l.own.TrySpend(0) {
			t.Error("the download that worked was free too")
		}
	})
}
