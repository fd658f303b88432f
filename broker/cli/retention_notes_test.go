package cli

import (
	"slices"
	"testing"

	"github.com/firn/firn/broker/internal/forecast"
)

func TestASilentFollowerCastsDoubtOnlyOnGivingUpTheBucket(t *testing.T) {
	for discards, want := range map[bool][]string{false: nil, true: {"It may delete whatever broker 2 lacks on disk; it gave no forecast."}} {
		f := forecast.Merge("orders", 1, []forecast.Report{
			{Broker: forecast.Broker{ID: 1}, Stricter: true, Discards: discards, Replicas: []forecast.Replica{{Leader: true}}},
			{Broker: forecast.Broker{ID: 2, Error: "no answer"}},
		})
		if got := lossWarnings(f, "It"); !slices.Equal(got, want) {
			t.Errorf("discarding %v: got %q, want %q", discards, got, want)
		}
	}
}
