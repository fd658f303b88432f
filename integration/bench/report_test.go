package main

import (
	"encoding/xml"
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
		"just ahead":  {func(r *report) { r.wantOf(measured(1, 130, 131), rate, atLeast(1.3), measured(100, 900, 99)) }, true},
		"not ahead":   {func(r *report) { r.wantOf(measured(900, 129, 128), rate, atLeast(1.3), measured(100, 1, 101)) }, false},
		"just under":  {func(r *report) { r.wantOf(measured(50), rate, atMost(0.5), measured(100)) }, true},
		"not under":   {func(r *report) { r.wantOf(measured(51), rate, atMost(0.5), measured(100)) }, false},
		"of nothing":  {func(r *report) { r.wantOf(measured(0), rate, atMost(0.5), measured(0)) }, false},
		"fast enough": {func(r *report) { r.want(measured(300), rate, atLeast(300)) }, true},
		"too slow":    {func(r *report) { r.want(measured(900, 299, 298), rate, atLeast(300)) }, false},
	} {
		var out strings.Builder
		r := &report{out: &out}
		c.want(r)
		r.want(measured(1), seconds, atMost(1))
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
	for i, want := range []string{"13 (7–19)", "14 (8–20)"} {
		if got := entries[i].read(rate).String(); got != want {
			t.Errorf("entry %d has %s, want %s", i, got, want)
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

func TestFiguresHaveThreeDigitsOrMore(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 2: "2", 0.012345: "0.0123", 1.2345: "1.23", 98.76: "98.8", 1234.6: "1235"} {
		if got := digits(v); got != want {
			t.Errorf("%g is written %s, want %s", v, got, want)
		}
	}
}

func TestTheChartShowsGainsWhicheverWayAFigureRuns(t *testing.T) {
	var r report
	r.wantOf(measured(300), rate, atLeast(2), measured(100))
	r.wantOf(measured(25), rate, atMost(0.1), measured(100))
	r.wantOf(measured(700), rate, atLeast(1), measured(100))
	r.targets[0].charted, r.targets[1].charted, r.targets[1].load = true, true, "<b> & c"
	var svg struct {
		Texts []string `xml:"text"`
		Paths []struct {
			Stroke string `xml:"stroke,attr"`
		} `xml:"path"`
	}
	if err := xml.Unmarshal(chart(r.targets, "a machine"), &svg); err != nil {
		t.Fatal(err)
	}
	rows := svg.Texts[len(svg.Texts)-4:]
	if rows[1] != "3 ×" || !strings.HasPrefix(rows[2], "<b> & c") || rows[3] != "4 ×" {
		t.Errorf("the rows are %q", rows)
	}
	if paths := svg.Paths[len(svg.Paths)-4:]; paths[0].Stroke == paths[2].Stroke {
		t.Error("a miss looks like a target that is met")
	}
}
