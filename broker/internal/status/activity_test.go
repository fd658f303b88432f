package status

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

func TestARecorderKeepsTheLatestAndSparesAQuietBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalled, pending, looks atomic.Int64
		began := time.Now()
		r := Record(Gauges{
			Engine: func() tier.Stats { return tier.Stats{CacheHits: 7} },
			Store: func() store.Stats {
				return store.Stats{Requests: []store.RequestCount{{Op: "put", Result: "stalled", Count: stalled.Load()}, {Op: "get", Result: "not_found", Count: 3}}}
			},
			Backlog: func() (tier.Amount, time.Time) {
				looks.Add(1)
				return tier.Amount{Segments: int(min(1, pending.Load())), Bytes: pending.Load()}, began
			},
		})
		defer r.Close()
		pass := func(intervals int) []Sample {
			time.Sleep(time.Duration(intervals) * SampleInterval)
			synctest.Wait()
			return r.Activity().Samples
		}

		if samples := pass(SamplesKept - 1); len(samples) != SamplesKept-1 || samples[0] != (Sample{}) || looks.Load() != SamplesKept/quietLooks {
			t.Fatalf("a quiet broker has %d samples, the first %+v, after %d looks", len(samples), samples[0], looks.Load())
		}
		stalled.Add(2)
		pending.Store(50)
		samples := pass(3)
		want := [4]Sample{{}, {Traffic{StoreRequests: 2, StoreFailures: 2}, 50, 600}, {Traffic{}, 50, 605}, {Traffic{}, 50, 610}}
		if len(samples) != SamplesKept || [4]Sample(samples[SamplesKept-4:]) != want {
			t.Errorf("%d samples end in %+v", len(samples), samples[len(samples)-4:])
		}
		if total := r.Activity().Total; total != (Traffic{CacheHits: 7, StoreRequests: 5, StoreFailures: 2}) {
			t.Errorf("the total is %+v", total)
		}
	})
}
