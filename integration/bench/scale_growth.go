package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A scale is the usual size of something, and a large one.
type scale [2]int

// work is how many times the usual size the large one is.
func (s scale) work() float64 { return float64(s[1]) / float64(s[0]) }

// timeForWork bounds the growth of a time. One that is in exact proportion to the work
// would miss half the time without a margin.
func (s scale) timeForWork() bound { return atMost(1.25 * s.work()) }

var coreShare = figure{"CPU", "% of a core", func(s sample) float64 { return 100 * s.cpu.Seconds() / s.elapsed.Seconds() }}

// A growth holds what is measured at both sizes of a scale. One turn of such a
// scenario gives samples to several rows.
type growth struct {
	scale
	unit    string
	report  *report
	firn    contestant
	entries []*entry
}

func (b *bench) growthOf(s scale, unit string) *growth {
	return &growth{scale: s, unit: unit, report: &b.report, firn: contestant{name: "Firn"}}
}

// entry returns the row of a measure at a size, which it makes at first need.
func (g *growth) entry(measure string, size int) *entry {
	load := fmt.Sprintf("%s, %s %s", measure, humanize.Comma(int64(size)), g.unit)
	if !slices.ContainsFunc(g.entries, func(e *entry) bool { return e.load == load }) {
		g.entries = append(g.entries, &entry{load: load, server: &g.firn})
	}
	return find(g.entries, load, &g.firn)
}

func (g *growth) add(t *scope, measure string, size int, s sample) {
	e := g.entry(measure, size)
	e.samples = append(e.samples, s)
	t.Logf("measured: %s", e.load)
}

// A gauge is a measure, and the figure by which it is read.
type gauge struct {
	measure string
	figure
}

// table prints a row for each gauge, and a column for each size.
func (g *growth) table(title string, gauges ...gauge) {
	rows := [][]string{{"Measure", "Figure"}}
	for _, size := range g.scale {
		rows[0] = append(rows[0], humanize.Comma(int64(size))+" "+g.unit)
	}
	for _, m := range gauges {
		row := []string{m.measure, m.String()}
		for _, size := range g.scale {
			row = append(row, g.entry(m.measure, size).read(m.figure).String())
		}
		rows = append(rows, row)
	}
	g.report.table(title, rows)
}

// want holds a gauge at the large size to a bound.
func (g *growth) want(m gauge, b bound) { g.report.want(g.entry(m.measure, g.scale[1]), m.figure, b) }

// wantRatio holds each gauge at the large size to a multiple of itself at the usual one.
func (g *growth) wantRatio(b bound, gauges ...gauge) {
	for _, m := range gauges {
		g.report.wantOf(g.entry(m.measure, g.scale[1]), m.figure, b, g.entry(m.measure, g.scale[0]))
	}
}

// watchIdle leaves the processes alone for a span. It returns the most CPU time that
// one of them used, and the most memory that one then holds.
func watchIdle(t *scope, span time.Duration, pids ...int) (most sample) {
	used := func(pid int) time.Duration { return (&contestant{name: "Firn", pids: []int{pid}}).cpuTime(t) }
	before, began := make([]time.Duration, len(pids)), time.Now()
	for i, pid := range pids {
		before[i] = used(pid)
	}
	time.Sleep(span)
	for i, pid := range pids {
		most.cpu, most.resident = max(most.cpu, used(pid)-before[i]), max(most.resident, resident(t, pid, residentNow))
	}
	most.elapsed = time.Since(began)
	return most
}

func since(began time.Time) sample { return sample{elapsed: time.Since(began)} }
