package main

import (
	"math/rand/v2"
	"testing"
)

func TestTheIntervalOfAMedianIsTheSignTests(t *testing.T) {
	for n, want := range map[int]int{1: 0, 6: 0, 8: 0, 9: 1, 12: 2, 21: 5, 30: 9, 100: 39} {
		if got := outliers(n); got != want {
			t.Errorf("%d of %d are left off each end, want %d", got, n, want)
		}
	}
}

func TestPairedRoundsTellThreePerCentFromADriftingMachine(t *testing.T) {
	for _, c := range []struct {
		cost, noise float64
		met         bool
	}{{0.01, 0.01, true}, {0.04, 0.01, false}} {
		random := rand.New(rand.NewPCG(1, 2))
		var without, with []int64
		for range 21 {
			speed := 1e4 + 1e4*random.Float64()
			without, with = append(without, int64(speed)), append(with, int64(speed*(1-c.cost+c.noise*random.NormFloat64())))
		}
		var r report
		r.wantRatio(compare(measured(with...), measured(without...), rate), atLeast(1-aclCost))
		if got := r.targets[0]; got.met() != c.met {
			t.Errorf("%+v: the ratio is %v", c, got.reading)
		}
	}
}
