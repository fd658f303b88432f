package main

import (
	"fmt"
	"time"
)

// produceTargets are the batch sizes, and how many times Kafka's rate Firn is to reach.
var produceTargets = []struct {
	kilobytes int
	factor    float64
}{{1, 1.3}, {16, 1.3}, {500, 1}}

// produce has all sizes in each round, so that the JVM is as warm for the first
// as for the last.
func (b *bench) produce(t *scope) {
	f := b.primedContestants(t)
	var entries []*entry
	for _, target := range produceTargets {
		for _, c := range f.all() {
			entries = append(entries, &entry{
				load: produceLoad(target.kilobytes), server: c,
				turn: func(t *scope) sample { return b.produceTurn(t, c, newLoad(c.newTopic(t), target.kilobytes), b.turn) },
			})
		}
	}
	b.alternate(t, entries)
	b.report.rates("Produce", entries)
	for _, target := range produceTargets {
		name := produceLoad(target.kilobytes)
		b.report.wantAhead(find(entries, name, f.firn), target.factor, find(entries, name, f.kafka))
	}
}

func produceLoad(kilobytes int) string { return fmt.Sprintf("Produce, %d KB batches", kilobytes) }

func (b *bench) produceTurn(t *scope, c *contestant, l load, turn time.Duration) sample {
	w := dial(t, c.addr)
	var batches int64
	s := b.timed(t, c, func() (_ int64, err error) {
		batches, err = l.produce(w, b.turnBytes/int64(len(c.dataDirs)), turn)
		return l.bytes(batches), err
	})
	t.must("read back from "+c.name, l.consume(w, batches, inFlight))
	return s
}
