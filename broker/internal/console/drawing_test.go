package console

import (
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/status"
)

func TestABarPutsEveryOffsetAndPinInItsPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		end := rapid.Int64Range(0, 1<<40).Draw(t, "end")
		upTo := func(most int64, name string) int64 { return rapid.Int64Range(0, most).Draw(t, name) }
		start := upTo(end, "log start")
		tiered := max(start, upTo(end, "tiered end"))
		log := status.LogState{LogStart: start, Local: status.Extent{Start: upTo(tiered, "local start"), End: end}, Remote: status.Extent{Start: start, End: tiered}}
		offset := upTo(end+5, "offset")
		p := partition{status.PartitionState{Log: &log}, []position{{Committed: offset, Label: "A"}}}
		b := p.Bar()

		next, x, pin := start, 0.0, b.Pins[0].X
		for _, s := range b.Stretches {
			if s.First != next || s.X != x || s.Width < thinnest {
				t.Fatalf("%+v does not follow on at %d, %v", s, next, x)
			}
			for _, o := range []int64{s.First, s.Last} {
				if o >= log.Local.Start != (s.Place != "bucket") || o < tiered != (s.Place != "local") {
					t.Errorf("offset %d is not in %q", o, s.Place)
				}
			}
			if s.First <= offset && offset <= s.Last && (pin < s.X || pin > s.X+s.Width) {
				t.Errorf("the pin at %v is outside %+v", pin, s)
			}
			next, x = s.Last+1, x+s.Width
		}
		if next != end || start < end && math.Abs(x-100) > 1e-6 || pin < 0 || pin > 100 {
			t.Errorf("the bar is %+v", b)
		}
	})
}

func TestPinsThatTouchShareALabel(t *testing.T) {
	log := &status.LogState{Local: status.Extent{End: 100}}
	b := partition{status.PartitionState{Log: log}, []position{{Committed: 100, Label: "A"}, {Committed: 50, Label: "B"}, {Committed: 99, Label: "C"}}}.Bar()
	if want := []pin{{50, "B"}, {99, "CA"}, {100, ""}}; !reflect.DeepEqual(b.Pins, want) {
		t.Errorf("got %v, want %v", b.Pins, want)
	}
}

func TestAnOfflineLogIsDrawnInTheBucket(t *testing.T) {
	b := partition{PartitionState: status.PartitionState{Log: &status.LogState{LogStart: 5, Remote: status.Extent{Start: 5, End: 9}}}}.Bar()
	if want := []stretch{{"bucket", 5, 8, 0, 100}}; !reflect.DeepEqual(b.Stretches, want) {
		t.Errorf("got %v, want %v", b.Stretches, want)
	}
}

func TestPlotsLineBrokersUpFromNow(t *testing.T) {
	sample := func(lag, hits, misses int64) status.Sample {
		return status.Sample{Traffic: status.Traffic{CacheHits: hits, CacheMisses: misses}, UploadLagSeconds: lag}
	}
	h := history{IntervalSeconds: 5}
	h.add([]status.Sample{sample(30, 0, 0), sample(60, 0, 1)})
	h.add([]status.Sample{sample(0, 2, 0), sample(120, 0, 0), sample(6, 1, 0)})
	plots := h.Plots()
	for i, want := range map[int]plot{
		0: {"Upload lag", "1m", "2m", 12, "M9 100V100h1V0h1V50h1V100"},
		5: {"Cache hit rate", "50%", "100%", 12, "M9 100V0h1V100M11 100V50h1V100"},
	} {
		if plots[i] != want {
			t.Errorf("got %+v, want %+v", plots[i], want)
		}
	}
}
