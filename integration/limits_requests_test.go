package integration

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const policyViolation = "POLICY_VIOLATION"

func TestAFrameMayBeExactlyTheLargestRequest(t *testing.T) {
	const most = 200_000
	r := startLimitRig(t, harness.Settings{"socket.request.max.bytes": fmt.Sprint(most)})
	p := r.w.newTopic(1)
	frameOf := func(size int) []byte {
		of := func(value int) []byte {
			return withoutLength(produceTo(7, 1, p, draftOf(1).holding(make([]byte, value)).encode()))
		}
		return withLength(of(2*size - len(of(size))))
	}
	r.w.expect("at the limit", r.w.sendRaw(frameOf(most), false), "answered")
	r.w.expect("past the limit, before its body", r.w.sendRaw(frameOf(most + 1)[:4], false), "closed")
	r.w.expect("the log's end", r.w.offsetAt(p, harness.Latest), "1")
	r.expectRefusals("socket.request.max.bytes", 1)
}

func TestABatchMayExpandExactlyToItsLimits(t *testing.T) {
	const most, overhead = 100_000, 11 // of a record of about that size, with its length
	r := startLimitRig(t, harness.Settings{"max.decompressed.batch.bytes": fmt.Sprint(most), "max.decompressed.batch.ratio": "4"})
	p, strict := r.w.newTopic(1), r.w.newTopic(1, "max.decompressed.message.bytes=50000")
	write := func(p wirePartition, codec int, value []byte) kmsg.ProduceResponseTopicPartition {
		return answerTo[*kmsg.ProduceResponse](r.w, produceTo(12, 1, p, draftOf(1).holding(value).in(codec).encode())).Topics[0].Partitions[0]
	}
	for codec := 1; codec < len(wireCodecs); codec++ {
		name := wireCodecs[codec].name
		r.w.expect(name+" at the limit", outcome(write(p, codec, make([]byte, most-overhead)).ErrorCode, ""), "ok")
		refused := write(p, codec, make([]byte, most-overhead+1))
		r.w.expect(name+" past the limit", outcome(refused.ErrorCode, ""), invalidRecord)
		r.expectNames(refused.ErrorMessage, "max.decompressed.batch.bytes")
	}
	r.w.expect("past the limit, within the ratio", outcome(write(p, 4, noise(2*most)).ErrorCode, ""), "ok")
	r.w.expect("the log's end", r.w.offsetAt(p, harness.Latest), "5")
	r.expectRefusals("max.decompressed.batch.bytes", 4)

	r.w.expect("a record at its limit", outcome(write(strict, 4, make([]byte, 50_000-overhead+3)).ErrorCode, ""), "ok")
	r.expectNames(write(strict, 4, make([]byte, 50_000-overhead+4)).ErrorMessage, "max.decompressed.message.bytes")
	r.expectRefusals("max.decompressed.message.bytes", 1)
}

func TestARequestMayNameExactlyItsPartitions(t *testing.T) {
	r := startLimitRig(t, harness.Settings{"max.partitions.per.request": "3"})
	w, p := r.w, r.w.newTopic(4)
	produce := func(acks int16, n int32) *kmsg.ProduceRequest {
		req := produceTo(13, acks, p, draftOf(1).encode())
		for i := int32(1); i < n; i++ {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: draftOf(1).encode()})
		}
		return req
	}
	allRefused := strings.Join(slices.Repeat([]string{policyViolation}, 4), "; ")
	w.expect("Produce past the limit", w.produce(produce(-1, 4)), allRefused)
	r.expectNames(answerTo[*kmsg.ProduceResponse](w, produce(1, 4)).Topics[0].Partitions[3].ErrorMessage, "max.partitions.per.request")
	w.expect("the same without acks", w.produce(produce(0, 4)), "closed")
	w.expect("Produce at the limit, with nothing stored before", w.produce(produce(-1, 3)), "0; 0; 0")

	w.expect("Fetch at the limit", w.fetch(fetchFrom(12, p, 0, 1, 1)), "[0] of 0..1; [] of 0..1; [] of 0..1")
	w.expect("Fetch past the limit", inWords(answerTo[*kmsg.FetchResponse](w, waitingLong(fetchFrom(12, p, 1, 1, 1, 0))).Topics[0].Partitions,
		func(p kmsg.FetchResponseTopicPartition) string { return outcome(p.ErrorCode, "") }), allRefused)
	opening, growing := fetchFrom(12, p, 1, 1, 1), fetchFrom(12, p.sibling(3), 0)
	opening.SessionEpoch = 0
	growing.SessionID, growing.SessionEpoch = answerTo[*kmsg.FetchResponse](w, opening).SessionID, 1
	w.expect("a session that grows past the limit", w.fetch(growing), "FETCH_SESSION_ID_NOT_FOUND")

	elect := func(partitions ...int32) string {
		req := &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.topic, Partitions: partitions}}}
		return outcome(answerTo[*kmsg.ElectLeadersResponse](w, req).Topics[0].Partitions[0].ErrorCode, "")
	}
	w.expect("ElectLeaders at the limit", elect(0, 1, 2), "ELECTION_NOT_NEEDED")
	w.expect("ElectLeaders past the limit", elect(0, 1, 2, 3), policyViolation)
	r.expectRefusals("max.partitions.per.request", 5)
}

func TestByDefaultARequestMayNameAHundredThousandPartitions(t *testing.T) {
	harness.OnlyFull(t)
	r := startLimitRig(t, nil)
	frameOf := func(n int) []byte {
		return withLength(withoutLength(&kmsg.ListPartitionReassignmentsRequest{
			Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: "absent", Partitions: make([]int32, n)}},
		}))
	}
	r.w.expect("at the limit", r.w.sendRaw(frameOf(100_000), false), "answered")
	r.w.expect("past the limit", r.w.sendRaw(frameOf(100_001), false), "closed")
	r.expectRefusals("request.shape", 1)
}

