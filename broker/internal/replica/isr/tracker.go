// Package isr is a leader's judgement of its followers: how far the high
// watermark may go, and who should join or leave the in-sync replicas. It does no
// I/O, takes no lock and reads no clock.
package isr

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// unknown is the position of a follower that has not said.
const unknown = -1

// View is what the cluster has agreed, as far as the leader has heard.
type View struct {
	State   *meta.Partition
	Brokers []*meta.Broker
	MinISR  int
	// Discarding is set if the bucket's records are being given up, so that a
	// replica has only what is on its disk.
	Discarding bool
}

// Process is one run of a broker. What it has fetched says nothing of the next.
type Process struct {
	ID    int32
	Start int64
}

// Position is how much of the leader's log a follower holds.
type Position struct {
	End int64 // exclusive
	// LocalStart is -1 unless the follower has stopped evicting.
	LocalStart int64
	// Compacted is exclusive, and 0 until the follower says.
	Compacted int64
	// Connection is the one that it said so on. A process numbers them in order.
	Connection int64
}

var unheard = Position{End: unknown, LocalStart: unknown}

// Tracker follows one partition through one leader epoch.
type Tracker struct {
	view      View
	maxLag    time.Duration
	followers []follower
	// pending has been proposed, and may commit at any time.
	pending *meta.ISRChange
	// vouched is set once a discarding log has been told what the followers hold on
	// disk. It may act on that at any time in this epoch.
	vouched bool
}

type follower struct {
	Process
	Position
	// incarnation is the process's, or 0 until the view has shown it.
	incarnation int64

	// caughtUp is the last time as of which it is known to hold the whole log.
	caughtUp time.Time
	// At fetchedAt it asked for records, and the log ended at endThen.
	fetchedAt time.Time
	endThen   int64
	// joining is set while it is outside the ISR and keeping up. The high watermark
	// waits for it already; under steady load it would never be reached otherwise.
	joining bool
}

// New returns a Tracker that gives the members of the ISR maxLag to show up.
func New(view View, maxLag time.Duration, now time.Time) *Tracker {
	t := &Tracker{view: view, maxLag: maxLag}
	t.Update(view, now)
	return t
}

// Update takes in a later view of the same epoch.
func (t *Tracker) Update(view View, now time.Time) {
	if view.State.Version() != t.view.State.Version() {
		t.pending = nil // This shows it, or it can no longer commit.
	}
	t.view = view
	t.followers = slices.DeleteFunc(t.followers, func(f follower) bool { return !slices.Contains(view.State.Replicas, f.ID) })
	for _, id := range view.State.Replicas {
		if id != view.State.Leader.ID && t.find(id) == nil {
			f := follower{Process: Process{ID: id}, Position: unheard}
			if t.InSync(id) {
				f.caughtUp = now
			}
			t.followers = append(t.followers, f)
		}
	}
	for i := range t.followers {
		t.judge(&t.followers[i], now)
	}
}

// Fetched notes that a follower has asked for what follows at, and that its log
// agrees with the leader's, which ends at logEnd, up to there.
func (t *Tracker) Fetched(by Process, at Position, logEnd int64, now time.Time) error {
	f := t.find(by.ID)
	switch {
	case f == nil:
		return kerr.UnknownLeaderEpoch // One of the two has yet to hear of a reassignment.
	case by.Start < f.Start:
		return kerr.StaleBrokerEpoch
	case by.Start > f.Start:
		next := follower{Process: by}
		if t.InSync(by.ID) {
			next.caughtUp = f.caughtUp
		}
		*f = next
	case at.Connection < f.Connection, at.End < f.End && t.InSync(by.ID):
		// A late request or a long poll's last read, on a connection that it has given
		// up. The follower says a thing once, so it would never correct this.
		return nil
	}
	switch {
	case at.End >= logEnd:
		f.caughtUp = now
	case at.End >= f.endThen && f.fetchedAt.After(f.caughtUp):
		f.caughtUp = f.fetchedAt
	}
	f.Position, f.fetchedAt, f.endThen = at, now, logEnd
	t.judge(f, now)
	return nil
}

