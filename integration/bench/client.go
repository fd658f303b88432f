package main

import (
	"slices"

	"github.com/firn/firn/integration/internal/harness"
)

// client measures the rates that an application sees through franz-go. It has no
// targets, since on a small machine the client takes most of the CPU.
func (b *bench) client(t *scope) {
	var produce, consume []*entry
	for _, c := range b.primedContestants(t).brokers() {
		stored := newStream(t, c)
		records, err := stored.flood(harness.Context(t), stored.producer(t), b.turnBytes, harness.Patience)
		t.must("fill a topic of "+c.name, err)
		produce = append(produce, &entry{load: "franz-go produce", server: c, turn: func(t *scope) sample { return b.floodTurn(t, c) }})
		consume = append(consume, &entry{load: "franz-go consume", server: c, turn: func(t *scope) sample { return b.drainTurn(t, stored, records) }})
	}
	entries := slices.Concat(produce, consume)
	b.alternate(t, entries)
	b.report.figures("Throughput with franz-go", entries, rate, cpuPerGB)
}

func (b *bench) floodTurn(t *scope, c *contestant) sample {
	s := newStream(t, c)
	producer := s.producer(t)
	return b.timed(t, c, func() (int64, error) {
		records, err := s.flood(harness.Context(t), producer, b.turnBytes, b.turn)
		return records * valueBytes, err
	})
}

func (b *bench) drainTurn(t *scope, s stream, records int64) sample {
	return b.timed(t, s.server, func() (int64, error) {
		// A consumer fetches as soon as it is made, so that is timed too.
		return records * valueBytes, s.receive(harness.Context(t), s.consumer(t, 1), 1, records, func(int64) {})
	})
}
