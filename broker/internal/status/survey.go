package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Survey is what the brokers say of themselves and of the cluster.
type Survey struct {
	// Cluster is the latest state that any of them has: one may be cut off from etcd.
	Cluster
	Reports []Report        // by broker
	Silent  map[int32]error // the brokers that count as live, and did not answer
}

// PartitionID names a partition as people do.
type PartitionID struct {
	Topic string
	Index int32
}

func (id PartitionID) String() string { return id.Topic + "-" + strconv.Itoa(int(id.Index)) }

// Ask adds the reports of some brokers, which it asks all at once.
func (s *Survey) Ask(ids []int32, ask func(id int32) (Report, error)) {
	reports, failures := make([]Report, len(ids)), make([]error, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() { reports[i], failures[i] = ask(id) })
	}
	asking.Wait()

	if s.Silent == nil {
		s.Silent = map[int32]error{}
	}
	for i, report := range reports {
		if failures[i] != nil {
			s.Silent[ids[i]] = failures[i]
			continue
		}
		s.Reports = append(s.Reports, report)
		if report.Cluster.Revision >= s.Revision {
			s.Cluster = report.Cluster
		}
	}
	slices.SortFunc(s.Reports, func(a, b Report) int { return cmp.Compare(a.Broker, b.Broker) })
}

// Complete follows an Ask of the listed brokers, as whoever listed them may have been
// behind. It asks the live ones that were left out, and excuses those that are down.
func (s *Survey) Complete(listed []int32, ask func(id int32) (Report, error)) {
	s.Ask(Without(s.BrokerIDs(func(b Broker) bool { return b.Live }), listed), ask)
	maps.DeleteFunc(s.Silent, func(id int32, _ error) bool { return !s.Broker(id).Live })
}

// From returns the report in an answer that was expected of the broker with that id.
func (r *Response) From(id int32) (Report, error) {
	if r.ErrorCode == 0 && r.Report.Broker != id {
		return Report{}, fmt.Errorf("broker %d answers at its address; see advertised.listeners", r.Report.Broker)
	}
	return r.Report, kerr.ErrorForCode(r.ErrorCode)
}

// Broker returns a broker that is not live if id is not registered.
func (c Cluster) Broker(id int32) Broker {
	if i := slices.IndexFunc(c.Brokers, func(b Broker) bool { return b.ID == id }); i >= 0 {
		return c.Brokers[i]
	}
	return Broker{ID: id}
}

// BrokerIDs returns the ids of the wanted brokers, in order.
func (c Cluster) BrokerIDs(wanted func(Broker) bool) (ids []int32) {
	for _, b := range c.Brokers {
		if wanted(b) {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// HeldBy returns the partitions that have a replica on any of these brokers.
func (c Cluster) HeldBy(ids ...int32) []Placement {
	return Those(c.Partitions, func(p Placement) bool { return Shares(p.Replicas, ids) })
}

// Leader is a partition as the broker that leads it reports it.
type Leader struct {
	*Partition
	Report *Report
}

// Leaders goes by the later epoch where two brokers believe that they lead.
func (s *Survey) Leaders() map[PartitionID]Leader {
	leaders := make(map[PartitionID]Leader)
	for i, r := range s.Reports {
		for j, p := range r.Partitions {
			id := PartitionID{p.Topic, p.Index}
			if other, ok := leaders[id]; p.Leader && (!ok || p.Epoch > other.Epoch) {
				leaders[id] = Leader{&r.Partitions[j], &s.Reports[i]}
			}
		}
	}
	return leaders
}

// Those returns the wanted partitions.
func Those(partitions []Placement, wanted func(Placement) bool) (some []Placement) {
	for _, p := range partitions {
		if wanted(p) {
			some = append(some, p)
		}
	}
	return some
}

// Shares reports whether two lists have a broker in common.
func Shares(a, b []int32) bool {
	return slices.ContainsFunc(a, func(id int32) bool { return slices.Contains(b, id) })
}
