package group

import (
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
)

// protocol is a group's members, as one rebalance protocol keeps them.
type protocol interface {
	// Machine's Apply gets the group's records of the protocol's own types. Its
	// Deadline is asked after every step that has touched the group.
	coordinator.Machine
	// Gone reports that nothing is stored and nobody waits.
	Gone() bool
	Empty() bool
	// Bytes estimates the memory of the members.
	Bytes() int
	// EmptySince is zero if the time is not known.
	EmptySince() time.Time
	// State and ProtocolType are as ListGroups shows them.
	State() string
	ProtocolType() string
	// Generation rises with each rebalance.
	Generation() int32
	// Subscribes is true if the group cannot tell.
	Subscribes(topic string) bool
	CheckCommit(s *coordinator.Step, memberID string, instanceID *string, generation int32, version int16) error
	CheckTxnCommit(memberID string, instanceID *string, generation int32) error
	// Delete writes the tombstones of a group that is Empty.
	Delete(*coordinator.Step)
}

// A kind is a rebalance protocol.
type kind struct {
	name    string  // the type that ListGroups shows
	records []int16 // the types of record that it owns
	make    func(m *machine, id string) protocol
}

var kinds = []*kind{classicKind, consumerKind}

// kindOf returns the owner of a type of record, or nil.
func kindOf(recordType int16) *kind {
	for _, k := range kinds {
		if slices.Contains(k.records, recordType) {
			return k
		}
	}
	return nil
}

// membership is a protocol that knows its kind. It is zero for a group that only
// stores offsets, which clients see as an empty classic group with no protocol type.
type membership struct {
	protocol
	kind *kind
}

// membersOf returns a group's members, if it exists and their protocol is P.
func membersOf[P protocol](m *machine, id string) (members P, ok bool) {
	if g := m.find(id); g != nil {
		members, ok = g.members.protocol.(P)
	}
	return members, ok
}

// claim is membersOf for a request that may begin a group of kind k, or take over
// an empty one of another. It fails if that other has members.
func claim[P protocol](m *machine, s *coordinator.Step, id string, k *kind) (members P, ok bool) {
	g := m.open(id)
	if g.members.kind != k {
		if !g.empty() {
			return members, false
		}
		if g.members.kind != nil {
			g.members.Delete(s)
		}
		g.former, g.members = g.members, membership{k.make(m, id), k}
	}
	return g.members.protocol.(P), true
}
