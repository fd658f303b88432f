package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A slice is a few milliseconds of an entry's work, which returns how many bytes it moved.
type slice struct {
	*entry
	work func() (int64, error)
}

// interleave has the entries take slices in turn for so long, and adds a sample to each.
// A first pass is not counted. CPU time is taken over the whole, since a server
// collects garbage during the slices of others too.
func interleave(t *scope, entries []slice, span time.Duration) {
	samples := make([]sample, len(entries))
	for _, e := range entries {
		_, err := e.work()
		t.must(e.server.name, err)
	}
	for i, e := range entries {
		samples[i].cpu = -e.server.cpuTime(t)
	}
	for began := time.Now(); samples[0].bytes == 0 || time.Since(began) < span; {
		for i, e := range entries {
			start := time.Now()
			bytes, err := e.work()
			samples[i].elapsed += time.Since(start)
			samples[i].bytes += bytes
			t.must(e.server.name, err)
		}
	}
	for i, e := range entries {
		samples[i].cpu += e.server.cpuTime(t)
		e.samples = append(e.samples, samples[i])
	}
}

// A comparison is the ratio of a figure between two entries that shared their rounds. Its
// median is that of the rounds' ratios, and low and high enclose the true one, with a
// confidence of 95% if there are six rounds or more.
type comparison struct {
	reading
	base string
}

func compare(e, base *entry, f figure) comparison {
	ratios := make([]float64, len(e.samples))
	for i, s := range e.samples {
		ratios[i] = f.of(s) / f.of(base.samples[i])
	}
	slices.Sort(ratios)
	n, outer := len(ratios), outliers(len(ratios))
	return comparison{reading{
		figure: f, load: e.load, server: e.server.name,
		median: (ratios[(n-1)/2] + ratios[n/2]) / 2, low: ratios[outer], high: ratios[n-1-outer],
	}, base.server.name}
}

// outliers returns how many of n sorted values may be left off each end of a 95% confidence
// interval for their median. Each falls below that as a coin falls, whatever the distribution.
func outliers(n int) (k int) {
	exactly := math.Exp2(-float64(n)) // the chance that k do
	for atMost := exactly; ; k++ {
		exactly *= float64(n-k) / float64(k+1)
		if atMost += exactly; atMost > 0.025 {
			return k
		}
	}
}

func (r *report) comparisons(title string, all []comparison) {
	rows := [][]string{{"Work", "Figure", "Server", "Against", "Ratio", "95% interval"}}
	for _, c := range all {
		rows = append(rows, []string{c.load, c.name, c.server, c.base, fmt.Sprintf("%.3f", c.median), fmt.Sprintf("%.3f–%.3f", c.low, c.high)})
	}
	r.table(title, rows)
}

// wantRatio holds a comparison's median to a bound.
func (r *report) wantRatio(c comparison, b bound) {
	c.unit = "ratio"
	r.targets = append(r.targets, target{reading: c.reading, bound: b})
}
