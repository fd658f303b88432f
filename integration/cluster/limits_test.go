package cluster

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestBrokersReplicateWhenClientsHaveUsedUpTheLimits(t *testing.T) {
	const places = 20
	c := newAskedCluster(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{
		"max.connections": fmt.Sprint(places), "max.connections.per.ip": fmt.Sprint(places), "max.partitions.per.request": "1",
	}})
	c.Start()
	for _, topic := range []string{"a", "b", "c"} {
		c.NewTopicOn(topic, [][]int32{{1, 2}})
	}
	leader, follower := c.Broker(1), c.Broker(2)
	follower.Stop()

	client := c.at(1)
	inSync := func() string {
		var sizes []int
		for _, topic := range answerFrom[*kmsg.MetadataResponse](c, client, new(kmsg.MetadataRequest)).Topics {
			sizes = append(sizes, len(topic.Partitions[0].ISR))
		}
		return fmt.Sprint(sizes)
	}
	c.await("the leader is alone", inSync, "[1 1 1]")
	for range 2 * places {
		conn, err := net.Dial("tcp", leader.Addr)
		harness.Check(t, err)
		defer conn.Close()
	}
	c.await("clients are refused", func() string { return fmt.Sprint(leader.Metric("firn_limit_refusals_total") >= places) }, "true")
	inSync() // so that it is not the connection that makes way

	follower.Start()
	c.await("the follower has fetched all three at once", inSync, "[2 2 2]")
	c.expect("fetches refused", fmt.Sprint(leader.Metric("firn_limit_refusals_total", `limit="max.partitions.per.request"`)), "0")
}

func TestNoBrokerIsGivenMorePartitionsThanItMayHold(t *testing.T) {
	c := newAskedCluster(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{"max.partitions.per.broker": "3"}})
	c.Start()
	to := c.at(2)
	create := func(topic string, partitions int32) string {
		return codeOr(answerFrom[*kmsg.CreateTopicsResponse](c, to, &kmsg.CreateTopicsRequest{
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1}},
		}).Topics[0].ErrorCode, "")
	}
	c.NewTopicOn("first", [][]int32{{1}, {1}})
	c.NewTopicOn("second", [][]int32{{2}, {2}})

	moves := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	moves.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "second", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
		{Partition: 0, Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{1}},
	}}}
	moved := answerFrom[*kmsg.AlterPartitionAssignmentsResponse](c, to, moves).Topics[0].Partitions
	c.expect("two moves, with room for one", codeOr(moved[0].ErrorCode, "")+" "+codeOr(moved[1].ErrorCode, ""), "ok POLICY_VIOLATION")
	if said := moved[1].ErrorMessage; said == nil || !strings.Contains(*said, "broker 1") || !strings.Contains(*said, "max.partitions.per.broker") {
		t.Errorf("the refusal names no broker or no setting: %v", said)
	}
	c.await("the move ends", func() string { return c.moves(to) }, "[]")
	c.expect("a move that adds nothing to the full broker", c.move(to, "first", false, 1), "ok")

	c.expect("a topic that fits nowhere", create("third", 3), "POLICY_VIOLATION")
	c.expect("one that fits on the other broker", create("third", 2), "ok")
	for _, b := range c.Brokers {
		c.await("each broker is full", func() string { return fmt.Sprint(b.Metric("firn_partitions")) }, "3")
	}
}

func TestMarkersAreNotHeldToTheLimitOnAClientsPartitions(t *testing.T) {
	harness.OnlyFull(t)
	c := newAskedCluster(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{
		"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "2",
	}})
	c.Start()
	c.NewTopicOn("wide", [][]int32{{1}, {1}, {2}, {2}}) // Whichever coordinates, it sends the other two at once.
	for _, b := range c.Brokers {
		b.Settings["max.partitions.per.request"] = "1"
		b.Restart()
	}
	ctx := harness.Context(t)
	x := c.Transactor(&harness.Journal{Topic: "wide"}, "x", harness.Version2, 0)
	for range 2 { // The second cannot begin until the markers of the first are written.
		harness.Check(t, x.Write(ctx, 0, 1, 2, 3))
		harness.Check(t, x.End(ctx, harness.Committed))
	}
	for _, b := range c.Brokers {
		c.expect("refusals", fmt.Sprint(b.Metric("firn_limit_refusals_total")), "0")
	}
}
