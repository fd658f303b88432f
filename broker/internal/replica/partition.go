package replica

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica/isr"
	"github.com/firn/firn/tier"
)

// anyEpoch is the leader epoch of a request that names none.
const anyEpoch = -1

// Partition is this broker's replica of one partition. It is safe for concurrent
// use. Once it is deleted or moved away it answers as one that does not lead.
type Partition struct {
	manager *Manager
	id      tier.ID
	log     storage
	role    atomic.Pointer[role]
	// reportedIn is one more than the last epoch in which it has fetched, or 0.
	reportedIn atomic.Int64

	// mu orders changes of role with what the tracker tells the log.
	mu      sync.Mutex
	tracker *isr.Tracker // nil unless it is the leader, even an isolated one

	// gate is shared by appends, so that none is under way once held is set.
	gate sync.RWMutex
	held chan struct{} // closed when a handover lets appends go on; nil outside one
}

// role is what the cluster expects of a replica. It never changes.
type role struct {
	duty
	since    int64         // the version of the first state that showed this epoch here
	replaced chan struct{} // closed when there is a successor
}

type duty struct {
	state    *meta.Partition
	settings *config.Topic
	*company
}

// company is this broker among the others.
type company struct {
	self    meta.Member // NoLeader while it may neither lead nor follow
	brokers []*meta.Broker
}

func (c *company) broker(id int32) *meta.Broker {
	if i := slices.IndexFunc(c.brokers, func(b *meta.Broker) bool { return b.ID == id }); i >= 0 {
		return c.brokers[i]
	}
	return nil
}

func (d duty) leads() bool { return d.self != meta.NoLeader && d.state.Leader == d.self }

// source returns the broker to copy from, or NoBroker.
func (d duty) source() int32 {
	if d.self == meta.NoLeader || d.state.Leader.ID == d.self.ID {
		return meta.NoBroker
	}
	return d.state.Leader.ID
}

func (d duty) inSync() bool { return slices.Contains(d.state.ISR, d.self) }

func (d duty) minISR() int { return d.state.MinISR(d.settings.MinISR) }

func (d duty) logState() tier.State {
	return tier.State{Epoch: d.state.Epoch, Leader: d.leads(), Start: d.state.LogStart, Pointer: tier.Pointer(d.state.Pointer)}
}

// check holds the epoch that a client believes to be current against the duty's.
func (d duty) check(epoch int32) error {
	switch {
	case epoch != anyEpoch && epoch < d.state.Epoch:
		return kerr.FencedLeaderEpoch
	case epoch > d.state.Epoch:
		return kerr.UnknownLeaderEpoch
	}
	return nil
}

// lead returns the partition's role if it leads in a client's epoch.
func (p *Partition) lead(epoch int32) (*role, error) {
	r := p.role.Load()
	if err := r.check(epoch); err != nil {
		return nil, err
	}
	if !r.leads() {
		return nil, kerr.NotLeaderForPartition
	}
	return r, nil
}

func (p *Partition) key() meta.PartitionID {
	return meta.PartitionID{Topic: p.id.TopicID, Index: p.id.Partition}
}
