package replica

import (
	"context"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

const damageCheck = time.Second

// WatchDamage has yield called, until Close, with the in-sync replicas whose logs
// have turned out to be damaged. Once such a replica is out of the ISR, it drops its
// log and copies the new leader's.
func (m *Manager) WatchDamage(yield func(context.Context, []meta.PartitionID) error) {
	m.running.Go(func() {
		for sleep(m.ctx, damageCheck) {
			var damaged []meta.PartitionID
			for p := range m.current.Load().all {
				if r := p.role.Load(); len(r.state.ISR) > 1 && r.inSync() && p.log.Damaged() {
					damaged = append(damaged, p.key())
				}
			}
			if len(damaged) == 0 {
				continue
			}
			if err := yield(m.ctx, damaged); err != nil && m.ctx.Err() == nil {
				m.cfg.Logger.Warn("cannot hand over a damaged partition; trying again", "error", err)
			}
		}
	})
}
