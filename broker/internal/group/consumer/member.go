package consumer

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group/consumer/assign"
)

// The epochs by which a heartbeat asks for something.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is a static member's that has stopped. Its partitions wait for its
	// successor until its session ends.
	awayEpoch = -2
)

// Client is where a request came from.
type Client struct{ ID, Host string }

// A member is three records. Their slices and maps are replaced and never changed,
// so a handler can work on a copy.
type member struct {
	id string
	profile
	target []partition // sorted
	holding

	// stored has a bit for each type of record that it has. Compaction leaves them
	// in any order.
	stored      uint16
	sight       Sight // of its last heartbeat; nil if that was to another coordinator
	sessionEnds time.Time
	revokeBy    time.Time // zero unless it has something to give up
}

// A profile is what a member has said about itself. An empty string stands for none.
type profile struct {
	instance, rack string
	client         Client
	subscription
	rebalanceMillis int32
	assignor        string
}

// A holding is what a member has been given.
type holding struct {
	epoch, previousEpoch int32
	assigned             grants
	revoking             grants // it has been told to give these up, and has not yet said so
	waiting              bool   // others hold part of its target
}

// grants has, for each partition, the epoch since which a member has held it.
type grants map[partition]int32

func (g grants) sorted() []partition { return slices.SortedFunc(maps.Keys(g), assign.Compare) }

func newMember(id string) *member {
	return &member{id: id, profile: profile{subscription: subscription{packedNames: packNames(nil)}, rebalanceMillis: -1}}
}

// updated applies a heartbeat, which leaves out what has not changed.
func (p profile) updated(client Client, req *kmsg.ConsumerGroupHeartbeatRequest) profile {
	update := func(field, to *string) {
		if to != nil {
			*field = *to
		}
	}
	p.client = client
	update(&p.instance, req.InstanceID)
	update(&p.rack, req.RackID)
	update(&p.pattern, req.SubscribedTopicRegex)
	update(&p.assignor, req.ServerAssignor)
	if req.SubscribedTopicNames != nil {
		p.packedNames = packNames(req.SubscribedTopicNames)
	}
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceMillis = req.RebalanceTimeoutMillis
	}
	return p
}

// settledAt reports that the member has exactly its target of that epoch.
func (h holding) settledAt(epoch int32) bool {
	return h.epoch == epoch && len(h.revoking) == 0 && !h.waiting
}

func (h holding) sameHolding(other holding) bool {
	return h.epoch == other.epoch && h.previousEpoch == other.previousEpoch && h.waiting == other.waiting &&
		maps.Equal(h.assigned, other.assigned) && maps.Equal(h.revoking, other.revoking)
}
