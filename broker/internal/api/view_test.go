package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/protocol"
)

// These are the states that last too briefly to be caught from outside.

const testListener = "CLIENTS"

// crashAndStart registers a new incarnation of each broker.
func crashAndStart(s *metatest.Store, ids ...int32) *metatest.Store {
	for _, id := range ids {
		endpoints := map[string]meta.Endpoint{testListener: {Host: "host", Port: 9090 + id}}
		_, change := s.Image.Register(meta.Registration{NodeID: id, Endpoints: endpoints}, s.Image.Revision)
		s.Commit(change)
	}
	return s
}

func seenFrom(s *metatest.Store, self int32) view {
	return view{image: s.Image, listener: testListener, self: self}
}

func TestTheControllerThatClientsAreToldOfIsUp(t *testing.T) {
	s := crashAndStart(metatest.New(), 1, 2, 3)
	s.Commit(s.Image.Broker(3).Campaign())
	for _, step := range []struct{ want, thenLose int32 }{{3, 3}, {2, 2}, {1, 1}, {meta.NoBroker, 1}} {
		if got := seenFrom(s, 2).controller(); got != step.want {
			t.Errorf("got %d, want %d", got, step.want)
		}
		s.Expire(step.thenLose)
	}
}

func TestABrokerThatCrashedIsNotShownInSync(t *testing.T) {
	s := crashAndStart(metatest.New(), 1, 2, 3)
	s.Create("orders", []int32{1, 2, 3})
	crashAndStart(s, 2)
	p := seenFrom(s, 1).describePartition(s.Image.Topic("orders"), 0)
	if got := fmt.Sprint(p.LeaderID, p.ISR, p.EligibleLeaderReplicas, p.LastKnownELR, p.OfflineReplicas); got != "1 [1 3] [] [2] []" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyALeaderIsSparedTheLossOfItsLease(t *testing.T) {
	s := crashAndStart(metatest.New(), 1, 2, 3)
	p := s.Create("orders", []int32{1, 2, 3}).Partitions[0]
	s.Expire(1)
	s.Expire(2)
	v := seenFrom(s, 3)
	if got := fmt.Sprint(v.leaderOf(p), v.offline(p)); got != "-1 [1 2]" {
		t.Errorf("with etcd well: %s", got)
	}
	v.spared = unleasedLeaders(s.Image)
	if got := fmt.Sprint(v.leaderOf(p), v.offline(p)); got != "1 [2]" {
		t.Errorf("after its outage: %s", got)
	}
}

func TestHintsNameEachLeaderOnceAndNeverThisBroker(t *testing.T) {
	s := crashAndStart(metatest.New(), 1, 2, 3)
	topic := s.Create("orders", []int32{1}, []int32{2}, []int32{2}, []int32{3}, []int32{2})
	s.Expire(3)
	refused := kerr.NotLeaderForPartition.Code
	resp := &protocol.FetchResponse{Topics: []protocol.FetchTopic{{ID: topic.ID, Partitions: []protocol.FetchPartition{
		{Index: 0, ErrorCode: refused},
		{Index: 1, ErrorCode: refused},
		{Index: 2, ErrorCode: kerr.FencedLeaderEpoch.Code},
		{Index: 3, ErrorCode: refused},
		{Index: 4, ErrorCode: kerr.UnknownLeaderEpoch.Code},
		{Index: 5, ErrorCode: refused},
	}}}}
	(&hints{view: seenFrom(s, 1)}).addToFetch(resp)
	for i, p := range resp.Topics[0].Partitions {
		if want := i == 1 || i == 2; want != (p.Leader != nil) || want && p.Leader.ID != 2 {
			t.Errorf("partition %d: %+v", i, p.Leader)
		}
	}
	if len(resp.Brokers) != 1 || resp.Brokers[0].Port != 9092 {
		t.Errorf("brokers %+v", resp.Brokers)
	}
}

func TestProduceByIDCannotReachAnInternalTopic(t *testing.T) {
	s := crashAndStart(metatest.New(), 1)
	req := &kmsg.ProduceRequest{Version: produceTopicIDs}
	batch := (&kmsg.RecordBatch{Length: 49, Magic: 2}).AppendTo(nil)
	for name, want := range map[string]error{"__consumer_offsets": kerr.InvalidTopicException, "orders": nil} {
		topic := &kmsg.ProduceRequestTopic{TopicID: s.Create(name, []int32{1}).ID}
		err := checkTopic(s.Image, acl.Client{}, req, topic)
		if err = cmp.Or(err, checkBatch(req, topic.Topic, batch)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestAReplicaIsConfirmedInItsLogDirAndNotMoved(t *testing.T) {
	s := crashAndStart(metatest.New(), 1)
	s.Create("orders", []int32{1})
	for home, want := range map[string]error{"/a": nil, "/b": kerr.PolicyViolation, "": kerr.ReplicaNotAvailable} {
		if err := checkHome(s.Image, topicPartition{"orders", 0}, home, "/a"); !errors.Is(err, want) {
			t.Errorf("in %q: got %v, want %v", home, err, want)
		}
	}
}

func TestATimeoutSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct {
		err, trouble error
		want         string
	}{
		{context.DeadlineExceeded, nil, "the broker ran out of time"},
		{meta.Refuse(kerr.RequestTimedOut, "etcd did not answer"), nil, "etcd did not answer"},
		{context.DeadlineExceeded, errors.New("etcd is full"), "etcd is full"},
	} {
		if got := overdue(c.err, c.trouble).Error(); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
