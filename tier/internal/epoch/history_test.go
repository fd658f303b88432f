package epoch_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier/internal/epoch"
)

// drawLog returns the epoch of each offset of a log, and its history.
func drawLog(t *rapid.T) (log []int32, h epoch.History) {
	current := int32(0)
	for offset, step := range rapid.SliceOf(rapid.SampledFrom([]int32{0, 0, 1, 3})).Draw(t, "steps") {
		current += step
		log, h = append(log, current), h.Extend(current, int64(offset))
	}
	return log, h
}

func TestATrimmedHistoryKnowsTheOffsetsThatAreLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, whole := drawLog(t)
		end := rapid.IntRange(0, len(log)).Draw(t, "end")
		start := rapid.IntRange(0, end).Draw(t, "start")
		h := whole.Before(int64(end)).From(int64(start))
		for offset := start; offset < end; offset++ {
			if got := h.At(int64(offset)); got != log[offset] {
				t.Fatalf("%v gives epoch %d for offset %d, want %d", h, got, offset, log[offset])
			}
		}
		kept, last := 0, int32(epoch.None)
		if end > 0 {
			kept, last = len(slices.Compact(slices.Clone(log[min(start, end-1):end]))), log[end-1]
		}
		if len(h) != kept || h.Last() != last || h.At(-1) != epoch.None {
			t.Fatalf("got %v, want %d entries that end in epoch %d", h, kept, last)
		}
	})
}

func TestEndMatchesAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, h := drawLog(t)
		for asked := range h.Last() + 3 {
			wantEpoch, wantEnd := asked, int64(0)
			for _, e := range log {
				if e <= asked {
					wantEpoch, wantEnd = e, wantEnd+1
				}
			}
			if e, end := h.End(asked, int64(len(log))); e != wantEpoch || end != wantEnd {
				t.Fatalf("%v: End(%d) = %d, %d; want %d, %d", h, asked, e, end, wantEpoch, wantEnd)
			}
		}
	})
}

func TestASharedHistoryNeverChanges(t *testing.T) {
	shared := append(make(epoch.History, 0, 8), epoch.Entry{Epoch: 1}, epoch.Entry{Epoch: 2, Start: 10})
	longer := shared.Extend(3, 20)
	shared.Extend(4, 21)
	shared.Before(10).Extend(5, 10)
	if want := (epoch.History{{Epoch: 1}, {Epoch: 2, Start: 10}, {Epoch: 3, Start: 20}}); !slices.Equal(longer, want) || !slices.Equal(shared, want[:2]) {
		t.Fatalf("got %v and %v", shared, longer)
	}
	if got := shared.Extend(1, 30); !slices.Equal(got, shared) {
		t.Fatalf("an earlier epoch gives %v", got)
	}
}
