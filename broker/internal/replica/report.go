package replica

import (
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// Report is the state of one replica.
type Report struct {
	Topic string
	Index int32
	tier.Status
	State  *meta.Partition
	MinISR int
	// Followers is empty unless this replica leads.
	Followers []Follower
}

// Follower is another replica, as its leader sees it.
type Follower struct {
	ID  int32
	End int64 // -1 until it has fetched in this epoch
}

// Reports describes every replica here, in order of topic and then index.
func (m *Manager) Reports() (reports []Report) {
	for p := range m.current.Load().all {
		r := p.role.Load()
		report := Report{Topic: p.id.Topic, Index: p.id.Partition, Status: p.log.Status(), State: r.state, MinISR: r.minISR()}
		for _, id := range r.state.Replicas {
			if r.leads() && id != r.self.ID {
				report.Followers = append(report.Followers, Follower{ID: id, End: p.followerEnd(id)})
			}
		}
		reports = append(reports, report)
	}
	return reports
}

// Count is how many reports there would be now.
func (m *Manager) Count() (n int) {
	for range m.current.Load().all {
		n++
	}
	return n
}

// Stats counts the replicas that have left and joined ISRs under this leader.
type Stats struct{ ISRShrinks, ISRExpands int64 }

// Stats returns the Manager's counters.
func (m *Manager) Stats() Stats {
	return Stats{ISRShrinks: m.shrinks.Load(), ISRExpands: m.expands.Load()}
}

// Disks describes the log directories.
func (m *Manager) Disks() []tier.Disk { return m.cfg.Engine.Disks() }
