package main

// replicatedTurns lengthens a turn: a new topic sets three JVMs compiling again.
const replicatedTurns = 6

var replicatedRows = []produceRow{
	{name: "Three brokers, 16 KB batches", kilobytes: 16, rate: 3, cpu: 1.0 / 3},
	{name: "Three brokers, 500 KB batches", kilobytes: 500, rate: 2},
}

// replicated is the produce scenario with three replicas.
func (b *bench) replicated(t *scope) {
	var entries []*entry
	for _, row := range replicatedRows {
		for _, c := range b.primedTrios(t) {
			entries = append(entries, &entry{load: row.name, server: &c.contestant, turn: func(t *scope) sample {
				l := c.followedLoad(t, row.kilobytes)
				s := b.produceTurn(t, &c.contestant, replicatedTurns*b.turn, l)
				_, err := c.checkLevel(t, l.topic)
				t.must(c.name+" kept all three replicas in sync", err)
				return s
			}})
		}
	}
	b.alternate(t, entries)
	b.report.figures("Replicated produce", entries, rate, cpuPerGB)
	for i, row := range replicatedRows {
		b.report.wantRow(row, entries[2*i], entries[2*i+1])
	}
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

// primedTrios first has the JVMs compile the leader's and the followers' hot paths. They
// share the cores, and take one request at a time, so that is slow work.
func (b *bench) primedTrios(t *scope) []*trio {
	const longer = 5 * trioSize
	trios := b.trios()
	if c := b.kafkaTrio; !c.primed {
		c.primed = true
		t.within(func(t *scope) {
			_, err := c.followedLoad(t, 1).produce(dial(t, c.addr), b.turnBytes, longer*b.priming)
			t.must("prime "+c.name, err)
		})
	}
	return trios
}
