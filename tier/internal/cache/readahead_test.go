package cache

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

func TestSeekFetchesOneBlock(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.evenLog(3, 256, 64*kib)
		seeks := []int64{300, 17, 700, 511}
		for _, offset := range seeks {
			l.consume(offset, offset+1, mib)
			l.consume(offset, offset+1, mib) // A repeated fetch proves nothing.
		}
		time.Sleep(time.Minute)
		gets := r.store.blockRequests()
		if len(gets) != len(seeks) || slices.ContainsFunc(gets, func(g get) bool { return g.length > segment.BlockBytes }) {
			t.Fatalf("%d seeks made these GETs: %v", len(seeks), gets)
		}
		if s := r.cache.Stats(); s.Hits != 4 || s.Misses != 4 || s.Bytes > 5*mib || len(r.store.requests()) != 4+3 {
			t.Fatalf("got %+v after %d GETs", s, len(r.store.requests()))
		}
	})
}

func TestOneReaderOutrunsAConnectionManyTimes(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l, began := r.evenLog(4, 512, 256*kib), time.Now()
		l.consumeAll()
		rate, gets := megabytesPerSecond(l.bytes(), began), len(r.store.requests())
		t.Logf("%.0f MB/s in %d GETs", rate, gets)
		if rate < 450 || int64(gets) > l.bytes()/(8*mib) {
			t.Fatal("want at least 450 MB/s, and 8 MiB a GET")
		}
		r.wantEachRangeOnce()
	})
}

func TestGetsOverlapAcrossSegmentEnds(t *testing.T) {
	for name, c := range map[string]struct{ segments, batches, batchBytes int }{
		"4 MiB": {24, 16, 256 * kib},
		"tiny":  {600, 2, kib},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, defaultBudget, func(t *testing.T, r *rig) {
				l, began := r.evenLog(c.segments, c.batches, c.batchBytes), time.Now()
				l.consumeAll()
				// Without overlap each segment takes two round trips.
				took := time.Since(began)
				t.Logf("%d segments in %v", c.segments, took)
				if limit := 300*time.Millisecond + time.Duration(c.segments)*r.store.latency/8; took > limit {
					t.Fatalf("want at most %v", limit)
				}
				r.wantEachRangeOnce()
			})
		})
	}
}

func TestSlowStoreDownloadsEachRangeOnce(t *testing.T) {
	for _, latency := range []time.Duration{2 * time.Second, cursorLife + time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, defaultBudget, latency, 0)
			l := r.evenLog(3, 64, 256*kib)
			var consumers sync.WaitGroup
			for range 3 {
				consumers.Go(func() { l.consumeAll() })
			}
			consumers.Wait()
			r.wantEachRangeOnce()
		})
	}
}

func TestWhatFitsIsReadAgainFromMemory(t *testing.T) {
	simulate(t, 64*mib, func(_ *testing.T, r *rig) {
		l := r.evenLog(3, 64, 256*kib)
		l.consumeAll()
		l.consumeAll()
		r.wantEachRangeOnce()
	})
}

func TestNoneOfFiftyPartitionsStarves(t *testing.T) {
	for _, budget := range []int64{16 * mib, defaultBudget} {
		simulate(t, budget, func(t *testing.T, r *rig) {
			logs := make([]*coldLog, 50)
			for i := range logs {
				logs[i] = r.evenLog(2, 64, 64*kib)
			}
			began, took := time.Now(), make([]time.Duration, len(logs))
			var consumers sync.WaitGroup
			for i, l := range logs {
				consumers.Go(func() {
					if longest := l.consumeAll(); longest > 250*time.Millisecond {
						t.Errorf("%s stood still for %v", l.dir, longest)
					}
					took[i] = time.Since(began)
				})
			}
			consumers.Wait()
			total := 50 * logs[0].bytes()
			rate, downloaded := megabytesPerSecond(total, began), r.cache.Stats().DownloadedBytes
			t.Logf("%.0f MB/s, done after %v to %v, downloaded %d of %d", rate, slices.Min(took), slices.Max(took), downloaded, total)
			if rate < 400 || slices.Max(took) > 3*slices.Min(took) || downloaded > total*11/10 {
				t.Fatal("want 400 MB/s, like shares, and little downloaded twice")
			}
		})
	}
}

func TestReaderThatStopsGivesUpItsWindow(t *testing.T) {
	simulate(t, 64*mib, func(t *testing.T, r *rig) {
		idle, busy := r.evenLog(1, 400, 256*kib), r.evenLog(1, 600, 256*kib)
		idle.consume(0, 80, mib)
		began := time.Now()
		busy.consumeAll()
		if rate := megabytesPerSecond(busy.bytes(), began); rate < 100 {
			t.Fatalf("beside a stopped reader another made %.0f MB/s", rate)
		}

		time.Sleep(cursorLife + time.Second)
		busy.consume(0, 300, mib)
		if wasted := r.cache.Stats().WastedBytes; wasted < 32*mib {
			t.Fatalf("only %d bytes of the stopped reader's window were evicted", wasted)
		}
		idle.consume(80, 120, mib)
	})
}

