package cluster

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// movedLoad takes a follower some twenty fetches.
var movedLoad = harness.Load{Batches: 20, Records: 10, Size: 1500}

// move reassigns partition 0, or with no replicas cancels its reassignment.
func (c askedCluster) move(to kmsg.Requestor, topic string, anyFactor bool, replicas ...int32) string {
	c.t.Helper()
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.AllowReplicationFactorChange = anyFactor
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}},
	}
	return codeOr(answerFrom[*kmsg.AlterPartitionAssignmentsResponse](c, to, req).Topics[0].Partitions[0].ErrorCode, "")
}

// moves lists the reassignments in flight: all, or those of some topics' partition 0.
func (c askedCluster) moves(to kmsg.Requestor, topics ...string) string {
	c.t.Helper()
	req := kmsg.NewPtrListPartitionReassignmentsRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.ListPartitionReassignmentsRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	resp := answerFrom[*kmsg.ListPartitionReassignmentsResponse](c, to, req)
	var all []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			all = append(all, fmt.Sprintf("%s-%d %v +%v -%v", t.Topic, p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas))
		}
	}
	return codeOr(resp.ErrorCode, fmt.Sprint(all))
}

// awaitGone waits until a broker has no directory of a topic, under any name.
func (c askedCluster) awaitGone(topic string, id int32) {
	c.t.Helper()
	c.await(fmt.Sprintf("broker %d has deleted %s", id, topic), func() string {
		left, err := filepath.Glob(filepath.Join(c.Broker(id).LogDirs()[0], topic+"-*"))
		harness.Check(c.t, err)
		return strings.Join(left, " ")
	}, "")
}

// stored gives the size and lag of a broker's replica of partition 0.
func (c askedCluster) stored(id int32, topic string) string {
	c.t.Helper()
	req := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	for _, t := range answerFrom[*kmsg.DescribeLogDirsResponse](c, c.at(id), req).Dirs[0].Topics {
		return fmt.Sprintf("%d bytes, %d behind", t.Partitions[0].Size, t.Partitions[0].OffsetLag)
	}
	return "nothing"
}

func (c askedCluster) checkReassignment() {
	const topic = "moved"
	ledger, via := c.NewTopicOn(topic, [][]int32{{1, 2}}), c.at(2)
	ledger.Produce(c.t, c.Client(), movedLoad)
	load := c.StartWorkload(ledger, harness.Pace{})

	c.expect("a change of factor without leave", c.move(via, topic, false, 1, 2, 3), "INVALID_REPLICATION_FACTOR")
	for _, step := range []struct {
		anyFactor bool
		replicas  []int32
		want      string
		left      []int32
	}{
		{true, []int32{1, 2, 3}, "1 leads [1 2 3], in sync [1 2 3]", nil},
		{false, []int32{4, 3, 2}, "4 leads [4 3 2], in sync [2 3 4]", []int32{1}},
		{true, []int32{3}, "3 leads [3], in sync [3]", []int32{2, 4}},
		{true, []int32{1, 2}, "1 leads [1 2], in sync [1 2]", []int32{3}},
	} {
		what := fmt.Sprint("the move to ", step.replicas)
		c.expect(what, c.move(via, topic, step.anyFactor, step.replicas...), "ok")
		c.await(what+" ends", func() string { return c.moves(via) }, "[]")
		c.expect("after "+what, c.described(via, topic)(), step.want)
		for _, id := range step.left {
			c.awaitGone(topic, id)
		}
		load.AwaitWrites()
	}
	load.Finish()
	c.ExpectEqualReplicas(topic)
	c.expect("the follower's log", c.stored(2, topic), c.stored(1, topic))
	c.expect("the former leader's", c.stored(3, topic), "nothing")
}

// setRate sets a broker's throttle on one side of replication. Nil lifts it.
func (c askedCluster) setRate(side string, id int32, rate *string) {
	c.t.Helper()
	change := kadm.AlterConfig{Op: kadm.SetConfig, Name: side + ".replication.throttled.rate", Value: rate}
	if rate == nil {
		change.Op = kadm.DeleteConfig
	}
	resps, err := c.Admin().AlterBrokerConfigs(harness.Context(c.t), []kadm.AlterConfig{change}, id)
	harness.Check(c.t, err)
	harness.Check(c.t, resps[0].Err)
}

// checkThrottle moves two equal topics from broker 1 to broker 4, one of them
// throttled by the broker on the given side. The other starts later and must
// finish first, which shows the throttle without a clock.
func (c askedCluster) checkThrottle(side string, id int32) {
	slow, free, via := side+".slow", side+".free", c.at(3)
	ledger := c.NewTopicOn(slow, [][]int32{{1, 2}}, harness.Settings{side + ".replication.throttled.replicas": "*"})
	c.setRate(side, id, new("100"))
	// The replica that is in sync is not held back, or this would take an hour.
	ledger.Produce(c.t, c.Client(), movedLoad)
	c.NewTopicOn(free, [][]int32{{1, 2}}).Produce(c.t, c.Client(), movedLoad)

	inFlight := "[" + slow + "-0 [1 4 2] +[4] -[2]]"
	c.expect("the throttled move", c.move(via, slow, false, 1, 4), "ok")
	c.expect("the free move", c.move(via, free, false, 1, 4), "ok")
	c.await("the free move ends", func() string { return c.moves(via, free) }, "[]")
	c.expect("what another broker lists", c.moves(c.at(2)), inFlight)
	if copied, all := c.Broker(4).LocalLog(slow, 0).End, ledger.End()[0]; copied > all/2 {
		c.t.Errorf("the %s's throttle let %d of %d records through", side, copied, all)
	}

	c.expect("a cancellation", c.move(via, slow, false), "ok")
	c.expect("after it", c.described(via, slow)(), "1 leads [1 2], in sync [1 2]")
	c.expect("another", c.move(via, slow, false), "NO_REASSIGNMENT_IN_PROGRESS")
	c.awaitGone(slow, 4)

	c.expect("the move again", c.move(via, slow, false, 1, 4), "ok")
	c.expect("what is listed of it", c.moves(via, slow, "absent"), inFlight)
	c.setRate(side, id, nil)
	c.await("the move ends once the throttle is lifted", c.described(via, slow), "1 leads [1 4], in sync [1 4]")
	c.ExpectEqualReplicas(slow)
	c.awaitGone(slow, 2)
}
