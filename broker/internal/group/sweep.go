package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

// maxSwept is how many groups one step looks at, while requests wait.
const maxSwept = 100

// A sweep is a pass over a machine's groups. Each removes the offsets of deleted
// topics. A periodic one also removes expired offsets, and then the groups that
// have neither offsets nor members.
type sweep struct {
	// next is the time of the next periodic one. It is zero while there are no groups,
	// so that the first to come does not meet a sweep that is overdue.
	next     time.Time
	periodic bool
	// pending holds the ids that it has yet to finish with.
	pending []string
}

func (m *machine) beginSweep() { m.sweep.pending = slices.Collect(maps.Keys(m.groups)) }

func (m *machine) sweepDue() time.Time {
	switch {
	case len(m.groups) == 0:
		m.sweep = sweep{}
	case len(m.sweep.pending) > 0, m.sweep.next.IsZero():
		return coordinator.LongAgo
	}
	return m.sweep.next
}

// sweepSome goes on until it has written something.
func (m *machine) sweepSome(s *coordinator.Step) {
	w := &m.sweep
	if w.next.IsZero() {
		w.next = s.Now.Add(m.Settings.RetentionCheck)
	}
	if len(w.pending) == 0 {
		if w.next.After(s.Now) {
			return
		}
		w.next, w.periodic = s.Now.Add(m.Settings.RetentionCheck), true
		m.beginSweep()
	}
	for n := 0; n < maxSwept && len(w.pending) > 0 && len(s.Records()) == 0; n++ {
		if g := m.find(w.pending[0]); g == nil || m.sweepGroup(s, g) {
			w.pending = w.pending[1:]
		}
	}
	if len(w.pending) == 0 {
		w.pending, w.periodic = nil, false
	}
}

// sweepGroup is not done with a group until it has seen its offsets go.
func (m *machine) sweepGroup(s *coordinator.Step, g *group) (done bool) {
	im := m.Image()
	dropped, _ := g.dropOffsets(s, func(o Offset) bool {
		return !g.unstable(o.Partition, im) && (o.orphaned(im) || m.sweep.periodic && g.expired(o, s.Now, m.Settings.Retention))
	})
	if m.sweep.periodic && !g.hasOffsets() && g.empty() {
		g.dissolve(s)
	}
	return dropped == 0
}

// expired follows Kafka. An offset is kept while a member may use it. After that
// its age counts from when the group became empty, if its protocol keeps that time,
// and else from its commit.
func (g *group) expired(o Offset, now time.Time, retention time.Duration) bool {
	since := time.UnixMilli(o.Committed)
	switch {
	case g.members.kind == nil:
	case g.members.Empty():
		if emptied := g.members.EmptySince(); !emptied.IsZero() && g.members.ProtocolType() != "" {
			since = emptied
		}
	case g.members.Subscribes(o.Topic):
		return false
	case g.members.kind.name == "classic" && g.members.State() != "Stable": // its subscriptions are in flux
		return false
	}
	if o.Expires != 0 {
		return now.UnixMilli() >= o.Expires
	}
	return now.Sub(since) >= retention
}

// watchTopics begins a sweep whenever a topic has been deleted. A machine that is
// loading begins its own.
func (c *Coordinator) watchTopics(ctx context.Context, last *meta.Image) {
	for {
		_, changed := c.Terms()
		im := c.Image()
		deleted := func(t *meta.Topic) bool { return im.TopicByID(t.ID) == nil }
		if im.CatalogRevision != last.CatalogRevision && slices.ContainsFunc(last.Topics(), deleted) {
			c.runtime.Visit((*machine).beginSweep)
		}
		last = im
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
