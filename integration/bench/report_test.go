package main

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

// measured returns an entry that had these rates, in MB/s.
func measured(rates ...int64) *entry {
	e := &entry{server: &contestant{}}
	for _, rate := range rates {
		e.samples = append(e.samples, sample{bytes: rate * mb, elapsed: time.Second})
	}
	return e
}

func TestTargetsAreJudgedByTheMedian(t *testing.T) {
	for name, c := range map[string]struct {
		want func(*report)
		met  bool
	}{
		"just ahead":  {func(r *report) { r.wantAhead(measured(1, 130, 131), 1.3, measured(100, 900, 99)) }, true},
		"not ahead":   {func(r *report) { r.wantAhead(measured(900, 129, 128), 1.3, measured(100, 1, 101)) }, false},
		"fast enough": {func(r *report) { r.wantRate(measured(300), 300) }, true},
		"too slow":    {func(r *report) { r.wantRate(measured(900, 299, 298), 300) }, false},
		"in time":     {func(r *report) { r.wantWithin(measured(1), time.Second+1) }, true},
		"too late":    {func(r *report) { r.wantWithin(measured(1), time.Second) }, false},
		"under":       {func(r *report) { r.wantUnder("", 63, 64) }, true},
		"not under":   {func(r *report) { r.wantUnder("", 64, 64) }, false},
	} {
		var out strings.Builder
		r := &report{out: &out}
		c.want(r)
		r.wantUnder("one that is met", 0, 1)
		if met := r.judge(); met != c.met || strings.Contains(out.String(), "missed") == c.met {
			t.Errorf("%s: met is %t:\n%s", name, met, &out)
		}
	}
}

func TestRoundsAlternateAndTheFirstAreDropped(t *testing.T) {
	var turns int64
	turn := func(*scope) sample {
		turns++
		return sample{bytes: turns * mb, elapsed: time.Second}
	}
	entries := []*entry{{server: &contestant{}, turn: turn}, {server: &contestant{}, turn: turn}}
	b := &bench{options: options{size: fullSize}}
	newScope(t.Context(), "", io.Discard).do(func(s *scope) { b.alternate(s, entries) })
	for i, want := range []spread{{median: 13, low: 7, high: 19}, {median: 14, low: 8, high: 20}} {
		if got := entries[i].spread(sample.rate); got != want {
			t.Errorf("entry %d has %+v, want %+v", i, got, want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var durations []time.Duration
	for d := range time.Duration(200) {
		durations = append(durations, 200-d)
	}
	got := []time.Duration{percentile(durations, 50), percentile(durations, 99), percentile(durations[:1], 50)}
	if want := []time.Duration{100, 198, 200}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
