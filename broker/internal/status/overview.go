package status

import "slices"

// Overview is a cluster's health and its brokers.
type Overview struct {
	ClusterID  string   `json:"cluster_id"`
	Controller *int32   `json:"controller"`
	Buckets    []string `json:"buckets"`
	// Health is healthy, degraded or unavailable, and Summary says that in words.
	Health   string   `json:"health"`
	Summary  string   `json:"summary"`
	Problems []string `json:"problems"`

	Partitions PartitionCounts `json:"partitions"`
	Brokers    []BrokerState   `json:"brokers"`
}

// PartitionCounts has a partition under all that ails it.
type PartitionCounts struct {
	Total           int `json:"total"`
	Offline         int `json:"offline"`
	UnderMinISR     int `json:"under_min_isr"`
	UnderReplicated int `json:"under_replicated"`
	Moving          int `json:"moving"`
}

// BrokerState is a registered broker and what it holds.
type BrokerState struct {
	ID        int32  `json:"broker"`
	State     string `json:"state"` // up, stopping, silent or down
	Address   string `json:"address"`
	Rack      string `json:"rack"`
	Leaders   int    `json:"leaders"`
	Replicas  int    `json:"replicas"`
	OutOfSync int    `json:"out_of_sync"`
	// Only a broker that answers has these.
	LocalBytes *int64 `json:"local_bytes"`
	Disks      []Disk `json:"disks"`
}

// Overview takes the address to show for each broker.
func (s *Survey) Overview(addresses map[int32]string) Overview {
	count := func(wanted func(Placement) bool) int { return len(Those(s.Partitions, wanted)) }
	o := Overview{
		ClusterID: s.ID, Controller: known(s.Controller), Buckets: s.Buckets(), Problems: append([]string{}, s.Problems()...),
		Partitions: PartitionCounts{
			len(s.Partitions), count(Placement.Offline), count(Placement.UnderMinISR), count(Placement.UnderReplicated), count(Placement.Moving),
		},
		Brokers: s.brokerStates(addresses),
	}
	switch {
	case len(s.Kept.Awaited) > 0:
		o.Health, o.Summary = "unavailable", "unavailable. It is being restored, and waits for brokers."
	case o.Partitions.Offline > 0:
		o.Health, o.Summary = "unavailable", "unavailable in part. Some partitions can be neither read nor written."
	case o.Partitions.UnderMinISR > 0:
		o.Health, o.Summary = "unavailable", "unavailable in part. Some partitions refuse writes with acks=all."
	case len(o.Problems) > 0:
		o.Health, o.Summary = "degraded", "degraded. Every partition has a leader, but see below."
	default:
		o.Health, o.Summary = "healthy", "healthy. Every broker is up, and every partition has a leader and all its replicas in sync."
	}
	return o
}

// known returns nil for the id that stands for no broker.
func known(id int32) *int32 {
	if id < 0 {
		return nil
	}
	return &id
}

func (s *Survey) brokerStates(addresses map[int32]string) (states []BrokerState) {
	leaders, replicas, behind := map[int32]int{}, map[int32]int{}, map[int32]int{}
	for _, p := range s.Partitions {
		leaders[p.Leader]++
		for _, id := range p.Replicas {
			replicas[id]++
			if !slices.Contains(p.InSync, id) {
				behind[id]++
			}
		}
	}
	for _, b := range s.Brokers {
		state := BrokerState{
			ID: b.ID, State: "up", Address: addresses[b.ID], Rack: b.Rack,
			Leaders: leaders[b.ID], Replicas: replicas[b.ID], OutOfSync: behind[b.ID], Disks: []Disk{},
		}
		switch {
		case !b.Live:
			state.State = "down"
		case b.Stopping:
			state.State = "stopping"
		case s.Silent[b.ID] != nil:
			state.State = "silent"
		}
		if i := slices.IndexFunc(s.Reports, func(r Report) bool { return r.Broker == b.ID }); i >= 0 {
			state.LocalBytes, state.Disks = new(int64), append(state.Disks, s.Reports[i].Disks...)
			for _, p := range s.Reports[i].Partitions {
				*state.LocalBytes += p.Local.Bytes
			}
		}
		states = append(states, state)
	}
	return states
}

// Controls reports whether a broker is the controller.
func (o Overview) Controls(id int32) bool { return o.Controller != nil && *o.Controller == id }
