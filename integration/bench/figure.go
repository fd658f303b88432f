package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A sample is what one turn measured.
type sample struct {
	bytes    int64 // 0 if the turn only times an event, or counts commits
	commits  int64
	gets     int // that the store was sent
	elapsed  time.Duration
	cpu      time.Duration // the server's
	resident int64         // the server's memory, in bytes

	putsPerMinute float64 // that the store was sent

	// Of each record, from when it was due. Only a turn for latency has them.
	acknowledged, delivered []time.Duration
	// Of each transaction: its commit alone, and all from its beginning.
	committing, whole []time.Duration
}

// String gives the figure by which a turn is best followed as it ends.
func (s sample) String() string {
	f := seconds
	switch {
	case s.delivered != nil:
		f = delivery(99)
	case s.commits > 0:
		f = commitRate
	case s.bytes > 0:
		f = rate
	}
	return fmt.Sprintf("%s %s", digits(f.of(s)), f.unit)
}

// A figure is one thing that can be read from a sample.
type figure struct {
	name, unit string
	of         func(sample) float64
}

func (f figure) String() string { return f.name + ", " + f.unit }

var (
	rate         = figure{"rate", "MB/s", func(s sample) float64 { return float64(s.bytes) / mb / s.elapsed.Seconds() }}
	cpuPerGB     = figure{"CPU", "s/GB", func(s sample) float64 { return s.cpu.Seconds() / (float64(s.bytes) / gb) }}
	commitRate   = figure{"rate", "commits/s", func(s sample) float64 { return float64(s.commits) / s.elapsed.Seconds() }}
	cpuPerCommit = figure{"CPU", "µs each", func(s sample) float64 { return float64(s.cpu.Microseconds()) / float64(s.commits) }}
	seconds      = figure{"time", "s", func(s sample) float64 { return s.elapsed.Seconds() }}
	millis       = figure{"time", "ms", func(s sample) float64 { return s.elapsed.Seconds() * 1000 }}
	memory       = figure{"resident", "MB", func(s sample) float64 { return float64(s.resident) / mb }}
	gets         = figure{"requests", "GETs", func(s sample) float64 { return float64(s.gets) }}
	putRate      = figure{"requests", "PUTs/min", func(s sample) float64 { return s.putsPerMinute }}
	getsPerGB    = figure{"requests", "GETs/GB", func(s sample) float64 { return float64(s.gets) / (float64(s.bytes) / gb) }}
)

func acknowledgement(percent int) figure {
	return latency("ack", percent, func(s sample) []time.Duration { return s.acknowledged })
}

func delivery(percent int) figure {
	return latency("delivery", percent, func(s sample) []time.Duration { return s.delivered })
}

func latency(name string, percent int, of func(sample) []time.Duration) figure {
	return figure{fmt.Sprintf("%s p%d", name, percent), "ms", func(s sample) float64 { return percentile(of(s), percent).Seconds() * 1000 }}
}

// percentile returns the least duration that percent of them do not exceed.
func percentile(durations []time.Duration, percent int) time.Duration {
	rank := (len(durations)*percent + 99) / 100
	return slices.Sorted(slices.Values(durations))[rank-1]
}

// A reading is one figure of one entry, over the rounds that count.
type reading struct {
	figure
	load, server      string
	median, low, high float64
}

func (e *entry) read(f figure) reading {
	var values []float64
	for _, s := range e.samples {
		values = append(values, f.of(s))
	}
	slices.Sort(values)
	n := len(values)
	return reading{figure: f, load: e.load, server: e.server.name, median: (values[(n-1)/2] + values[n/2]) / 2, low: values[0], high: values[n-1]}
}

func (r reading) String() string {
	if r.low == r.high {
		return digits(r.median)
	}
	return fmt.Sprintf("%s (%s–%s)", digits(r.median), digits(r.low), digits(r.high))
}

// digits writes a whole number in full, and any other with three significant digits or more.
func digits(v float64) string {
	if v == math.Trunc(v) {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.*f", max(0, 2-int(math.Floor(math.Log10(math.Abs(v))))), v)
}
