package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Kafka's rate climbs for half a minute of load, and a short turn is mostly noise.
const (
	commitPrimings = 8
	commitTurns    = 4
)

// commits has every group's one member commit as fast as it is answered.
func (b *bench) commits(t *scope) {
	name := fmt.Sprintf("Commits of %d groups", b.groups)
	f := b.contestants()
	var entries []*entry
	for _, c := range f.brokers() {
		members := joinGroups(t, c, c.newTopic(t), b.groups)
		entries = append(entries, &entry{load: name, server: c, turn: func(t *scope) sample { return b.commitTurn(t, c, members, commitTurns*b.turn) }})
		if c == f.kafka {
			t.within(func(t *scope) { b.commitTurn(t, c, members, commitPrimings*b.priming) }) // for the JVM to compile its coordinator
		}
	}
	b.alternate(t, entries)
	b.report.figures(name, entries, commitRate, cpuPerCommit)
	b.report.wantOf(find(entries, name, f.firn), commitRate, atLeast(1), find(entries, name, f.kafka))
}

func (b *bench) commitTurn(t *scope, c *contestant, members []*committer, span time.Duration) sample {
	// The heartbeat shows that the connection is accepted, and the member still one.
	wires := make([]*wire, len(members))
	for i, m := range members {
		wires[i] = dial(t, c.addr)
		t.must("heartbeat to "+c.name, m.heartbeat(wires[i]))
	}
	var commits atomic.Int64
	s := b.timed(t, c, func() (int64, error) {
		var all errgroup.Group
		until := time.Now().Add(span)
		for i, m := range members {
			all.Go(func() error {
				n, err := m.commit(wires[i], until)
				commits.Add(n)
				return err
			})
		}
		return 0, all.Wait()
	})
	for i, m := range members {
		t.must("read back from "+c.name, m.checkCommitted(wires[i]))
	}
	s.commits = commits.Load()
	return s
}
