package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// minPostponement keeps a group whose rebalance timeout is zero from spinning.
const minPostponement = time.Second

// rebalance follows a change of the members. It begins a join phase unless one is
// under way, and ends it if nobody is missing.
func (g *Group) rebalance(s *coordinator.Step, reason, memberID string) {
	if g.state != preparing {
		g.logger.Info("a group rebalances", "group", g.id, "generation", g.generation, "reason", reason, "member", memberID)
		for _, m := range g.members {
			m.owesSync = false
			if m.syncing != nil {
				m.answerSync(s, Assigned{}, kerr.RebalanceInProgress)
				g.renew(m, s.Now)
			}
		}
		g.beginJoins(s.Now)
	}
	g.endJoinsIfAllIn(s)
}

func (g *Group) beginJoins(now time.Time) {
	wait := g.rebalanceTimeout()
	if g.state == empty {
		wait, g.gathering, g.unsaved, g.topics = g.cfg.InitialDelay, true, false, subscription{}
	}
	g.enter(preparing, now)
	g.phaseEnd = g.wakeAt(now.Add(wait))
}

func (g *Group) endJoinsIfAllIn(s *coordinator.Step) {
	if g.state == preparing && !g.gathering && g.joined == len(g.members) && len(g.pending) == 0 {
		g.endJoins(s)
	}
}

// expireJoins ends a join phase whose time is up. A gathering goes on while members
// keep coming, for the rebalance timeout at most.
func (g *Group) expireJoins(s *coordinator.Step) {
	if left := g.since.Add(g.rebalanceTimeout()).Sub(s.Now); g.newcomers && left > 0 {
		g.newcomers, g.phaseEnd = false, g.wakeAt(s.Now.Add(min(g.cfg.InitialDelay, left)))
		return
	}
	for _, m := range g.members {
		if m.joining == nil && m.instance == nil {
			g.expel(s, m, "it did not rejoin within the rebalance timeout")
		}
	}
	g.endJoins(s)
}

// endJoins begins the next generation. Static members that have not joined are part of it.
func (g *Group) endJoins(s *coordinator.Step) {
	g.gathering, g.newcomers = false, false
	switch {
	case len(g.members) == 0:
		g.generation++
		g.enter(empty, s.Now)
		g.roster, g.protocol, g.leader, g.phaseEnd, g.unsaved = roster{}, "", "", time.Time{}, true
		g.write(s, g.snapshot(s.Now, nil))
	case g.joined == 0: // Nobody could lead. They come back, or their sessions end.
		g.phaseEnd = g.wakeAt(s.Now.Add(max(g.rebalanceTimeout(), minPostponement)))
	default:
		g.generation++
		g.enter(completing, s.Now)
		g.protocol, g.leader = g.vote(), g.elect().id
		g.topics = g.subscribed()
		g.phaseEnd = g.wakeAt(s.Now.Add(g.rebalanceTimeout()))
		g.saveStaticIDs(s)
		for _, m := range g.members {
			g.answerJoin(s, m, g.welcome(m), nil)
			m.novice, m.owesSync = false, true
			g.renew(m, s.Now)
		}
	}
}

// elect returns the last leader if it has joined, or else the eldest that has.
func (g *Group) elect() *member {
	if m := g.members[g.leader]; m != nil && m.joining != nil {
		return m
	}
	members := g.byAge()
	return members[slices.IndexFunc(members, func(m *member) bool { return m.joining != nil })]
}
