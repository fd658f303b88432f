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
			damaged := map[meta.PartitionID][]meta.Member{}
			for p := range m.current.Load().all {
				if r := p.role.Load(); len(r.state.ISR) > 1 && r.inSync() && p.log.Damaged() {
					damaged[p.key()] = r.state.ISR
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

type lastYield struct {
	isr   []meta.Member
	at    time.Time
	pause time.Duration
}

// repeat is given the ISRs of the damaged replicas, and calls yield with those that are
// due: after a pause that doubles, or at once if the ISR is another than last time.
func (y yields) repeat(damaged map[meta.PartitionID][]meta.Member, now time.Time, yield func([]meta.PartitionID) error) error {
	maps.DeleteFunc(y, func(id meta.PartitionID, last lastYield) bool { return !slices.Equal(last.isr, damaged[id]) })
	var due []meta.PartitionID
	for id := range damaged {
		if last := y[id]; now.Sub(last.at) >= last.pause {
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
		y[id] = lastYield{isr: damaged[id], at: now, pause: min(2*max(y[id].pause, damageCheck), longestYieldPause)}
	}
	return nil
}
