package main

// storedKilobytes is the size of the batches that the consume scenarios read.
const storedKilobytes = 16

func (b *bench) hot(t *scope) {
	const name = "Hot consume"
	f := b.primedContestants(t)
	var entries []*entry
	for _, c := range f.all() {
		l, batches := filled(t, c.addr, c.newTopic(t), b.topicBytes)
		entries = append(entries, &entry{load: name, server: c, turn: func(t *scope) sample {
			w := dial(t, c.addr)
			return b.timed(t, c, func() (int64, error) { return l.reread(w, batches, b.turn) })
		}})
	}
	b.alternate(t, entries)
	b.report.figures(name, entries, rate, cpuPerGB)
	firn, kafka := find(entries, name, f.firn), find(entries, name, f.kafka)
	b.report.wantOf(firn, rate, atLeast(1), kafka)
	b.report.wantOf(firn, cpuPerGB, atMost(1), kafka)
}

// filled writes at least size bytes to an empty topic, for a scenario to read.
func filled(t *scope, addr, topic string, size int64) (l load, batches int64) {
	l, w := newLoad(topic, storedKilobytes), dial(t, addr)
	defer w.Close()
	batches, err := l.fill(w, size)
	t.must("fill "+topic, err)
	return l, batches
}
