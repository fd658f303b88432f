package replica_test

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// audit is what the cluster has promised so far.
type audit struct {
	minted []minting // by serial
	// ledger holds the serial at each offset that any high watermark has passed.
	ledger    []int32
	latest    tier.Hit // the last answer to a client
	deletable int64    // as far as retention or a client has asked
	wounded   *broker  // it has lost records, and is not yet back in the ISR

	servedInCalm, converged bool
	reached                 map[milestone]bool
	trace                   *strings.Builder
	failure                 string // the first
}

type minting struct {
	epoch  int32
	offset int64
	at     time.Time
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%6.3f r%-3d %s\n", w.now.Seconds(), w.etcd.Image.Revision, fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
	}
}

func (w *world) failOnPanic() {
	if r := recover(); r != nil {
		w.fail("panic: %v\n%s", r, debug.Stack())
	}
}

// mint returns the record that a leader appends.
func (p *process) mint(epoch int32, offset int64) entry {
	e := entry{epoch, int32(len(p.minted))}
	p.note("broker %d appends record %d at %d, in epoch %d", p.id, e.serial, offset, epoch)
	if slices.ContainsFunc(p.minted, func(m minting) bool { return m.epoch == epoch && m.offset == offset }) {
		p.fail("epoch %d writes offset %d twice", epoch, offset)
	}
	if max(e.epoch, e.serial) > math.MaxUint8 {
		p.fail("the cluster does not come to rest: it is at record %d and epoch %d", e.serial, e.epoch)
	}
	p.reachIf(epoch < p.state().Epoch, appendedByDeposed)
	p.minted = append(p.minted, minting{epoch, offset, time.Now()})
	return e
}

func (w *world) dateOf(e entry) time.Time { return w.minted[e.serial].at }

func (p *process) checkRecord(verb string, offset int64, e entry) {
	if offset >= int64(len(p.ledger)) {
		p.fail("broker %d %s offset %d, and only %d are committed", p.id, verb, offset, len(p.ledger))
	} else if p.ledger[offset] != e.serial {
		p.fail("broker %d %s record %d at offset %d, where record %d was committed", p.id, verb, e.serial, offset, p.ledger[offset])
	}
}

// checkHighWatermark enters in the ledger what the log has newly committed.
func (p *process) checkHighWatermark() {
	l := p.log
	if l.offline {
		return
	}
	for offset := max(l.checked, p.state().LogStart); offset < l.committed; offset++ {
		if offset == int64(len(p.ledger)) {
			p.note("broker %d commits offset %d", p.id, offset)
			p.ledger = append(p.ledger, l.entries[offset].serial)
		}
		p.checkRecord("commits", offset, l.entries[offset])
	}
	l.checked = l.committed
}

// checkHolders makes sure that whoever could be elected holds all that is committed,
// and that someone could be.
func (w *world) checkHolders() {
	w.heal()
	state, last := w.state(), int64(len(w.ledger))-1
	if last < state.LogStart {
		return
	}
	holders := 0
	for _, members := range [][]meta.Member{state.ISR, state.Electable} {
		for _, m := range members {
			b := w.broker(m.ID)
			if f := b.files; f != nil && f.end() > last && f.entries[last].serial == w.ledger[last] {
				holders++
			} else if b != w.wounded && w.etcd.Image.Broker(m.ID).Member() == m {
				w.fail("broker %d could be elected, and lacks the committed offset %d: %s", m.ID, last, describe(state))
			}
		}
	}
	if holders == 0 && last >= state.Pointer.End {
		w.fail("no broker that an election would ask holds the committed offset %d: %s", last, describe(state))
	}
}

func describe(p *meta.Partition) string {
	return fmt.Sprintf("epoch %d, leader %v, replicas %v, ISR %v, electable %v, log start %d, tiered end %d",
		p.Epoch, p.Leader, p.Replicas, p.ISR, p.Electable, p.LogStart, p.Pointer.End)
}

