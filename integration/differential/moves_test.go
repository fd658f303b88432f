package differential

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// playMoves moves replicas and leaders, and at last removes the stopped broker.
func (h *history) playMoves() {
	h.subjects = []string{"moving", "moving", "moved"}
	h.create("moving", [][]int32{{1, 2}, {2, 3}, {3, 1}})
	h.create("moved", [][]int32{{1}})
	h.play(160, h.alterPartitionAssignments, h.alterPartitionAssignments, h.electLeaders, h.listPartitionReassignments, h.describeTopicPartitions)

	h.send(1, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: patience, TopicNames: h.subjects[1:]})
	for _, id := range []int32{99, -1, math.MaxInt32, stoppedBroker, stoppedBroker} {
		h.send(h.anyBroker(), &kmsg.UnregisterBrokerRequest{Version: h.version(kmsg.UnregisterBroker), BrokerID: id})
	}
	h.settleMetadata()
	h.play(12, h.describeCluster)
}

func moveOf(p *partition, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: patience, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: p.topic.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.index, Replicas: replicas}}},
	}}
}

func electionOf(p *partition) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: patience, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}}}
}

// lead puts a partition's replicas in another order, and has the first lead.
func (h *history) lead(p *partition, replicas []int32) {
	h.settleLogs()
	h.send(1, moveOf(p, replicas))
	h.send(1, electionOf(p))
}

func (h *history) alterPartitionAssignments() {
	all, broker := h.selections()
	req := &kmsg.AlterPartitionAssignmentsRequest{Version: h.version(kmsg.AlterPartitionAssignments), TimeoutMillis: patience, AllowReplicationFactorChange: !h.oneIn(3)}
	for _, s := range withoutRepeats(all) {
		t := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: s.name}
		for _, p := range s.chosen {
			t.Partitions = append(t.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.index, Replicas: h.destinationOf(p)})
		}
		req.Topics = append(req.Topics, t)
	}
	h.send(broker, req)
}

// destinationOf returns replicas to move p to, or nil to cancel its move. It keeps
// clear of changing a move, and of those whose cancellation Kafka leaves reordered.
func (h *history) destinationOf(p *partition) []int32 {
	switch {
	case slices.Contains(p.replicas, stoppedBroker), h.oneIn(8):
		return nil
	case len(p.replicas) > 0 && h.oneIn(3):
		return append(slices.Clone(p.replicas[:len(p.replicas)-h.IntN(2)]), stoppedBroker)
	default:
		return h.replicas(1 + h.IntN(brokers))
	}
}

func (h *history) electLeaders() {
	all, broker := h.selections()
	req := &kmsg.ElectLeadersRequest{
		Version: h.version(kmsg.ElectLeaders), TimeoutMillis: patience, ElectionType: mostly[int8](h, 0, 1, 1, 2), Topics: []kmsg.ElectLeadersRequestTopic{},
	}
	for _, s := range all {
		req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: s.name, Partitions: s.indexes()})
	}
	req.Topics = orNull(h, req.Topics)
	h.send(broker, req)
}

func (h *history) listPartitionReassignments() {
	all, broker := h.selections()
	req := &kmsg.ListPartitionReassignmentsRequest{
		Version: h.version(kmsg.ListPartitionReassignments), TimeoutMillis: patience, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{},
	}
	for _, s := range all {
		req.Topics = append(req.Topics, kmsg.ListPartitionReassignmentsRequestTopic{Topic: s.name, Partitions: s.indexes()})
	}
	req.Topics = orNull(h, req.Topics)
	h.send(broker, req)
}