// Tick notes the time. A follower that has everything need not fetch to stay in sync.
func (t *Tracker) Tick(logEnd int64, now time.Time) {
	for i := range t.followers {
		f := &t.followers[i]
		if f.End >= logEnd {
			f.caughtUp = now
		}
		t.judge(f, now)
	}
}

func (t *Tracker) judge(f *follower, now time.Time) {
	f.joining = false
	i := slices.IndexFunc(t.view.Brokers, func(b *meta.Broker) bool { return b.ID == f.ID && b.Start == f.Start })
	if i < 0 {
		return
	}
	b := t.view.Brokers[i]
	f.incarnation = b.Incarnation
	f.joining = b.Live && !b.Stopping && !t.InSync(f.ID) && !t.lags(f, now) && t.whole(f)
}

func (t *Tracker) lags(f *follower, now time.Time) bool { return now.Sub(f.caughtUp) > t.maxLag }

// whole reports whether f can serve the log from its start, and will go on being
// able to once the bucket is emptied.
func (t *Tracker) whole(f *follower) bool {
	if !t.view.Discarding {
		return !t.vouched
	}
	state := t.view.State
	return f.LocalStart != unknown && (f.LocalStart <= state.LogStart || state.Pointer.Bytes > 0 && !t.vouched)
}

func (t *Tracker) find(id int32) *follower {
	for i := range t.followers {
		if t.followers[i].ID == id {
			return &t.followers[i]
		}
	}
	return nil
}

// InSync reports whether the committed ISR names the broker.
func (t *Tracker) InSync(id int32) bool { return names(t.view.State.ISR, id) }

// Awaited reports whether the high watermark waits for the broker.
func (t *Tracker) Awaited(id int32) bool {
	f := t.find(id)
	return f != nil && (f.joining || t.InSync(id) || t.pending != nil && names(t.pending.ISR, id))
}

func names(members []meta.Member, id int32) bool {
	return slices.ContainsFunc(members, func(m meta.Member) bool { return m.ID == id })
}

// End returns where a follower's log ends, or -1 if that is not known.
func (t *Tracker) End(id int32) int64 {
	if f := t.find(id); f != nil {
		return f.End
	}
	return unknown
}

// Replicas returns what every follower holds that is in the ISR or could come to
// be. It stands still while anyone outside the ISR could be elected.
func (t *Tracker) Replicas() tier.Replicas {
	state := t.view.State
	r := tier.Replicas{End: math.MaxInt64, Compacted: math.MaxInt64, TooFew: len(state.ISR) < t.view.MinISR}
	wait := func(p Position) {
		r.End = min(r.End, max(p.End, 0))
		if r.LocalStart != unknown {
			r.LocalStart = max(r.LocalStart, p.LocalStart)
		}
		if p.LocalStart == unknown {
			r.LocalStart = unknown
		}
	}
	waitForAll := func(members []meta.Member) {
		for _, m := range members {
			if f := t.find(m.ID); f != nil && f.incarnation == m.Incarnation {
				wait(f.Position)
			} else if m != state.Leader {
				wait(unheard)
			}
		}
	}
	waitForAll(state.ISR)
	if t.pending != nil {
		waitForAll(t.pending.ISR)
	}
	for i := range t.followers {
		// One that is down or behind may come to lead, with the records that it has.
		r.Compacted = min(r.Compacted, t.followers[i].Compacted)
		if t.followers[i].joining {
			wait(t.followers[i].Position)
		}
	}
	if r.TooFew || len(state.Electable) > 0 {
		wait(unheard)
	}
	t.vouched = t.vouched || t.view.Discarding && r.LocalStart != unknown
	return r
}