func TestABrokerMayHoldExactlyItsPartitions(t *testing.T) {
	r := startLimitRig(t, harness.Settings{"max.partitions.per.broker": "6"})
	w, p := r.w, r.w.newTopic(2)
	grow := func(count int32) string {
		req := &kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: p.topic, Count: count}}}
		return outcome(answerTo[*kmsg.CreatePartitionsResponse](w, req).Topics[0].ErrorCode, "")
	}
	dryRun := creationOf(7, topicToCreate("large", 5, 1))
	dryRun.ValidateOnly = true
	r.expectNames(answerTo[*kmsg.CreateTopicsResponse](w, dryRun).Topics[0].ErrorMessage, "max.partitions.per.broker")
	w.expect("a topic past the limit", w.create(topicToCreate("large", 5, 1)), policyViolation)
	w.expect("growth past the limit", grow(7), policyViolation)
	w.expect("growth within it", grow(3), "ok")

	var creating sync.WaitGroup
	outcomes := make([]string, 8)
	for i := range outcomes {
		other := w.dial(t)
		creating.Go(func() { outcomes[i] = other.create(topicToCreate(other.newName(), 1, 1)) })
	}
	creating.Wait()
	slices.Sort(outcomes)
	w.expect("eight topics at once, with room for three", fmt.Sprint(outcomes), fmt.Sprint(append(slices.Repeat([]string{policyViolation}, 5), "ok", "ok", "ok")))

	asking := metadataOf(12, "asked-for")
	asking.AllowAutoTopicCreation = true
	w.expect("a topic that is asked for", w.metadata(asking), policyViolation)
	r.expectRefusals("max.partitions.per.broker", 9)
	r.awaitMetric("firn_partitions", 6)

	w.newClassicMember() // for which the offsets' topic is created all the same
	w.expect("a deletion", w.deleteTopics(deletionOf(5, p)), "ok")
	w.expect("a topic in the room that is left", w.create(topicToCreate("later", 2, 1)), "ok")
	everyBroker := wireResource{kind: kmsg.ConfigResourceTypeBroker}
	w.expect("a live change", w.editSettings(1, false, everyBroker, "max.partitions.per.broker=7"), "ok")
	w.expect("two more", w.create(topicToCreate("next", 1, 1), topicToCreate("past", 1, 1)), "ok; "+policyViolation)
}

func TestAGroupMayHaveExactlyItsMembers(t *testing.T) {
	const full = "GROUP_MAX_SIZE_REACHED"
	r := startLimitRig(t, harness.Settings{"group.max.size": "1", "group.consumer.max.size": "2"})
	first := r.w.newClassicMember()
	r.w.expect("a classic member", first.join(3), "plain in 1, leads wish")
	r.w.expect("one more", (&wireMember{w: r.w, group: first.group}).join(3), full)
	r.w.expect("the first goes on", first.sync(3), "task")
	r.expectRefusals("group.max.size", 1)

	x := r.w.newConsumer(1, r.w.newTopic(1))
	for _, c := range []wireConsumer{x, x.named("y")} {
		r.w.expect("a consumer", c.beat(0)[:len("epoch")], "epoch")
	}
	refused := answerTo[*kmsg.ConsumerGroupHeartbeatResponse](r.w, x.named("z").heartbeatAt(0))
	r.w.expect("one more", outcome(refused.ErrorCode, ""), full)
	r.expectNames(refused.ErrorMessage, "group.consumer.max.size")
	r.expectRefusals("group.consumer.max.size", 1)
}

func TestMembersOfManyGroupsCannotFillTheBrokersMemory(t *testing.T) {
	const busy = "COORDINATOR_NOT_AVAILABLE"
	r := startLimitRig(t, harness.Settings{"group.members.max.bytes": "1048576"})
	join := func(m *wireMember, size int) string {
		req := m.joinRequest(3)
		req.Protocols[0].Metadata = bytes.Repeat([]byte("x"), size)
		return strings.TrimRight(m.joinWith(req), "x")
	}
	settled, large, late := r.w.newClassicMember(), r.w.newClassicMember(), r.w.newClassicMember()
	r.w.expect("a small member", settled.join(3)+", "+settled.sync(3), "plain in 1, leads wish, task")
	r.w.await("a large one", func() string { return join(large, 400_000) }, "plain in 1, leads ")
	r.w.expect("one that does not fit", join(late, 700_000), busy)
	sync := large.syncRequest(3)
	sync.GroupAssignment[0].MemberAssignment = make([]byte, 700_000)
	r.w.expect("an assignment that does not fit", large.syncWith(sync), busy)

	c := r.w.newConsumer(1, r.w.newTopic(1))
	beat := c.heartbeatAt(0)
	for i := range 3000 {
		beat.SubscribedTopicNames = append(beat.SubscribedTopicNames, fmt.Sprintf("%0240d", i))
	}
	refused := answerTo[*kmsg.ConsumerGroupHeartbeatResponse](r.w, beat)
	r.w.expect("a subscription that does not fit", outcome(refused.ErrorCode, ""), busy)
	r.expectNames(refused.ErrorMessage, "group.members.max.bytes")
	r.awaitRefusals("group.members.max.bytes", 3)

	r.w.expect("the small member rebalances", settled.join(3)+", "+settled.sync(3), "plain in 2, leads wish, task")
	large.leave(0)
	r.w.await("the room that the large one has left", func() string { return c.say(beat)[:len("epoch")] }, "epoch")
}
