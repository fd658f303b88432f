package replica

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// anyEpoch is the leader epoch of a request that names none.
const anyEpoch = -1

// Partition is this broker's replica of one partition. It is safe for concurrent
// use. Once its topic is deleted it answers as one that does not lead.
type Partition struct {
	id   tier.ID
	log  *tier.Log
	role atomic.Pointer[role]
}

// role is what the cluster expects of a replica.
type role struct {
	state    *meta.Partition
	settings *config.Topic
	leader   bool
}

func (r role) logState() tier.State {
	return tier.State{Epoch: r.state.Epoch, Leader: r.leader, Start: r.state.LogStart, Pointer: tier.Pointer(r.state.Pointer)}
}

// replicated returns how far the other in-sync replicas are known to have come.
func (r role) replicated() int64 {
	if r.leader && len(r.state.ISR) == 1 {
		return tier.Alone
	}
	return 0
}

// lead returns the partition's role if it leads, in the epoch that a client
// believes to be current.
func (p *Partition) lead(epoch int32) (*role, error) {
	switch r := p.role.Load(); {
	case epoch != anyEpoch && epoch < r.state.Epoch:
		return nil, kerr.FencedLeaderEpoch
	case epoch > r.state.Epoch:
		return nil, kerr.UnknownLeaderEpoch
	case !r.leader:
		return nil, kerr.NotLeaderForPartition
	default:
		return r, nil
	}
}
