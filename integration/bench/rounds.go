package main

import (
	"slices"
	"time"
)

// An entry is one server under one load: a row of a table.
type entry struct {
	load    string
	server  *contestant
	turn    func(*scope) sample
	samples []sample // of the rounds that count
}

// once returns an entry for what is measured a single time.
func once(load string, server *contestant, s sample) *entry {
	return &entry{load: load, server: server, samples: []sample{s}}
}

func find(entries []*entry, load string, server *contestant) *entry {
	return entries[slices.IndexFunc(entries, func(e *entry) bool { return e.load == load && e.server == server })]
}

// alternate gives every entry one turn a round, so that the machine's drift
// falls on all alike.
func (b *bench) alternate(t *scope, entries []*entry) { takeTurns(t, entries, b.dropped, b.rounds) }

// alternateFew is for turns that take many seconds, such as those in which a JVM starts.
func (b *bench) alternateFew(t *scope, entries []*entry) {
	takeTurns(t, entries, min(b.dropped, 1), b.faultRounds)
}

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
