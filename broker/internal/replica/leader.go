package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica/isr"
	"github.com/firn/firn/tier"
)

// assume pushes a duty down into the log, and only then lets requests see it.
func (p *Partition) assume(d duty) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last, now := p.role.Load(), time.Now()
	p.log.Update(d.logState())
	view := isr.View{State: d.state, Brokers: d.brokers, MinISR: d.minISR(), Discarding: d.settings.Log.Tiering == tier.Discard}
	switch {
	case d.self == meta.NoLeader && last != nil && d.state.Epoch == last.state.Epoch:
		// It may lead in this epoch again, with a change to the ISR still on its way.
	case !d.leads():
		p.tracker = nil
	case p.tracker == nil || d.state.Epoch != last.state.Epoch:
		p.tracker = isr.New(view, p.manager.cfg.Settings.Replication.MaxLag, now)
	default:
		p.tracker.Update(view, now)
	}
	if d.leads() {
		p.review(d.state.Epoch, now)
	}
	next := &role{duty: d, since: d.state.Version(), replaced: make(chan struct{})}
	if last != nil && last.state.Epoch == d.state.Epoch {
		next.since = last.since
	}
	p.role.Store(next)
	if last == nil {
		return
	}
	close(last.replaced)
	if d.state.Version() != last.state.Version() || d.self != last.self || d.leads() != last.leads() {
		p.log.Notify() // A waiting fetch may have another answer now.
	}
}

// review tells the log what the tracker now knows, and has the ISR changed if
// that is due. The caller holds mu.
func (p *Partition) review(epoch int32, now time.Time) {
	p.log.SetReplicas(epoch, p.tracker.Replicas())
	if o, err := p.log.Offsets(); err == nil && p.tracker.Due(o, now) {
		p.manager.proposer.add(p)
	}
}

// track calls note with the tracker, if the partition leads.
func (p *Partition) track(note func(*isr.Tracker, tier.Offsets, time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.Load().leads() {
		return
	}
	if o, err := p.log.Offsets(); err == nil {
		now := time.Now()
		note(p.tracker, o, now)
		p.review(p.role.Load().state.Epoch, now)
	}
}

func (p *Partition) tick() {
	p.track(func(t *isr.Tracker, o tier.Offsets, now time.Time) { t.Tick(o.End, now) })
}

func (p *Partition) propose() (change *meta.ISRChange) {
	p.track(func(t *isr.Tracker, o tier.Offsets, now time.Time) { change = t.Propose(p.key(), o, now) })
	return change
}

func (p *Partition) settle(change *meta.ISRChange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracker != nil {
		p.tracker.Settle(change)
		p.review(p.role.Load().state.Epoch, time.Now())
	}
}

// followerEnd returns where a follower's log ends, or -1 if that is not known.
func (p *Partition) followerEnd(id int32) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracker == nil {
		return -1
	}
	return p.tracker.End(id)
}

// feed answers a follower, whose request also says how much it holds.
func (p *Partition) feed(r Read) (Fetched, error) {
	f, throttled, err := p.hear(r)
	if err != nil || f.Diverging != nil {
		return f, err
	}
	if r.Renewed {
		// It may have refused the last answer, which this broker sent unseen.
		p.log.Verify(r.Offset)
	}
	throttle := &p.manager.leaderThrottle
	if throttled && throttle.wait(time.Now()) > 0 {
		r.MaxBytes, r.AtLeastOne = 0, false
	}
	read, err := p.log.ReadUncommitted(r.Offset, r.MaxBytes, r.AtLeastOne)
	if throttled {
		throttle.spend(read.Records.Len(), time.Now())
	}
	f = fetchedOf(read)
	// Consumers of that follower wait for its high watermark.
	f.Eager = p.manager.cfg.Settings.Replication.RackAware
	return f, err
}

// hear notes a follower's position, unless its log has left this one.
func (p *Partition) hear(r Read) (f Fetched, throttled bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	role, err := p.lead(r.CurrentEpoch)
	if err != nil {
		return f, false, err
	}
	if r.CurrentEpoch == anyEpoch {
		return f, false, kerr.FencedLeaderEpoch
	}
	o, err := p.log.Offsets()
	if err != nil {
		return f, false, err
	}
	if f, err = p.diverge(r, o); err != nil || f.Diverging != nil {
		return f, false, err
	}
	if r.Offset > o.End {
		return divergence(o, anyEpoch, o.End), false, nil
	}
	now := time.Now()
	at := isr.Position{End: r.Offset, LocalStart: r.LocalStart, Compacted: r.Compacted, Connection: r.Connection}
	if err := p.tracker.Fetched(r.Follower, at, o.End, now); err != nil {
		return f, false, err
	}
	p.review(r.CurrentEpoch, now)
	return f, !p.tracker.Awaited(r.Follower.ID) && role.settings.LeaderThrottled.Has(p.id.Partition, role.self.ID), nil
}
