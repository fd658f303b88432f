package replica_test

import (
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// weather is how a seed's network behaves until the storm is over. All are percentages.
type weather struct {
	loss, slow int
	load       int // of the beats in which a leader is sent a record
}

func (w *world) calm() bool { return w.now >= stormLength }

func (w *world) dropped() bool { return !w.calm() && w.chance(w.loss) }

func (w *world) latency() time.Duration {
	if !w.calm() && w.chance(w.slow) {
		return w.upTo(pick(w, beat, timeout, 3*timeout))
	}
	return w.upTo(10 * ms)
}

func (p *process) apartFrom(peer *process) bool {
	return p != peer && p.now < max(p.peersCutUntil, peer.peersCutUntil)
}

var faults = []func(*world){
	(*world).kill, (*world).cutPower, (*world).cutPower, (*world).wipe, (*world).blackOut, (*world).stop,
	(*world).freeze, (*world).expire, (*world).cutFromEtcd, (*world).cutFromPeers, (*world).cutFromPeers, (*world).stallMirror,
	(*world).reassign, (*world).reassign, (*world).cancel, (*world).prefer, (*world).yield, (*world).deleteRecords,
}

// brewStorm plans a seed's faults. They are of a few kinds, and often come in quick
// succession, which gets further than an even mix of all.
func (w *world) brewStorm() {
	w.weather = weather{loss: pick(w, 0, 2, 5, 12), slow: pick(w, 2, 8, 20), load: pick(w, 30, 50, 80)}
	w.note("%+v", w.weather)
	kinds := make([]func(*world), 2+w.random.IntN(5))
	for i := range kinds {
		kinds[i] = pick(w, faults...)
	}
	for at := w.upTo(6 * beat); at < stormLength; at += w.upTo(pick(w, 20*ms, 3*beat, 10*beat, 15*beat)) {
		w.after(at, nil, func() { pick(w, kinds...)(w) })
	}
}

// victim is any broker, but most often one that others depend on.
func (w *world) victim() *broker {
	replica := pick(w, w.state().Replicas...)
	if id := pick(w, w.state().Leader.ID, w.state().Leader.ID, replica, replica, w.etcd.Image.Controller); id != meta.NoBroker {
		return w.broker(id)
	}
	return pick(w, w.brokers...)
}

func (w *world) spell() time.Duration {
	return w.upTo(pick(w, 20*ms, leaseTTL, 4*leaseTTL, 4*leaseTTL))
}

// afflict does something to a victim that is up, which lasts for a spell.
func (w *world) afflict(what string, do func(p *process, until time.Duration)) {
	if p, spell := w.victim().process, w.spell(); p != nil {
		w.note("broker %d %s for %v", p.id, what, spell)
		do(p, w.now+spell)
	}
}

func (w *world) freeze() {
	w.afflict("freezes", func(p *process, until time.Duration) { p.frozenUntil = until })
}

func (w *world) cutFromEtcd() {
	w.afflict("is cut off from etcd", func(p *process, until time.Duration) { p.etcdCutUntil = until })
}

func (w *world) cutFromPeers() {
	w.afflict("is cut off from its peers", func(p *process, until time.Duration) { p.peersCutUntil = until + maxLag })
}

func (w *world) stallMirror() {
	w.afflict("has a stalled mirror", func(p *process, until time.Duration) { p.staleUntil = until })
}

func (w *world) expire() {
	if p := w.victim().process; p != nil {
		w.revoke(p.lease)
	}
}

func (w *world) deleteRecords() {
	if p := w.victim().process; p != nil {
		w.after(0, p, p.deleteRecords)
	}
}

func (b *broker) crash() {
	b.note("broker %d is down", b.id)
	b.end()
	b.after(b.spell(), nil, b.start)
}

func (w *world) kill() { w.victim().crash() }

// wound reports whether the broker may lose records. The promise is for one such
// replica at a time, and none if a single one may acknowledge.
func (b *broker) wound() bool {
	if b.topic.MinISR == 1 || b.wounded != nil && b.wounded != b {
		return false
	}
	b.wounded = b
	return true
}

func (w *world) cutPower() { w.victim().cutPower() }

func (b *broker) cutPower() {
	b.crash()
	if f := b.files; f != nil && f.synced < f.end() && b.wound() {
		end := f.synced + b.random.Int64N(f.end()-f.synced)
		b.note("broker %d loses offsets %d to %d", b.id, end, f.end()-1)
		b.reachIf(end < int64(len(b.ledger)), lostCommittedTail)
		f.cut(end)
	}
}

func (w *world) wipe() {
	b := w.victim()
	if b.crash(); b.wound() {
		w.note("broker %d loses its disk", b.id)
		w.reachIf(b.files != nil && len(w.ledger) > 0, lostDisk)
		b.files, b.cleanStart, b.disk = nil, 0, b.disk+1
	}
}

// blackOut kills every broker, one of them with its unsynced writes.
func (w *world) blackOut() {
	unlucky := w.victim()
	unlucky.cutPower()
	for _, b := range w.brokers {
		if b != unlucky {
			b.crash()
		}
	}
}

// stop is a controlled shutdown, whose handover may or may not be done in time.
func (w *world) stop() {
	p := w.victim().process
	if p == nil || p.self == nil || p.stopping {
		return
	}
	w.note("broker %d begins to stop", p.id)
	p.stopping = true
	p.spawn(mandate{}, func() {
		if b := p.view.Broker(p.id); b.Active() {
			_, _ = p.Commit(p.ctx, b.Stop())
		}
	})
	w.after(w.upTo(2*beat), p, func() {
		if l := p.log; l != nil {
			l.synced, l.checkpoint = l.end(), l.committed
		}
		if p.cleanStart = p.self.Start; w.now >= p.etcdCutUntil {
			w.revoke(p.lease)
		}
		p.crash()
	})
}

// heal ends a wound once the cluster has it behind it.
func (w *world) heal() {
	if b := w.wounded; b != nil && b.process != nil && b.process.self != nil {
		if state := w.state(); slices.Contains(state.ISR, b.process.self.Member()) || !slices.Contains(state.Replicas, b.id) {
			w.wounded = nil
		}
	}
}
