package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/status"
)

// reassignments returns the moves under way in some topics. They only refine
// what is shown, so it returns none if the controller does not answer.
func (c *client) reassignments(ctx context.Context, topics ...kadm.TopicDetail) (moves kadm.ListPartitionReassignmentsResponses) {
	var asked kadm.TopicsSet
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if len(p.Replicas) > 1 && len(p.ISR) < len(p.Replicas) { // or else no move would be waiting
				asked.Add(topic.Topic, p.Partition)
			}
		}
	}
	_ = c.promptly(ctx, func(ctx context.Context) (err error) {
		moves, err = c.admin.ListPartitionReassignments(ctx, asked)
		return err
	})
	return moves
}

// placements puts what Kafka's requests tell of a topic in a survey's terms.
func placements(topic kadm.TopicDetail, moves kadm.ListPartitionReassignmentsResponses, minISR int) (all []status.Placement) {
	for _, d := range topic.Partitions.Sorted() {
		p := status.Placement{Topic: topic.Topic, Index: d.Partition, Leader: d.Leader, Replicas: d.Replicas, InSync: d.ISR}
		if m, ok := moves[p.Topic][p.Index]; ok {
			p.Replicas = m.Replicas
			p.Move = &status.Move{From: status.Without(m.Replicas, m.AddingReplicas), To: status.Without(m.Replicas, m.RemovingReplicas)}
		}
		p.MinISR = min(minISR, p.Factor())
		all = append(all, p)
	}
	return all
}

// factors are the replication factors of a topic's partitions, which a
// reassignment can leave unlike.
type factors struct{ least, most int }

func factorsOf(topic kadm.TopicDetail, moves kadm.ListPartitionReassignmentsResponses) factors {
	f := factors{least: math.MaxInt}
	for _, p := range placements(topic, moves, 1) {
		f = factors{min(f.least, p.Factor()), max(f.most, p.Factor())}
	}
	return factors{min(f.least, f.most), f.most}
}

func (f factors) String() string {
	if f.least == f.most {
		return decimal(f.least)
	}
	return fmt.Sprintf("%d-%d", f.least, f.most)
}

// explain puts in plain words what becomes of a topic's records.
func (s settings) explain(f factors) table {
	return append(s.policy().explain(), []string{"Replicas:", explainReplicas(f, int(s.number(keyMinISR)))})
}

func explainReplicas(f factors, setting int) string {
	if f.most == 1 {
		return "One copy of each partition, which is offline while its broker is down."
	}
	minISR := max(1, min(setting, f.least))
	words := fmt.Sprintf("%s copies. A write with acks=all needs %d in sync", f, minISR)
	switch spare := f.least - minISR; {
	case spare == 0:
		return words + ", so such writes stop while one of their brokers is down."
	case minISR == 1:
		return fmt.Sprintf("%s, so writes go on with %s down, but may then have only one copy.", words, count(spare, "broker"))
	default:
		return fmt.Sprintf("%s, so writes go on with %s down.", words, count(spare, "broker"))
	}
}
