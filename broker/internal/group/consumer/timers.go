package consumer

import (
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
)

// maxRemovalBytes keeps the tombstones of one step within the smallest segment.
const maxRemovalBytes = 256 << 10

// Resume gives every member of a loaded group its full time.
func (g *Group) Resume(now time.Time) {
	g.now, g.deadline = now, time.Time{}
	timing := g.cfg.Timing(g.id)
	for _, m := range g.members {
		g.renew(m, timing)
		g.timeRevocation(m)
	}
}

// Deadline is no later than the first time at which a member would have to go, and
// zero if there are no members. A heartbeat does not move it; Expire does.
func (g *Group) Deadline() time.Time {
	if g.Empty() {
		return time.Time{}
	}
	return g.deadline
}

// Expire removes the members that have been silent for too long, or too slow to give
// up partitions.
func (g *Group) Expire(s *coordinator.Step) {
	g.deadline = time.Time{}
	late, bytes := map[*member]bool{}, 0
	for _, m := range g.members {
		due, reason := m.sessionEnds, "its session has ended"
		if !m.revokeBy.IsZero() && m.revokeBy.Before(due) {
			due, reason = m.revokeBy, "it has not given up its partitions within its rebalance timeout"
		}
		g.wakeBy(due) // for a late one too, which may be left or have its write refused
		if !due.After(s.Now) && bytes < maxRemovalBytes {
			late[m] = true
			for _, r := range g.memberTombstones(m.id) {
				bytes += len(r.Key)
			}
			g.cfg.Logger.Info("removing a group's member", "group", g.id, "member", m.id, "client", m.client.ID, "reason", reason)
		}
	}
	g.remove(s, late)
}

func (g *Group) renew(m *member, timing Timing) {
	m.sessionEnds = g.now.Add(timing.Session)
	g.wakeBy(m.sessionEnds)
}

func (g *Group) timeRevocation(m *member) {
	m.revokeBy = time.Time{}
	if len(m.revoking) > 0 {
		m.revokeBy = g.now.Add(time.Duration(m.rebalanceMillis) * time.Millisecond)
		g.wakeBy(m.revokeBy)
	}
}

func (g *Group) wakeBy(due time.Time) {
	if g.deadline.IsZero() || due.Before(g.deadline) {
		g.deadline = due
	}
}
