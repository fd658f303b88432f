package cluster

import (
	"errors"
	"fmt"
	"testing"

	"github.com/firn/firn/broker/internal/meta"
)

func pointer(sequence int64) meta.Pointer {
	if sequence == 0 {
		return meta.Pointer{}
	}
	return meta.Pointer{Manifest: fmt.Sprint("manifest-", sequence), Sequence: sequence, End: 100 * sequence}
}

func TestLeaderWritesAreFenced(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := broker(t, embedded(t), registration(1, "a"))
	id := create(t, c, "orders", 1)
	fenced := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, ErrFenced) {
			t.Errorf("%s: %v", what, err)
		}
	}

	check(t, c.CommitPointer(ctx, id, 0, 0, pointer(0), pointer(1)))
	check(t, c.CommitPointer(ctx, id, 0, 0, pointer(0), pointer(1))) // as after an unknown outcome
	check(t, c.CommitLogStart(ctx, id, 0, 0, 50))
	check(t, c.CommitLogStart(ctx, id, 0, 0, 20))
	fenced("another previous pointer", c.CommitPointer(ctx, id, 0, 0, pointer(0), pointer(2)))
	fenced("a future epoch", c.CommitPointer(ctx, id, 0, 1, pointer(1), pointer(2)))
	takeOver(t, c, id)
	fenced("a past epoch", c.CommitPointer(ctx, id, 0, 0, pointer(1), pointer(2)))
	fenced("a past epoch's log start", c.CommitLogStart(ctx, id, 0, 0, 60))
	if p := c.Image().TopicByID(id).Partitions[0]; p.Pointer != pointer(1) || p.LogStart != 50 {
		t.Errorf("got %+v", p)
	}

	_, err := c.DeleteTopic(ctx, id)
	check(t, err)
	create(t, c, "orders", 1)
	fenced("a deleted topic", c.CommitPointer(ctx, id, 0, 0, pointer(0), pointer(1)))
}

// lostAnswer is a leader whose answers from etcd can be lost, and a controller.
type lostAnswer struct {
	etcd               external
	proxy              *proxy
	leader, controller *Cluster
	topic              meta.TopicID
}

func newLostAnswer(t *testing.T) lostAnswer {
	t.Parallel()
	s := lostAnswer{etcd: startExternal(t)}
	s.proxy = startProxy(t, s.etcd.addr)
	s.controller = broker(t, dialing(s.etcd.addr), registration(2, "b"))
	s.leader = broker(t, dialing(s.proxy.addr), registration(1, "a"))
	s.topic = create(t, s.leader, "orders", 1)
	return s
}

// lose runs write, and lets it hear from etcd only once it has taken effect and
// meanwhile has run.
func (s lostAnswer) lose(t *testing.T, write func() error, meanwhile func()) error {
	t.Helper()
	before, err := s.controller.Sync(t.Context())
	check(t, err)
	s.proxy.deaf.Store(true)
	result := make(chan error)
	go func() { result <- write() }()
	eventually(t, "the write is in etcd", func() bool { return s.controller.Image().Revision > before.Revision })
	meanwhile()
	s.proxy.setCut(false)
	return <-result
}

func (s lostAnswer) commit(t *testing.T) func() error {
	return func() error { return s.leader.CommitPointer(t.Context(), s.topic, 0, 0, pointer(0), pointer(1)) }
}

func TestUnansweredCommitIsFoundToHaveHappened(t *testing.T) {
	s := newLostAnswer(t)
	check(t, s.lose(t, s.commit(t), func() { takeOver(t, s.controller, s.topic) }))
}

func TestUnansweredCommitThatWasBuiltOnIsNotCalledFenced(t *testing.T) {
	s := newLostAnswer(t)
	err := s.lose(t, s.commit(t), func() {
		takeOver(t, s.controller, s.topic)
		check(t, s.controller.CommitPointer(t.Context(), s.topic, 0, 1, pointer(1), pointer(2)))
	})
	if !errors.Is(err, ErrOvertaken) {
		t.Fatalf("got %v", err)
	}
}

func TestCommitPlannedOnAStaleMirror(t *testing.T) {
	sameEpoch := func(t *testing.T, s lostAnswer) {
		self := s.leader.Image().Broker(1)
		_, err := s.etcd.Put(t.Context(), fmt.Sprintf("/firn/partitions/%s/state/0", s.topic), fmt.Sprintf(
			`{"replicas":[1,2],"leader":{"id":1,"incarnation":%d,"start":%d},"epoch":0,"isr":[]}`, self.Incarnation, self.Start))
		check(t, err)
	}
	for name, tc := range map[string]struct {
		unseen func(*testing.T, lostAnswer)
		want   error
	}{
		"ISR changed": {sameEpoch, nil},
		"epoch moved": {func(t *testing.T, s lostAnswer) { takeOver(t, s.controller, s.topic) }, ErrFenced},
		"topic deleted": {func(t *testing.T, s lostAnswer) {
			_, err := s.controller.DeleteTopic(t.Context(), s.topic)
			check(t, err)
		}, ErrFenced},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLostAnswer(t)
			s.proxy.setCut(true)
			tc.unseen(t, s)
			result := make(chan error)
			go func() { result <- s.commit(t)() }()
			s.proxy.setCut(false)
			if err := <-result; !errors.Is(err, tc.want) {
				t.Fatalf("got %v, want %v", err, tc.want)
			}
			if written := s.etcd.has(t, fmt.Sprintf("/firn/partitions/%s/pointer/0", s.topic)); written != (tc.want == nil) {
				t.Errorf("pointer written: %v", written)
			}
		})
	}
}

func TestUnansweredTopicChangesSucceedOnce(t *testing.T) {
	s := newLostAnswer(t)
	var id meta.TopicID
	check(t, s.lose(t, func() (err error) {
		id, _, err = s.leader.CreateTopic(t.Context(), "new", onBroker(1, 1), nil)
		return err
	}, func() {}))
	check(t, s.lose(t, func() error {
		_, err := s.leader.AddPartitions(t.Context(), id, 1, onBroker(1, 2))
		return err
	}, func() {}))
	if n := len(s.leader.Image().TopicByID(id).Partitions); n != 3 {
		t.Errorf("%d partitions, want 3", n)
	}
	check(t, s.lose(t, func() error {
		_, err := s.leader.DeleteTopic(t.Context(), id)
		return err
	}, func() {}))
}
