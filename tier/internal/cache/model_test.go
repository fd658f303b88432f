package cache

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

var padding = noise(0, 3*frameBytes)

// raggedLog has batches that straddle frames, timestamps out of order or absent,
// and gaps between batches, blocks and segments. It also returns each record.
func (r *rig) raggedLog(random *rand.Rand, segments int) (*coldLog, []segment.Hit) {
	l, offset := r.newLog(), int64(0)
	var all []segment.Hit
	gap := func() int64 { return max(0, random.Int64N(16)-12) }
	for range segments {
		for range 1 + random.IntN(5) {
			offset += gap()
			records := make([]record.Record, 1+random.IntN(3))
			for i := range records {
				size := random.IntN(50)
				if random.IntN(10) == 0 {
					size = frameBytes - random.IntN(300) // The next header may lie in two frames.
				}
				timestamp := max(record.NoTimestamp, offset+random.Int64N(60)-30)
				records[i] = record.Record{Timestamp: timestamp, Value: padding[random.IntN(frameBytes):][:size]}
				all = append(all, segment.Hit{Offset: offset + int64(i), Timestamp: timestamp, Epoch: int32(offset / 100)})
			}
			l.add(record.Build(record.None, nil, records...), offset, random.IntN(3) == 0)
			offset += int64(len(records))
		}
		offset += gap()
		l.roll(offset)
	}
	return l, all
}

func TestEveryOffsetReadsBackAcrossPagesAndSegments(t *testing.T) {
	for _, budget := range []int64{200 * kib, defaultBudget} {
		simulate(t, budget, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(1, uint64(budget)))
			l, _ := r.raggedLog(random, 260)
			if len(l.manifest.Entries) == 260 {
				t.Fatal("the manifest has no page")
			}
			for _, offset := range random.Perm(int(l.manifest.End) + 1) {
				if _, err := l.fetch(int64(offset), random.IntN(2*kib), random.IntN(2) == 0); err != nil {
					t.Fatalf("offset %d: %v", offset, err)
				}
			}
			l.consume(0, l.batches[len(l.batches)-1].header.NextOffset(), 64*kib)
		})
	}
}

func TestConsumersReadTheModelThroughAnyFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		budget := rapid.Int64Range(200*kib, 2*mib).Draw(t, "budget")
		consumers := rapid.IntRange(1, 6).Draw(t, "consumers")
		faultPercent := rapid.IntRange(0, 20).Draw(t, "faultPercent")
		rapid.SyncTest(t, func(t *rapid.T) {
			r, random := newRig(t, budget, time.Millisecond, 0), rand.New(rand.NewPCG(seed, 0))
			l, records := r.raggedLog(random, 15)
			r.store.inject(randomFaults(seed, faultPercent))
			end, done := records[len(records)-1].Offset+1, make(chan struct{})
			for range consumers {
				from, maxBytes := random.Int64N(end), random.IntN(2*frameBytes)
				go func() { l.consume(from, end, maxBytes); done <- struct{}{} }()
			}
			for range consumers {
				<-done
			}
		})
	})
}

func TestLookupsByTimeEqualAScan(t *testing.T) {
	for seed, segments := range []int{1, 2, 5, 20, 260} {
		simulate(t, mib, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			l, records := r.raggedLog(random, segments)
			for range 200 {
				timestamp, minOffset := random.Int64N(l.manifest.End+40), random.Int64N(l.manifest.End+2)
				var first, newest segment.Hit
				var hasFirst, hasNewest bool
				for _, rec := range records {
					if rec.Offset >= minOffset && !hasFirst && rec.Timestamp >= timestamp {
						first, hasFirst = rec, true
					}
					if rec.Offset >= minOffset && (!hasNewest || rec.Timestamp > newest.Timestamp) {
						newest, hasNewest = rec, true
					}
				}
				if got, ok, err := l.reader.FindTime(t.Context(), l.manifest, timestamp, minOffset); got != first || ok != hasFirst || err != nil {
					t.Fatalf("time %d from offset %d: got %+v, %t, %v; want %+v, %t", timestamp, minOffset, got, ok, err, first, hasFirst)
				}
				if got, ok, err := l.reader.FindNewest(t.Context(), l.manifest, minOffset); got != newest || ok != hasNewest || err != nil {
					t.Fatalf("newest from offset %d: got %+v, %t, %v; want %+v, %t", minOffset, got, ok, err, newest, hasNewest)
				}
			}
		})
	}
}

func TestLookupAmongThousandsOfSegmentsCostsAFewGets(t *testing.T) {
	simulate(t, defaultBudget, func(t *testing.T, r *rig) {
		l := r.newLog()
		for offset := range int64(5000) {
			l.add(record.Build(record.None, nil, record.Record{Timestamp: 10 * offset}), offset, false)
			l.roll(offset + 1)
		}
		if _, ok, err := l.reader.FindTime(t.Context(), l.manifest, math.MaxInt64, 0); ok || err != nil || len(r.store.requests()) > 0 {
			t.Fatalf("a future time: got %t and %v after %d GETs", ok, err, len(r.store.requests()))
		}
		if hit, _, err := l.reader.FindTime(t.Context(), l.manifest, 24995, 0); hit.Offset != 2500 || err != nil {
			t.Fatalf("a time in the middle: got %+v and %v", hit, err)
		}
		if hit, _, err := l.reader.FindNewest(t.Context(), l.manifest, 0); hit.Offset != 4999 || err != nil {
			t.Fatalf("the newest: got %+v and %v", hit, err)
		}
		if n := len(r.store.requests()); n != 5 {
			t.Fatalf("made %d GETs, want one page, two indexes and two blocks", n)
		}
	})
}

func TestDownloadOutlivesTheLookupThatBeganIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, defaultBudget, 2*time.Second, 0)
		l := r.evenLog(1, 4, kib)
		for attempt := 0; ; attempt++ {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			_, ok, err := l.reader.FindTime(ctx, l.manifest, 0, 0)
			cancel()
			if ok {
				break
			}
			if !errors.Is(err, context.DeadlineExceeded) || attempt > 20 {
				t.Fatalf("attempt %d: %v", attempt, err)
			}
		}
		r.wantEachRangeOnce()
		if _, err := l.reader.LastError(); err != nil {
			t.Fatalf("the caller's timeout counts as a fault: %v", err)
		}
	})
}
