package main

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	contentionTarget = 1.5
	// There is one greedy consumer to a segment, so that none lives on what another has cached.
	greedyConsumers = coldSegments
)

// contention measures the latency of hot records while other consumers take all that they
// can of another topic: from the bucket, and for comparison from the page cache.
func (b *bench) contention(t *scope) {
	a := b.coldTopic()
	a.reopen(a.proxy.URL)
	c := a.contestant()
	hot, _ := filled(t, a.Addr, c.newTopic(t), b.topicBytes)
	p := newProbe(t, c)
	compare := func(cold string) {
		entries := []*entry{
			{load: cold, server: c, turn: func(t *scope) sample { return b.contentionTurn(t, p, a.load, a.batches) }},
			{load: "hot ones", server: c, turn: func(t *scope) sample { return b.contentionTurn(t, p, hot, a.batches) }},
		}
		b.alternate(t, entries)
		a.countGets(t, 1)
		b.report.figures("Hot latency beside greedy consumers, and their rate", entries, append([]figure{rate}, latencies...)...)
		b.report.wantOf(entries[0], delivery(99), atMost(contentionTarget), entries[1])
	}
	compare("Beside cold consumers")
	// A real store has cores of its own. This cannot be undone, so no later scenario uses this one.
	demote(t, a.bucket.Server.Process().PID())
	compare("Beside cold consumers, MinIO yielding")
}

// contentionTurn gives the probe's latencies, and the bytes that the greedy consumers took.
func (b *bench) contentionTurn(t *scope, p *probe, l load, batches int64) sample {
	t.must("settle the machine", settle(b.dir, 0))
	var greedy errgroup.Group
	var taken atomic.Int64
	var over atomic.Bool
	for i := range int64(greedyConsumers) {
		r := l.reader(dial(t, p.server.addr), batches)
		greedy.Go(func() error {
			for next := i * batches / greedyConsumers; !over.Load(); {
				n, err := r.fetch(next)
				if err != nil {
					return err
				}
				next = (next + n) % batches
				taken.Add(l.bytes(n))
			}
			return nil
		})
	}
	s := p.run(t, latencyTurns*b.turn)
	s.bytes = taken.Load()
	over.Store(true)
	t.must("consume greedily", greedy.Wait())
	return s
}