func TestScatteredReadersAllAdvanceInATinyCache(t *testing.T) {
	const readers, stride = 200, 32 // Two blocks each.
	for _, maxBytes := range []int{mib, 200 * kib} {
		simulate(t, readers*stride*64*kib/100, func(t *testing.T, r *rig) {
			l := r.evenLog(4, readers*stride/4, 64*kib)
			var consumers sync.WaitGroup
			for i := range int64(readers) {
				consumers.Go(func() {
					if longest := l.consume(i*stride, i*stride+16, maxBytes); longest > 5*time.Second {
						t.Errorf("reader %d stood still for %v", i, longest)
					}
				})
			}
			consumers.Wait()
			if downloaded := r.cache.Stats().DownloadedBytes; downloaded > readers*mib*3/2 {
				t.Fatalf("downloaded %d MiB to read %d", downloaded/mib, readers)
			}
		})
	}
}

func TestHeldSpansStayIntactAndWithinTheBudget(t *testing.T) {
	simulate(t, 4*mib, func(t *testing.T, r *rig) {
		l := r.evenLog(1, 80, 256*kib)
		for _, offset := range []int64{0, 20, 40} {
			l.consume(offset, offset+1, mib)
			span, err := l.reader.Read(l.manifest, nil, offset, mib, true)
			if err != nil {
				t.Fatal(err)
			}
			before := slices.Concat(span.Chunks()...)
			time.AfterFunc(time.Minute, func() {
				if !slices.Equal(before, slices.Concat(span.Chunks()...)) {
					t.Errorf("the span at %d changed while it was held", offset)
				}
				span.Release()
			})
		}
		if _, err := l.fetch(60, mib, true); !errors.Is(err, ErrPending) {
			t.Fatalf("with all memory held by spans: got %v", err)
		}
		l.consume(60, 80, mib)
	})
}

func TestTheCacheIsStarvedBySpansAndNotByDownloads(t *testing.T) {
	for spans, want := range map[int64]bool{1: false, 3: true} {
		simulate(t, 4*mib, func(t *testing.T, r *rig) {
			l := r.evenLog(1, 80, 256*kib)
			for i := range spans {
				l.consume(8*i, 8*i+1, mib)
				span, err := l.reader.Read(l.manifest, nil, 8*i, mib, true)
				if err != nil {
					t.Fatal(err)
				}
				defer span.Release()
			}
			r.store.rate = kib
			for offset := int64(32); offset < 80; offset += 8 {
				if _, err := l.read(offset, mib, true); !errors.Is(err, ErrPending) {
					t.Fatalf("at %d: got %v", offset, err)
				}
			}
			time.Sleep(time.Second)
			r.cache.pool.mu.Lock()
			waiting := len(r.cache.pool.queue)
			r.cache.pool.mu.Unlock()
			if got := r.cache.Starved(); waiting == 0 || got != want {
				t.Errorf("with %d spans out and %d blocks waiting, starved is %v", spans, waiting, got)
			}
		})
	}
}

func TestBatchLargerThanTheBudgetIsServedAlone(t *testing.T) {
	simulate(t, mib, func(_ *testing.T, r *rig) {
		small, large := r.evenLog(2, 8, 64*kib), r.evenLog(2, 2, 3*mib)
		r.budget = 3*mib + 64*kib // One such block, and the index.
		var consumers sync.WaitGroup
		consumers.Go(func() { small.consumeAll() })
		consumers.Go(func() { large.consumeAll() })
		consumers.Wait()
	})
}

func TestReaderAdvancesWhenNoPageFitsInTheIndex(t *testing.T) {
	simulate(t, 64*kib, func(_ *testing.T, r *rig) { r.evenLog(200, 2, kib).consumeAll() })
}

// A fetch takes what is ready from many partitions, and holds it all until the
// answer has been sent.
func TestOneConsumerOfManyPartitionsAdvancesOnAll(t *testing.T) {
	for _, budget := range []int64{8 * mib, defaultBudget} {
		simulate(t, budget, func(t *testing.T, r *rig) {
			logs, offsets := make([]*coldLog, 20), make([]int64, 20)
			for i := range logs {
				logs[i] = r.evenLog(2, 16, 256*kib)
			}
			began, end := time.Now(), logs[0].manifest.End
			for slices.Min(offsets) < end {
				var answer []record.Span
				for i, l := range logs {
					span, err := l.reader.Read(l.manifest, nil, offsets[i], mib, len(answer) == 0)
					if err != nil && !errors.Is(err, ErrPending) || time.Since(began) > time.Minute {
						t.Fatalf("at the offsets %v: %v", offsets, err)
					}
					if span.Len() > 0 {
						answer = append(answer, span.Span)
						offsets[i] += int64(span.Len() / l.batches[0].header.Size())
					}
				}
				time.Sleep(time.Duration(1+len(answer)) * time.Millisecond)
				for _, span := range answer {
					span.Release()
				}
			}
			total := 20 * logs[0].bytes()
			rate, downloaded := megabytesPerSecond(total, began), r.cache.Stats().DownloadedBytes
			t.Logf("%.0f MB/s, downloaded %d of %d", rate, downloaded, total)
			if rate < 200 || downloaded > total*11/10 {
				t.Fatal("want 200 MB/s, and little downloaded twice")
			}
		})
	}
}
