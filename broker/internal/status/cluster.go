package status

import "slices"

// Cluster is the cluster's state as one broker last heard of it from etcd.
type Cluster struct {
	ID string `json:"id"`
	// Revision is etcd's, so of two reports the higher has the later state.
	Revision int64 `json:"revision"`
	// EtcdError says why this broker cannot use etcd. It is empty while it can.
	EtcdError  string `json:"etcd_error,omitzero"`
	Controller int32  `json:"controller"` // -1 if there is none
	// Throttle is the cluster-wide rate of throttled replicas, in bytes a second, or 0.
	Throttle   int64       `json:"throttle,omitzero"`
	Brokers    []Broker    `json:"brokers"`    // by id
	Partitions []Placement `json:"partitions"` // by topic, then index
	Kept       Kept        `json:"kept,omitzero"`
}

// Broker is a registered broker.
type Broker struct {
	ID       int32  `json:"id"`
	Rack     string `json:"rack,omitzero"`
	Live     bool   `json:"live"`
	Stopping bool   `json:"stopping,omitzero"`
	// Throttle is a rate of its own, which outranks the cluster's, or 0.
	Throttle int64 `json:"throttle,omitzero"`
}

// Placement is which brokers hold a partition.
type Placement struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"index"`
	Leader int32  `json:"leader"` // -1 if it has no live one
	// Replicas are in order of preference. During a move they are both old and new.
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"` // the live members of the ISR; none without a leader
	MinISR   int     `json:"min_isr"` // at most the factor
	// Candidates are the brokers that a partition without a leader waits for.
	Candidates []int32 `json:"candidates,omitempty"`
	Move       *Move   `json:"move,omitempty"`
	// FormerFactor is the number of replicas that it had before a restore, until it is placed for good.
	FormerFactor int `json:"former_factor,omitzero"`
}

// Move is a reassignment under way.
type Move struct {
	From []int32 `json:"from"`
	To   []int32 `json:"to"`
}

// Offline reports whether the partition has no leader.
func (p Placement) Offline() bool { return p.Leader < 0 }

// Moving reports whether the partition is being reassigned.
func (p Placement) Moving() bool { return p.Move != nil }

// UnderMinISR reports whether the partition has a leader that refuses acks=all.
func (p Placement) UnderMinISR() bool { return !p.Offline() && len(p.InSync) < p.MinISR }

// UnderReplicated reports whether the partition has a leader, and fewer replicas
// in sync than its factor. One that is still being added is not missed.
func (p Placement) UnderReplicated() bool { return !p.Offline() && len(p.InSync) < p.Factor() }

// Factor is the number of replicas, but for those that are being added.
func (p Placement) Factor() int { return len(p.Replicas) - len(p.Adding()) }

// Target returns the replicas that the partition has once no move is under way.
func (p Placement) Target() []int32 {
	if p.Move != nil {
		return p.Move.To
	}
	return p.Replicas
}

// Adding returns the replicas that a move is bringing in.
func (p Placement) Adding() []int32 {
	if p.Move == nil {
		return nil
	}
	return Without(p.Move.To, p.Move.From)
}

// Without returns the brokers of one list that are not in another.
func Without(ids, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}
