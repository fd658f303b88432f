package cache

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

var errDown = errors.New("the store is down")

func refuse(context.Context, *get) error { return errDown }

func randomFaults(seed uint64, percent int) storeFault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	delay := func(ctx context.Context, _ *get) error { return pause(ctx, time.Second) }
	faults := []storeFault{refuse, flipBit, cutShort, delay}
	return func(ctx context.Context, g *get) error {
		mu.Lock()
		roll, fault := random.IntN(100), faults[random.IntN(len(faults))]
		mu.Unlock()
		if roll < percent {
			return fault(ctx, g)
		}
		return nil
	}
}

func isCorrupt(err error) bool {
	_, ok := errors.AsType[*segment.CorruptError](err)
	return ok
}

func TestDamageIsReportedAndNeverServedOrKept(t *testing.T) {
	is := func(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }
	for name, c := range map[string]struct {
		suffix string
		fault  storeFault
		want   func(error) bool
	}{
		"flipped block": {".log", flipBit, isCorrupt},
		"short block":   {".log", cutShort, is(io.ErrUnexpectedEOF)},
		"refused block": {".log", refuse, is(errDown)},
		"flipped index": {".meta", flipBit, isCorrupt},
		"short index":   {".meta", cutShort, isCorrupt},
		"flipped page":  {".json", flipBit, isCorrupt},
		"missing page":  {".json", func(context.Context, *get) error { return store.ErrNotFound }, is(store.ErrNotFound)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, defaultBudget, func(t *testing.T, r *rig) {
				const offset = 100 // In the first page.
				l := r.evenLog(200, 1, kib)
				r.store.inject(func(ctx context.Context, g *get) error {
					if strings.HasSuffix(g.key, c.suffix) {
						return c.fault(ctx, g)
					}
					return nil
				})
				_, readErr := l.fetch(offset, mib, true)
				_, lastErr := l.reader.LastError()
				_, _, lookupErr := l.reader.FindTime(t.Context(), l.manifest, 0, offset)
				for _, err := range []error{readErr, lastErr, lookupErr} {
					if !c.want(err) || !strings.Contains(err.Error(), c.suffix) {
						t.Fatalf("got the error %v", err)
					}
				}

				r.store.inject(nil)
				l.consume(offset, offset+1, mib)
				if _, err := l.reader.LastError(); err != nil {
					t.Fatalf("after healing the last error is %v", err)
				}
			})
		})
	}
}

func TestIndexOfAnotherSegmentIsRefused(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(2, 4, kib)
		first, second := path.Join(l.dir, l.manifest.Entries[0].Meta()), path.Join(l.dir, l.manifest.Entries[1].Meta())
		r.store.objects[first], r.store.objects[second] = r.store.objects[second], r.store.objects[first]
		for _, offset := range []int64{0, 4} {
			if _, err := l.fetch(offset, mib, true); !isCorrupt(err) {
				t.Fatalf("offset %d: got the error %v", offset, err)
			}
		}
	})
}

func TestTruncatedObjectIsReadableUpToTheCut(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 64, 256*kib)
		key := path.Join(l.dir, l.manifest.Entries[0].Log())
		r.store.objects[key] = cutRange(r.store.objects[key], 0, l.bytes()-1)
		if _, err := l.fetch(63, mib, true); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("got the error %v", err)
		}
		if longest := l.consume(0, 60, mib); longest >= maxWait {
			t.Fatalf("a reader of the sound part stood still for %v", longest)
		}
	})
}

func TestFailingStoreIsAskedSeldomHoweverOftenReadersPoll(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 64, 64*kib)
		r.store.inject(onBlocks(refuse))
		for range 3000 {
			for offset := range int64(3) {
				if _, err := l.read(offset, mib, true); err == nil {
					t.Fatal("a read succeeded")
				}
			}
			time.Sleep(20 * time.Millisecond)
		}
		if n := len(r.store.blockRequests()); n < 10 || n > 20 {
			t.Fatalf("made %d GETs in a minute", n)
		}
		r.store.inject(nil)
		if longest := l.consumeAll(); longest > 2*maxBackoff {
			t.Fatalf("healing took %v", longest)
		}
	})
}

func TestReadAheadPausesInAnOutageAndResumes(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(2, 512, 256*kib)
		l.consume(0, 16, mib)
		r.store.inject(onBlocks(refuse))
		l.consume(16, 20, mib)
		var offset int64
		for err, next := error(nil), int64(20); err == nil; next, err = l.fetch(offset, mib, true) {
			offset = next
		}
		before := len(r.store.requests())
		for range 20 {
			time.Sleep(maxWait)
			_, _ = l.fetch(offset, mib, true)
		}
		if gets := len(r.store.requests()) - before; gets > 10 {
			t.Fatalf("made %d GETs in 10 s of outage", gets)
		}
		r.store.inject(nil)
		time.Sleep(2 * maxBackoff)

		began, before := time.Now(), len(r.store.requests())
		l.consume(offset, l.manifest.End, mib)
		rate, gets := megabytesPerSecond((l.manifest.End-offset)*256*kib, began), len(r.store.requests())-before
		if rate < 300 || gets > 40 {
			t.Fatalf("from offset %d on: %.0f MB/s in %d GETs", offset, rate, gets)
		}
	})
}