// checkCommit holds one etcd transaction against the mandate of its sender.
func (w *world) checkCommit(before, after *meta.Image, by mandate) {
	was, now := stateIn(before), stateIn(after)
	if by.controller != 0 && by.controller != before.Controller {
		w.fail("broker %d writes as controller, and that is %d", by.controller, before.Controller)
	}
	w.reachIf(before.Controller != after.Controller && after.Controller != meta.NoBroker, newController)
	if (was.Pointer != now.Pointer || was.LogStart != now.LogStart) && (by.epoch != was.Epoch || was.Leader == meta.NoLeader) {
		w.fail("the leader of epoch %d, which is over, moves the pointer or the log start: %s", by.epoch, describe(now))
	}
	if now.LogStart < was.LogStart || now.LogStart > min(int64(len(w.ledger)), w.deletable) {
		w.fail("the log start goes from %d to %d; %d offsets are committed, and %d may go", was.LogStart, now.LogStart, len(w.ledger), w.deletable)
	}
	if was.Pointer != now.Pointer {
		w.checkManifest(was.Pointer, now)
	}
	for _, m := range now.ISR {
		if !slices.Contains(was.ISR, m) && !before.Active(m) {
			w.fail("broker %d enters the ISR in an incarnation that is over, or without a lease: %s", m.ID, describe(now))
		}
	}
	if was.Version() != now.Version() {
		w.noteTransition(was, now)
	}
}

func (w *world) checkManifest(previous meta.Pointer, state *meta.Partition) {
	name := state.Pointer.Manifest
	m := w.bucket[name]
	if m.committed = true; m.previous != previous.Manifest || m.disowned {
		w.fail("manifest %s replaces %q; it was built on %q, and given up: %v", name, previous.Manifest, m.previous, m.disowned)
	}
	next := m.segments[0].base
	if next > state.LogStart || m.pointer.End > int64(len(w.ledger)) {
		w.fail("manifest %s lists %v of a log that is committed from %d to %d", name, m.segments, state.LogStart, len(w.ledger))
		return
	}
	for _, s := range m.segments {
		if s.base != next {
			w.fail("manifest %s lists %v, which are not contiguous", name, m.segments)
		}
		next = s.end
	}
	for offset := state.LogStart; offset < next; offset++ {
		if serial := m.entries[offset].serial; serial != w.ledger[offset] {
			w.fail("manifest %s has record %d at offset %d, where record %d was committed", name, serial, offset, w.ledger[offset])
		}
	}
}

// checkConvergence ends the seed once all is well again, and fails it if that takes too long.
func (w *world) checkConvergence() {
	lacking := w.lacking()
	if w.converged = lacking == ""; w.converged {
		w.note("converged: %s", describe(w.state()))
	} else if w.now > stormLength+calmLimit {
		w.fail("%v after the last fault, %s: %s", calmLimit, lacking, describe(w.state()))
	}
}

func (w *world) lacking() string {
	state, end := w.state(), int64(len(w.ledger))
	switch {
	case !w.servedInCalm:
		return "no record is acknowledged"
	case !w.etcd.Image.Live(state.Leader) || len(state.ISR) < len(state.Replicas) || len(state.Electable) > 0 || state.Move != nil:
		return "the partition is not whole"
	}
	for _, b := range w.brokers {
		switch p := b.process; {
		case p == nil || p.stopping || p.view != w.etcd.Image || p.self == nil || !p.view.Active(p.self.Member()):
			return "a broker is not back"
		case p.log == nil:
		case !slices.Contains(state.ISR, p.self.Member()) || p.log.offline || p.log.end() != end || p.log.committed != end:
			return "a replica is not level"
		case p.leads() && max(state.Pointer.End, state.LogStart) < p.log.active():
			return "closed segments are not in the bucket"
		}
	}
	for _, id := range state.Replicas {
		for offset := state.LogStart; offset < end; {
			next := w.broker(id).process.readFrom(offset)
			if next == offset {
				return "a replica does not serve the whole log"
			}
			offset = next
		}
	}
	return ""
}
