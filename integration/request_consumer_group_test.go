package integration

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wireConsumer is a member under the consumer protocol. It names the range assignor,
// whose choices are the same in any broker.
type wireConsumer struct {
	*wire
	version   int16
	group, id string
	instance  *string
	topic     wirePartition
}

// newConsumer returns the member "x" of a new group, once its coordinator serves.
func (w *wire) newConsumer(version int16, topic wirePartition) wireConsumer {
	w.t.Helper()
	c := wireConsumer{wire: w, version: version, group: w.newName(), id: "x", topic: topic}
	w.await("the coordinator", func() string {
		answerTo[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: c.group})
		return c.describeGroup()
	}, "GROUP_ID_NOT_FOUND")
	if w.kafka {
		c.awaitTopic()
	}
	return c
}

// awaitTopic waits for Kafka's coordinator, which hears of a topic only after the broker
// serves it. Nothing but an assignment shows that, so a trial group comes and goes.
func (c wireConsumer) awaitTopic() {
	c.t.Helper()
	c.await("the coordinator to assign the topic", func() string {
		joined := answerTo[*kmsg.ConsumerGroupHeartbeatResponse](c.wire, c.heartbeatAt(0))
		return outcome(joined.ErrorCode, fmt.Sprint(joined.Assignment != nil && len(joined.Assignment.Topics) > 0))
	}, "true")
	c.expect("the trial's end", c.beat(-1), "epoch -1")
	deleted := answerTo[*kmsg.DeleteGroupsResponse](c.wire, &kmsg.DeleteGroupsRequest{Groups: []string{c.group}})
	c.expect("the trial group's deletion", outcome(deleted.Groups[0].ErrorCode, ""), "ok")
}

func (c wireConsumer) named(id string) wireConsumer { c.id = id; return c }

func (c wireConsumer) heartbeatAt(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.MemberEpoch, req.InstanceID = c.version, c.group, c.id, epoch, c.instance
	if epoch == 0 {
		req.RebalanceTimeoutMillis, req.ServerAssignor = 60_000, new("range")
		req.SubscribedTopicNames, req.Topics = []string{c.topic.topic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	return req
}

// beat says which partitions the member owns, if it is given any.
func (c wireConsumer) beat(epoch int32, owned ...int32) string {
	req := c.heartbeatAt(epoch)
	if owned != nil {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: c.topic.id, Partitions: owned}}
	}
	return c.say(req)
}

func (c wireConsumer) say(req *kmsg.ConsumerGroupHeartbeatRequest) string {
	resp := answerTo[*kmsg.ConsumerGroupHeartbeatResponse](c.wire, req)
	words := fmt.Sprint("epoch ", resp.MemberEpoch)
	if resp.Assignment != nil {
		var given []int32
		for _, t := range resp.Assignment.Topics {
			given = append(given, t.Partitions...)
		}
		words += fmt.Sprint(" ", slices.Sorted(slices.Values(given)))
	}
	return outcome(resp.ErrorCode, words)
}

func (c wireConsumer) describeGroup() string {
	req := &kmsg.ConsumerGroupDescribeRequest{Version: c.version, Groups: []string{c.group}}
	g := answerTo[*kmsg.ConsumerGroupDescribeResponse](c.wire, req).Groups[0]
	count := func(a kmsg.Assignment) (n int) {
		for _, t := range a.TopicPartitions {
			n += len(t.Partitions)
		}
		return n
	}
	var members []string
	for _, m := range g.Members {
		members = append(members, fmt.Sprintf("%s at %d has %d of %d", m.MemberID, m.MemberEpoch, count(m.Assignment), count(m.TargetAssignment)))
	}
	slices.Sort(members)
	return outcome(g.ErrorCode, fmt.Sprintf("%s at %d/%d by %s %q", g.State, g.AssignmentEpoch, g.Epoch, g.AssignorName, members))
}

func (c wireConsumer) commitAt(epoch, partition int32) string {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group, req.MemberID, req.Generation = 9, c.group, c.id, epoch
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: c.topic.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition}}}}
	return outcome(answerTo[*kmsg.OffsetCommitResponse](c.wire, req).Topics[0].Partitions[0].ErrorCode, "")
}

func (c wireConsumer) fetchAt(epoch int32) string {
	req := &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: c.group, MemberID: &c.id, MemberEpoch: epoch}}}
	return outcome(answerTo[*kmsg.OffsetFetchResponse](c.wire, req).Groups[0].ErrorCode, "")
}

func (w *wire) checkConsumerGroup() {
	topic := w.newTopic(4)
	for _, version := range w.versions(kmsg.ConsumerGroupHeartbeat) {
		x := w.newConsumer(version, topic)
		y := x.named("y")
		w.expect("a heartbeat for no group", x.beat(2), "GROUP_ID_NOT_FOUND")
		w.expect("a join that owns something", x.beat(0, 1), "INVALID_REQUEST")
		w.expect("the first join", x.beat(0), "epoch 2 [0 1 2 3]")
		w.expect("a stranger", y.beat(2), "UNKNOWN_MEMBER_ID")
		w.expect("the second join", y.beat(0), "epoch 3 []")
		w.expect("the call to give up", x.beat(2), "epoch 2 [0 1]")
		w.expect("meanwhile", x.describeGroup(), `Reconciling at 3/3 by range ["x at 2 has 4 of 2" "y at 3 has 0 of 2"]`)
		w.expect("too early", y.beat(3), "epoch 3")
		w.expect("giving up", x.beat(2, 0, 1), "epoch 3")
		w.expect("giving up again", x.beat(2, 0, 1), "epoch 3")
		w.expect("an old epoch, owning too much", x.beat(2, 0, 2), "FENCED_MEMBER_EPOCH")
		w.expect("taking over", y.beat(3), "epoch 3 [2 3]")
		w.expect("an old epoch's commit for what was kept", x.commitAt(2, 0), "ok")
		w.expect("and for what was given up", x.commitAt(2, 2), "STALE_MEMBER_EPOCH")
		w.expect("an old epoch's fetch", x.fetchAt(2), "STALE_MEMBER_EPOCH")
		w.expect("the present epoch's fetch", x.fetchAt(3), "ok")
		w.expect("leaving", x.beat(-1), "epoch -1")
		w.expect("after that", x.describeGroup(), `Assigning at 3/4 by range ["y at 3 has 2 of 2"]`)
		w.expect("the last to leave", y.beat(-1), "epoch -1")
		w.expect("at the end", x.describeGroup(), "Empty at 5/5 by uniform []")
	}
}

func (w *wire) checkStaticConsumer() {
	x := w.newConsumer(1, w.newTopic(2))
	x.instance = new("i")
	y := x.named("y")
	w.expect("the join", x.beat(0), "epoch 2 [0 1]")
	w.expect("a twin", y.beat(0), "UNRELEASED_INSTANCE_ID")
	w.expect("going away", x.beat(-2), "epoch -2")
	w.expect("meanwhile", x.describeGroup(), `Reconciling at 2/2 by range ["x at -2 has 2 of 2"]`)
	w.expect("the successor", y.beat(0), "epoch 2 [0 1]")
	w.expect("the predecessor", x.beat(2), "FENCED_INSTANCE_ID")

	evict := &kmsg.LeaveGroupRequest{Version: 5, Group: x.group, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: x.instance}}}
	w.expect("an operator's LeaveGroup", outcome(answerTo[*kmsg.LeaveGroupResponse](w, evict).Members[0].ErrorCode, ""), "ok")
	w.expect("the evicted", y.beat(2), "UNKNOWN_MEMBER_ID")
}
