package classic

import (
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Deadline returns a time no later than Expire's next work, or zero. A heartbeat
// leaves it as it is, so Expire visits the members about once in a session.
func (g *Group) Deadline() time.Time {
	if g.unsaved {
		return g.since
	}
	return g.due
}

// Expire ends the sessions and the phase whose time has come.
func (g *Group) Expire(s *coordinator.Step) {
	if g.unsaved {
		g.write(s, g.snapshot(g.since, nil))
	}
	g.due = time.Time{}
	g.expireSessions(s)
	switch {
	case g.phaseEnd.IsZero():
	case s.Now.Before(g.phaseEnd):
		g.wakeAt(g.phaseEnd)
	case g.state == preparing:
		g.expireJoins(s)
	default:
		g.expireSyncs(s)
	}
}

func (g *Group) expireSessions(s *coordinator.Step) {
	for id, end := range g.pending {
		if s.Now.Before(end) {
			g.wakeAt(end)
		} else {
			delete(g.pending, id)
		}
	}
	if len(g.pending) == 0 {
		g.pending = nil // A map never shrinks.
	}
	silent := ""
	for _, m := range g.members {
		switch {
		case !m.mortal(): // Its answer will renew it.
		case s.Now.Before(m.sessionEnd):
			g.wakeAt(m.sessionEnd)
		default:
			g.expel(s, m, "its session timed out")
			silent = m.id
		}
	}
	if silent != "" {
		g.rebalance(s, "a member fell silent", silent)
	}
	g.endJoinsIfAllIn(s)
}

func (g *Group) expel(s *coordinator.Step, m *member, reason string) {
	g.logger.Info("removed a member from its group", "group", g.id, "member", m.id, "reason", reason)
	g.remove(s, m)
}

func (g *Group) renew(m *member, now time.Time) { m.sessionEnd = g.wakeAt(now.Add(m.sessionTimeout)) }

// wakeAt sees to it that Expire is called by t, which it returns.
func (g *Group) wakeAt(t time.Time) time.Time {
	if g.due.IsZero() || t.Before(g.due) {
		g.due = t
	}
	return t
}
