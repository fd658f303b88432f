package controller

import (
	"maps"
	"slices"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// A world is one partition on model brokers, which replicate by the leader's
// and follower's rules, each from a mirror that lags.
type world struct {
	t *rapid.T
	*metatest.Store
	settings *config.Broker
	minISR   int
	nodes    []*node // by id

	committed []entry
	appended  int
	late      []meta.Change // planned, and still on their way to etcd
	// wounded has the brokers that lost records since the ISR was last whole. The
	// promise holds while they are fewer than minISR.
	wounded map[int32]bool
}

type entry struct {
	epoch  int32
	serial int
}

type node struct {
	self      *meta.Broker // of its last process
	up, clean bool
	view      *meta.Image
	log       []entry

	// As leader, in the epoch of its view:
	epochStart, highWatermark int
	fetched                   map[int32]position
	pending                   *meta.ISRChange
}

type position struct {
	process *meta.Broker
	end     int
}

func partition(im *meta.Image) *meta.Partition { return im.Topic("t").Partitions[0] }

func hasPrefix(log, prefix []entry) bool {
	return len(log) >= len(prefix) && slices.Equal(log[:len(prefix)], prefix)
}

func (n *node) leads() bool { return n.up && partition(n.view).Leader == n.self.Member() }

func (w *world) start(n *node) {
	if !n.up {
		*n = node{self: w.Start(n.self.ID, n.clean), up: true, view: w.Image, log: n.log}
		w.sync(n)
	}
}

// crash loses a tail of the log, if the promise allows for one more such loss.
func (w *world) crash(n *node, keep int) {
	if !n.up {
		return
	}
	if n.up = false; w.wounded[n.self.ID] || len(w.wounded)+1 < w.minISR {
		n.log, w.wounded[n.self.ID] = n.log[:min(keep, len(n.log))], true
	}
}

func (w *world) exit(n *node) {
	if n.up {
		n.up, n.clean = false, true
		w.Expire(n.self.ID)
	}
}

func (w *world) revive(n *node) {
	if b := w.Image.Broker(n.self.ID); n.up && !b.Live {
		w.Commit(w.Image.Revive(b, w.Image.Revision))
	}
}

func (w *world) sync(n *node) {
	was, p := partition(n.view), partition(w.Image)
	if !n.up {
		return
	}
	if n.view = w.Image; !slices.Contains(p.Replicas, n.self.ID) {
		n.log = nil
	}
	if p.Epoch != was.Epoch || n.fetched == nil {
		n.epochStart, n.highWatermark, n.fetched = len(n.log), 0, map[int32]position{}
	}
}

func (w *world) produce(n *node) {
	if n.leads() {
		w.appended++
		n.log = append(slices.Clip(n.log), entry{partition(n.view).Epoch, w.appended})
	}
}

// fetch truncates a follower to what its leader has, and copies up to count records.
func (w *world) fetch(n *node, count int) {
	p := partition(n.view)
	if !n.up || p.Leader == meta.NoLeader || n.leads() || !slices.Contains(p.Replicas, n.self.ID) {
		return
	}
	leader := w.nodes[p.Leader.ID]
	if !leader.leads() || partition(leader.view).Epoch != p.Epoch {
		return
	}
	for !hasPrefix(leader.log, n.log) {
		n.log = n.log[:len(n.log)-1]
	}
	n.log = leader.log[:min(len(n.log)+count, len(leader.log))]
	leader.fetched[n.self.ID] = position{n.self, len(n.log)}
}

// advance moves a leader's high watermark, which commits records.
func (w *world) advance(n *node) {
	p := partition(n.view)
	if !n.leads() || len(p.ISR) < w.minISR || len(p.Electable) > 0 {
		return
	}
	members, end := p.ISR, len(n.log)
	if n.pending != nil {
		members = slices.Concat(members, n.pending.ISR)
	}
	for _, m := range members {
		if at, ok := n.fetched[m.ID]; ok && at.process.Member() == m {
			end = min(end, at.end)
		} else if m.ID != n.self.ID {
			return
		}
	}
	if n.highWatermark = max(n.highWatermark, end); end > len(w.committed) {
		if !hasPrefix(n.log, w.committed) {
			w.t.Fatalf("broker %d commits %v over %v", n.self.ID, n.log[:end], w.committed)
		}
		w.committed = n.log[:end]
	}
}

// propose has a leader drop the follower laggard, and admit the others that have caught up.
func (w *world) propose(n *node, laggard int32) {
	if !n.leads() || n.pending != nil {
		return
	}
	p := partition(n.view)
	ch := meta.ISRChange{Topic: n.view.Topic("t").ID, Base: p, Joining: map[int32]int64{}}
	ch.ISR = slices.DeleteFunc(slices.Clone(p.ISR), func(m meta.Member) bool { return m.ID == laggard && m != p.Leader })
	for _, id := range slices.Sorted(maps.Keys(n.fetched)) {
		if at := n.fetched[id]; !names(p.ISR, id) && at.end >= max(n.epochStart, n.highWatermark) {
			ch.ISR, ch.Joining[id] = append(ch.ISR, at.process.Member()), at.process.Start
		}
	}
	if len(ch.ISR) < w.minISR {
		ch.Electable = slices.DeleteFunc(slices.Concat(p.ISR, p.Electable), func(m meta.Member) bool { return names(ch.ISR, m.ID) })
	}
	n.pending = &ch
}

// deliver settles a leader's pending change, which may outlive its process.
func (w *world) deliver(n *node) {
	if n.pending == nil {
		return
	}
	if tr, ok := n.view.ChangeISR(n.self, *n.pending); ok && tr.Changes() {
		w.Commit(w.change(n.view, tr))
	}
	n.pending = nil
	w.sync(n)
}

func (w *world) change(im *meta.Image, tr meta.Transition) meta.Change {
	batches, err := im.Batch([]meta.Transition{tr})
	check(w.t, err)
	return batches[0].Change
}

// plan adds the controller's changes to those on their way.
func (w *world) plan() {
	pl := NewPlanner(w.Image, w.settings)
	transitions, ends := pl.Repairs(nil), LogEnds{}
	for _, r := range pl.Recoveries() {
		for _, id := range r.Asked {
			if n := w.nodes[id]; n.up {
				end := meta.LogEnd{Epoch: -1, Offset: int64(len(n.log))}
				if len(n.log) > 0 {
					end.Epoch = n.log[len(n.log)-1].epoch
				}
				ends[id] = map[meta.PartitionID]meta.LogEnd{r.ID(): end}
			}
		}
		if tr, _ := pl.Conclude(r, ends); tr != nil {
			transitions = append(transitions, *tr)
		}
	}
	for _, tr := range transitions {
		w.late = append(w.late, w.change(w.Image, tr))
	}
}

func (w *world) arrive() {
	for _, change := range w.late {
		w.Commit(change)
	}
	w.late = nil
}

// order carries out an operator's order, unless it is refused.
func (w *world) order(decide func(*Planner, *meta.Transition) error) {
	tr := w.Image.Topic("t").Transition(0)
	if decide(NewPlanner(w.Image, w.settings), &tr) == nil && tr.Changes() {
		w.Transit(tr)
	}
}

// cancel counts a copy that it deletes, and that was needed for the minimum, as one lost.
func (w *world) cancel(pl *Planner, tr *meta.Transition) error {
	had := holders(tr)
	if err := pl.Cancel(tr); err != nil || len(holders(tr)) >= w.minISR {
		return err
	}
	wounded := maps.Clone(w.wounded)
	for _, id := range had {
		if !slices.Contains(tr.Replicas, id) {
			wounded[-1-id] = true
		}
	}
	if len(wounded) >= w.minISR {
		*tr = tr.Topic.Transition(0)
	} else {
		w.wounded = wounded
	}
	return nil
}

// round lets everyone take a turn.
func (w *world) round() {
	w.plan()
	w.arrive()
	for _, step := range []func(*node){
		w.sync, w.produce, func(n *node) { w.fetch(n, w.appended) }, w.advance,
		func(n *node) { w.propose(n, meta.NoBroker) }, w.deliver,
	} {
		for _, n := range w.nodes {
			step(n)
		}
	}
}

// check holds the state in etcd against what the logs have.
func (w *world) check() {
	p := partition(w.Image)
	intact := func(m meta.Member) bool {
		n := w.nodes[m.ID]
		return (n.up || n.clean) && n.self.Member() == m
	}
	for _, m := range slices.Concat(p.ISR, p.Electable) {
		if !slices.Contains(p.Replicas, m.ID) || intact(m) && !hasPrefix(w.nodes[m.ID].log, w.committed) {
			w.t.Fatalf("broker %d has %v of the committed %v, in %+v", m.ID, w.nodes[m.ID].log, w.committed, p)
		}
	}
	if len(p.ISR) >= w.minISR && !slices.ContainsFunc(p.ISR, func(m meta.Member) bool { return !intact(m) }) {
		clear(w.wounded)
	}
}
