package consumer

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestALoadedGroupDescribesItself(t *testing.T) {
	r, first := newRig(t), voting(as(matching(join("x", "c", "b"), "a"), "i"), "range")
	first.RackID = new("north")
	r.cluster.set("b", 1)
	r.expect(first, "2 [a0 a1 a2 a3 b0]")
	r.expect(join("y", "a"), "3 []")
	r.expect(beat("x", 2), "2 [a0 a1 b0]")
	r.cluster.set("b", 0)

	ofA := func(indexes ...int32) kmsg.Assignment {
		return kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: r.cluster.topics["a"].ID, Topic: "a", Partitions: indexes}}}
	}
	want := kmsg.NewConsumerGroupDescribeResponseGroup()
	want.Group, want.State, want.Epoch, want.AssignmentEpoch, want.AssignorName = "g", "Reconciling", 3, 3, "range"
	want.Members = []kmsg.ConsumerGroupDescribeResponseGroupMember{{
		MemberID: "x", InstanceID: new("i"), RackID: new("north"), MemberEpoch: 2, ClientID: "client", ClientHost: "/127.0.0.1", MemberType: 1,
		SubscribedTopics: []string{"b", "c"}, SubscribedTopicRegex: new("a"), Assignment: ofA(0, 1, 2, 3), TargetAssignment: ofA(0, 1),
	}, {
		MemberID: "y", MemberEpoch: 3, ClientID: "client", ClientHost: "/127.0.0.1", MemberType: 1,
		SubscribedTopics: []string{"a"}, SubscribedTopicRegex: new(""), TargetAssignment: ofA(2, 3),
	}}
	if got := r.load().Describe(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestARecordThatMakesNoSenseIsAnError(t *testing.T) {
	r := newRig(t)
	r.pair(as(join("x", "a"), "i"), matching(join("y"), "a"))
	for _, whole := range r.log {
		bad := []coordinator.Record{
			{Key: whole.Key[:len(whole.Key)-1], Value: whole.Value},
			{Key: whole.Key, Value: append([]byte{0, 1}, whole.Value[2:]...)},
		}
		for n := range whole.Value {
			bad = append(bad, coordinator.Record{Key: whole.Key, Value: whole.Value[:n]})
		}
		for _, record := range bad {
			if New("g", r.cfg).Apply(record) == nil {
				t.Fatalf("%v was taken for %v", record, whole)
			}
		}
	}
}