func TestReaderAdvancesThroughThrottling(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		const perSecond = 20
		l := r.evenLog(100, 2, 16*kib)
		var mu sync.Mutex
		served := make(map[int64]int)
		r.store.inject(func(context.Context, *get) error {
			mu.Lock()
			defer mu.Unlock()
			if served[time.Now().Unix()]++; served[time.Now().Unix()] > perSecond {
				return errDown
			}
			return nil
		})
		began := time.Now()
		l.consumeAll()
		took, gets := time.Since(began), len(r.store.requests())
		t.Logf("%d GETs in %v", gets, took)
		if took > 20*time.Second || gets > 600 {
			t.Fatal("200 GETs were needed, and the store allows them in 10 s")
		}
	})
}

func TestStalledStoreHoldsUpOnlyWhatItMustSend(t *testing.T) {
	simulate(t, 8*mib, func(t *testing.T, r *rig) {
		warm, cold := r.evenLog(1, 4, kib), r.evenLog(500, 1, kib)
		warm.consumeAll()
		r.store.inject(stall)
		began := time.Now()
		var lookups sync.WaitGroup
		for offset := range int64(500) {
			if _, err := cold.read(offset, mib, true); !errors.Is(err, ErrPending) {
				t.Fatalf("offset %d: got the error %v", offset, err)
			}
			lookups.Go(func() {
				if _, _, err := cold.reader.FindTime(t.Context(), cold.manifest, 0, offset); !errors.Is(err, ErrClosed) {
					t.Errorf("a lookup ended with %v", err)
				}
			})
		}
		synctest.Wait()
		if next, err := warm.read(0, mib, true); next != 4 || err != nil || time.Since(began) > 0 {
			t.Errorf("cached records: got offset %d and %v after %v", next, err, time.Since(began))
		}
		if n := r.store.running(); n != maxDownloads {
			t.Errorf("%d GETs run, want %d", n, maxDownloads)
		}
		r.cache.Close()
		lookups.Wait()
	})
}

func TestWaitingReadsAreBounded(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 2, kib)
		r.cache.claims.Add(maxClaims - 1)
		defer r.cache.claims.Add(1 - maxClaims)
		_, first := l.read(0, mib, true)
		if _, second := l.read(1, mib, true); !errors.Is(first, ErrPending) || !errors.Is(second, errBusy) {
			t.Fatalf("got the errors %v and %v", first, second)
		}
	})
}

// The rig checks for leaks.
func TestCloseAtAnyMomentLeavesNothingButLiveSpans(t *testing.T) {
	for delay := time.Duration(0); delay < 200*time.Millisecond; delay += 23 * time.Millisecond {
		simulate(t, 16*mib, func(t *testing.T, r *rig) {
			l := r.evenLog(8, 16, 256*kib)
			l.consume(0, 1, mib)
			span, err := l.reader.Read(l.manifest, nil, 0, 1, true)
			if err != nil {
				t.Fatal(err)
			}
			defer span.Release()

			var consumer sync.WaitGroup
			consumer.Go(func() {
				var err error
				for offset := int64(0); err == nil || errors.Is(err, ErrPending); time.Sleep(time.Millisecond) {
					offset, err = l.read(offset, mib, true)
				}
			})
			time.Sleep(delay)
			r.cache.Close()
			consumer.Wait()
			if _, err := l.read(0, mib, true); !errors.Is(err, ErrClosed) {
				t.Errorf("a read after Close: got the error %v", err)
			}
			if !slices.Equal(slices.Concat(span.Chunks()...), slices.Concat(l.batches[0].header, l.batches[0].body)) {
				t.Error("a span changed at Close")
			}
		})
	}
}

func TestAReaderIsClosedWithItsCacheBeforeItsOwnContextSaysSo(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 2, kib)
		l.reader.ctx = context.WithoutCancel(l.reader.ctx)
		r.store.inject(stall)
		var lookup error
		go func() { _, _, lookup = l.reader.FindTime(t.Context(), l.manifest, 0, 0) }()
		synctest.Wait()
		r.cache.Close()
		synctest.Wait()
		_, fault := l.reader.LastError()
		if claim := l.reader.claim(l.manifest, request{}); !errors.Is(lookup, ErrClosed) || !errors.Is(claim, ErrClosed) || fault != nil {
			t.Errorf("a lookup ended with %v, a claim with %v, and the last error is %v", lookup, claim, fault)
		}
	})
}

func TestClosedReaderGivesUpItsClaimsAndReadAhead(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 400, 256*kib)
		l.consume(0, 16, mib)
		if _, err := l.read(399, mib, true); !errors.Is(err, ErrPending) {
			t.Fatalf("got the error %v", err)
		}
		before, running := r.cache.Stats().DownloadedBytes, r.store.running()
		l.reader.Close()
		time.Sleep(time.Second)
		more := r.cache.Stats().DownloadedBytes - before
		if running < 2 || more > int64(running)*mib || r.store.running() > 0 || r.cache.claims.Load() > 0 {
			t.Fatalf("%d GETs brought %d more bytes; %d GETs and %d claims remain", running, more, r.store.running(), r.cache.claims.Load())
		}
	})
}
