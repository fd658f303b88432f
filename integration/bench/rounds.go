package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A sample is what one turn measured.
type sample struct {
	bytes   int64 // 0 if the turn only times an event, or counts commits
	commits int64
	elapsed time.Duration
	cpu     time.Duration // the server's

	// Of each record, from when it was due. Only a turn for latency has them.
	acknowledged, delivered []time.Duration
	// Of each transaction: its commit alone, and all from its beginning.
	committing, whole []time.Duration
}

func (s sample) seconds() float64  { return s.elapsed.Seconds() }
func (s sample) cpuPerGB() float64 { return s.cpu.Seconds() / (float64(s.bytes) / gb) }

// rate is in MB a second, or else in commits.
func (s sample) rate() float64 {
	return cmp.Or(float64(s.bytes)/mb, float64(s.commits)) / s.elapsed.Seconds()
}

func (s sample) microsPerCommit() float64 { return float64(s.cpu.Microseconds()) / float64(s.commits) }

func (s sample) String() string {
	if s.commits > 0 {
		return fmt.Sprintf("%.0f commits/s", s.rate())
	}
	if s.bytes == 0 {
		return fmt.Sprintf("%.3f s", s.seconds())
	}
	return fmt.Sprintf("%.0f MB/s", s.rate())
}

// An entry is one server under one load: a row of a table.
type entry struct {
	load    string
	server  *contestant
	turn    func(*scope) sample
	samples []sample // of the rounds that count
}

func find(entries []*entry, load string, server *contestant) *entry {
	return entries[slices.IndexFunc(entries, func(e *entry) bool { return e.load == load && e.server == server })]
}

// alternate gives every entry one turn a round, so that the machine's drift
// falls on all alike.
func (b *bench) alternate(t *scope, entries []*entry) { takeTurns(t, entries, b.dropped, b.rounds) }

func takeTurns(t *scope, entries []*entry, dropped, rounds int) {
	for round := range dropped + rounds {
		for _, e := range entries {
			var s sample
			t.within(func(t *scope) { s = e.turn(t) })
			note := " (dropped)"
			if round >= dropped {
				e.samples, note = append(e.samples, s), ""
			}
			t.Logf("round %d%s: %s, %s: %s", round+1, note, e.load, e.server.name, s)
		}
	}
}

// timed settles the machine, and measures work that returns how many bytes it moved.
func (b *bench) timed(t *scope, c *contestant, work func() (int64, error)) sample {
	t.must("settle the machine", settle(b.dir, b.scratchBytes))
	return c.timed(t, work)
}

func (c *contestant) timed(t *scope, work func() (int64, error)) sample {
	cpuBefore, began := c.cpuTime(t), time.Now()
	bytes, err := work()
	elapsed := time.Since(began)
	t.must(c.name, err)
	return sample{bytes: bytes, elapsed: elapsed, cpu: c.cpuTime(t) - cpuBefore}
}

func (c *contestant) cpuTime(t *scope) (total time.Duration) {
	for _, pid := range c.pids {
		used, err := cpuTime(pid)
		t.must("read the CPU time of "+c.name, err)
		total += used
	}
	return total
}

// A spread sums up one figure over the rounds.
type spread struct{ median, low, high float64 }

func (e *entry) spread(figure func(sample) float64) spread {
	var values []float64
	for _, s := range e.samples {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	n := len(values)
	return spread{median: (values[(n-1)/2] + values[n/2]) / 2, low: values[0], high: values[n-1]}
}

func (e *entry) rate() float64 { return e.spread(sample.rate).median }

// transactionMillis returns a percentile of the commits, and of the whole transactions,
// of all rounds together. One round of one producer may have too few for a p99.
func (e *entry) transactionMillis(percent int) (committing, whole float64) {
	var all sample
	for _, s := range e.samples {
		all.committing, all.whole = append(all.committing, s.committing...), append(all.whole, s.whole...)
	}
	return percentile(all.committing, percent).Seconds() * 1000, percentile(all.whole, percent).Seconds() * 1000
}

func (s spread) format(decimals int) string {
	return fmt.Sprintf("%.*f (%.*f–%.*f)", decimals, s.median, decimals, s.low, decimals, s.high)
}

// percentile returns the least duration that percent of them do not exceed.
func percentile(durations []time.Duration, percent int) time.Duration {
	rank := (len(durations)*percent + 99) / 100
	return slices.Sorted(slices.Values(durations))[rank-1]
}
