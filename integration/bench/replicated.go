package main

import (
	"fmt"
)

const (
	replicatedKilobytes = 16
	replicatedFactor    = 1.3 // times Kafka's rate
	// replicatedTurns lengthens a turn: a new topic sets three JVMs compiling again.
	replicatedTurns = 6
)

// replicated is the produce scenario with three replicas.
func (b *bench) replicated(t *scope) {
	trios := b.trios()
	b.primeTrio(t, b.kafkaTrio)
	var entries []*entry
	for _, c := range trios {
		entries = append(entries, &entry{
			load: fmt.Sprintf("Produce to 3 replicas, %d KB batches", replicatedKilobytes), server: &c.contestant,
			turn: func(t *scope) sample {
				l := c.followedLoad(t, replicatedKilobytes)
				s := b.produceTurn(t, &c.contestant, l, replicatedTurns*b.turn)
				_, err := c.checkLevel(t, l.topic)
				t.must(c.name+" kept all three replicas in sync", err)
				return s
			},
		})
	}
	b.alternate(t, entries)
	b.report.rates("Replicated produce", entries)
	b.report.wantAhead(entries[0], replicatedFactor, entries[1])
}

// followedLoad returns a load for a new topic whose followers have had a first
// batch. Kafka's can take a second to begin, which would be all of a turn.
func (c *trio) followedLoad(t *scope, kilobytes int) load {
	l := newLoad(c.newTopic(t), kilobytes)
	c.level(t, l.topic)
	batches, err := l.fill(dial(t, c.addr), 1)
	t.must("write a first batch to "+c.name, err)
	l.first = l.offset(batches)
	return l
}

// primeTrio has the JVMs compile the leader's and the followers' hot paths. They
// share the cores, and take one request at a time, so that is slow work.
func (b *bench) primeTrio(t *scope, c *trio) {
	const longer = 5 * trioSize
	t.within(func(t *scope) {
		_, err := c.followedLoad(t, 1).produce(dial(t, c.addr), b.turnBytes, longer*b.priming)
		t.must("prime "+c.name, err)
	})
}
