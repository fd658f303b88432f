package main

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	manyProducers = 16
	// transactionPrimings is for each flow: three JVMs that share the cores compile slowly.
	transactionPrimings = 6
	transactionsTopic   = "__transaction_state"
)

// transactions has real clients commit one transaction after another, on three brokers.
func (b *bench) transactions(t *scope) {
	trios := b.trios()
	var entries []*entry
	for _, f := range []flow{version2, olderFlow} {
		for _, producers := range []int{1, manyProducers} {
			for _, c := range trios {
				team := newTeam(t, c, f, producers)
				if c == b.kafkaTrio && producers == manyProducers {
					t.within(func(t *scope) { b.transactionTurn(t, team, transactionPrimings*b.priming) })
				}
				entries = append(entries, &entry{
					load: fmt.Sprintf("Transactions, %s, %d at once", f, producers), server: &c.contestant,
					turn: func(t *scope) sample { return b.transactionTurn(t, team, b.turn*3/2) },
				})
			}
		}
	}
	for _, c := range trios {
		c.level(t, transactionsTopic)
	}
	b.alternate(t, entries)
	b.report.figures("Transactions", entries, commitRate, cpuPerCommit)
	var pools []*entry
	for _, e := range entries {
		pools = append(pools, e.pooled())
	}
	b.report.figures("Transactions' latency", pools, committing(50), committing(99), whole(50), whole(99))
	for i := 0; i < len(entries); i += len(trios) {
		b.report.wantOf(entries[i], commitRate, atLeast(1), entries[i+1])
		b.report.wantOf(pools[i], committing(50), atMost(1), pools[i+1])
		b.report.wantOf(pools[i], committing(99), atMost(1), pools[i+1])
	}
}

func committing(percent int) figure {
	return latency("commit", percent, func(s sample) []time.Duration { return s.committing })
}

func whole(percent int) figure {
	return latency("whole", percent, func(s sample) []time.Duration { return s.whole })
}

// pooled puts the transactions of all rounds together. One round of one producer may
// have too few for a p99.
func (e *entry) pooled() *entry {
	var all sample
	for _, s := range e.samples {
		all.committing, all.whole = append(all.committing, s.committing...), append(all.whole, s.whole...)
	}
	return once(e.load, e.server, all)
}

// transactionTurn writes too little for the page cache's memory to matter.
func (b *bench) transactionTurn(t *scope, team *team, span time.Duration) sample {
	c, ctx := team.server, harness.Context(t)
	var aborts errgroup.Group
	for _, p := range team.producers {
		aborts.Go(func() error { return p.abort(ctx) })
	}
	t.must("abort transactions on "+c.name, aborts.Wait())
	turns := make([]sample, len(team.producers))
	t.must("settle the machine", settle(b.dir, 0))
	s := c.timed(t, func() (int64, error) {
		var all errgroup.Group
		until := time.Now().Add(span)
		for i, p := range team.producers {
			all.Go(func() error { return p.commitUntil(ctx, until, &turns[i]) })
		}
		return 0, all.Wait()
	})
	for _, turn := range turns {
		s.committing, s.whole = append(s.committing, turn.committing...), append(s.whole, turn.whole...)
	}
	s.commits = int64(len(s.whole))
	t.must("read back from "+c.name, team.readBack(t))
	_, err := c.checkLevel(t, team.topic)
	t.must(c.name+" kept all three replicas in sync", err)
	return s
}
