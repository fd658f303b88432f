package controller

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func TestNoHistoryLosesACommittedRecord(t *testing.T) {
	t.Parallel()
	settings := map[int]*config.Broker{}
	for n := 1; n <= 3; n++ {
		settings[n] = defaults(t, fmt.Sprint("min.insync.replicas=", n))
	}
	ids := []int32{0, 1, 2, 3}
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, Store: metatest.New(), minISR: rapid.SampledFrom([]int{2, 2, 3, 1}).Draw(t, "minimum"), wounded: map[int32]bool{}}
		w.settings = settings[w.minISR]
		for _, id := range ids {
			w.nodes = append(w.nodes, &node{self: w.Start(id, false), up: true})
		}
		w.Create("t", ids[:3])
		for _, n := range w.nodes {
			n.view = w.Image
			w.sync(n)
		}
		w.round()

		steps := w.steps(ids)
		for range 80 {
			// Drawn evenly, where rapid would favour the first few.
			draw := int(rapid.Uint32().Draw(t, "step") * 2654435761 >> 8)
			steps[draw%len(steps)](w.nodes[draw/len(steps)%len(ids)])
			w.check()
		}

		for _, n := range w.nodes {
			w.exit(n)
			w.start(n)
		}
		for range 5 {
			w.round()
			w.check()
		}
		if p := partition(w.Image); !w.Image.Live(p.Leader) || len(p.ISR) != len(p.Replicas) || p.Move != nil || len(p.Electable) > 0 {
			t.Fatalf("with every broker back, the partition stays at %+v", p)
		}
	})
}

// steps returns all that can happen, most of it to a broker.
func (w *world) steps(ids []int32) []func(*node) {
	crash := func(n *node) { w.crash(n, rapid.IntRange(0, len(n.log)).Draw(w.t, "records kept")) }
	round := func(*node) { w.round() }
	return []func(*node){
		round, round, round, w.sync, w.produce, w.advance, w.deliver,
		crash, w.exit, w.start, w.start, w.start, w.revive, w.revive,
		func(n *node) { crash(n); w.start(n) },
		func(first *node) {
			crash(first)
			for _, n := range w.nodes {
				crash(n)
				w.start(n)
			}
		},
		func(n *node) { w.Expire(n.self.ID) },
		func(n *node) {
			if b := w.Image.Broker(n.self.ID); n.up && b.Live {
				w.Commit(b.Stop())
			}
		},
		func(n *node) { w.fetch(n, 1) },
		func(laggard *node) {
			for _, n := range w.nodes {
				w.propose(n, laggard.self.ID)
			}
		},
		func(*node) { w.plan() },
		func(*node) { w.arrive() },
		func(*node) { w.plan(); w.arrive() },
		func(*node) {
			target := rapid.Permutation(ids).Draw(w.t, "target")[:rapid.IntRange(w.minISR, 3).Draw(w.t, "factor")]
			w.order(func(pl *Planner, tr *meta.Transition) error { return pl.Reassign(tr, target, true) })
		},
		func(*node) { w.order(w.cancel) },
		func(*node) { w.order((*Planner).Prefer) },
	}
}
