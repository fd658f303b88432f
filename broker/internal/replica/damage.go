package replica

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	damageCheck       = time.Second
	longestYieldPause = 5 * time.Minute
)

// WatchDamage has yield called, until Close, with the in-sync replicas whose logs
// have turned out to be damaged. Once such a replica is out of the ISR, it sets its
// log aside and copies the new leader's.
func (m *Manager) WatchDamage(yield func(context.Context, []meta.PartitionID) error) {
	m.running.Go(func() {
		past := yields{}
		for sleep(m.ctx, damageCheck) {
			damaged := map[meta.PartitionID]post{}
			for p := range m.current.Load().all {
				if r := p.role.Load(); len(r.state.ISR) > 1 && r.inSync() && p.log.Damaged() {
					damaged[p.key()] = post{r.state.ISR, r.leads()}
				}
			}
			err := past.repeat(damaged, time.Now(), func(due []meta.PartitionID) error { return yield(m.ctx, due) })
			if err != nil && m.ctx.Err() == nil {
				m.cfg.Logger.Warn("cannot hand over a damaged partition; trying again", "error", err)
			}
		}
	})
}

// yields holds the last yield of each replica that is still in its ISR. Two damaged
// ones that cannot be spared would otherwise pass the leadership to and fro at every check.
type yields map[meta.PartitionID]lastYield

// post is where a damaged replica stands.
type post struct {
	isr   []meta.Member
	leads bool
}

type lastYield struct {
	isr   []meta.Member
	led   bool // at this yield or an earlier one
	at    time.Time
	pause time.Duration
}

// repeat calls yield with the damaged replicas that are due: after a pause that doubles,
// or at once if the ISR is another than last time, or the replica leads for the first time.
func (y yields) repeat(damaged map[meta.PartitionID]post, now time.Time, yield func([]meta.PartitionID) error) error {
	maps.DeleteFunc(y, func(id meta.PartitionID, last lastYield) bool { return !slices.Equal(last.isr, damaged[id].isr) })
	var due []meta.PartitionID
	for id, p := range damaged {
		if last := y[id]; now.Sub(last.at) >= last.pause || p.leads && !last.led {
			due = append(due, id)
		}
	}
	if len(due) == 0 {
		return nil
	}
	if err := yield(due); err != nil {
		return err
	}
	for _, id := range due {
		p, last := damaged[id], y[id]
		y[id] = lastYield{isr: p.isr, led: last.led || p.leads, at: now, pause: min(2*max(last.pause, damageCheck), longestYieldPause)}
	}
	return nil
}
