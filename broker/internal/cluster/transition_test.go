package cluster

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// shrink plans that the leader is alone in a partition's ISR.
func shrink(c *Cluster, id meta.TopicID, partition int32) meta.ISRChange {
	p := c.Image().TopicByID(id).Partitions[partition]
	return meta.ISRChange{Topic: id, Partition: partition, Base: p, ISR: p.ISR[:1], Electable: p.ISR[1:]}
}

func TestAStaleISRChangeDoesNotSinkItsBatch(t *testing.T) {
	s := newLostAnswer(t)
	const partitions = 2 * meta.MaxOperations
	id, _, err := s.leader.CreateTopic(t.Context(), "wide", slices.Repeat([][]int32{{1, 2}}, partitions), nil)
	check(t, err)
	before, err := s.leader.Sync(t.Context())
	check(t, err)
	_, err = s.controller.Sync(t.Context())
	check(t, err)
	var changes []meta.ISRChange
	for i := range int32(partitions) {
		changes = append(changes, shrink(s.leader, id, i))
	}

	s.proxy.setCut(true) // so that the leader's mirror does not show this:
	tr := before.TopicByID(id).Transition(5)
	tr.Leader = s.controller.Self()
	_, err = s.controller.Control(t.Context(), before, []meta.Transition{tr})
	check(t, err)
	var revision int64
	result := make(chan error)
	go func() {
		revision, err = s.leader.ChangeISRs(t.Context(), changes)
		result <- err
	}()
	s.proxy.setCut(false)
	check(t, <-result)

	for i, p := range s.leader.Image().TopicByID(id).Partitions {
		if shrunk := len(p.ISR) == 1 && len(p.Electable) == 1 && p.Epoch == 0; shrunk == (i == 5) || p.Version() > revision {
			t.Fatalf("partition %d at revision %d: %+v", i, revision, p)
		}
	}
}

func TestOnlyTheProcessThatFetchedJoinsTheISR(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	old, leader := broker(t, cfg, registration(2, "b")), broker(t, cfg, registration(1, "a"))
	id, _, err := leader.CreateTopic(t.Context(), "orders", [][]int32{{1, 2}}, nil)
	check(t, err)
	_, err = leader.ChangeISRs(t.Context(), []meta.ISRChange{shrink(leader, id, 0)})
	check(t, err)
	joins := func(follower *Cluster) bool {
		_, err := leader.Sync(t.Context())
		check(t, err)
		_, err = leader.ChangeISRs(t.Context(), []meta.ISRChange{{
			Topic: id, Base: leader.Image().TopicByID(id).Partitions[0],
			ISR: []meta.Member{leader.Self(), follower.Self()}, Joining: map[int32]int64{2: follower.Process().Start},
		}})
		check(t, err)
		return len(leader.Image().TopicByID(id).Partitions[0].ISR) == 2
	}

	check(t, old.MarkStopping(t.Context()))
	if joins(old) {
		t.Fatal("a broker that is stopping joined")
	}
	check(t, old.Close())
	r := registration(2, "b")
	r.CleanStart = old.Process().Start
	restarted := broker(t, cfg, r)
	if joins(old) {
		t.Fatal("a broker joined on what its last process fetched")
	}
	if !joins(restarted) {
		t.Fatal("the broker did not join")
	}
}

func TestRequestsForOnePartitionTakeTurns(t *testing.T) {
	t.Parallel()
	c := broker(t, embedded(t), registration(1, "a"))
	id := create(t, c, "orders", 1)
	twice := Request{Partition: meta.PartitionID{Topic: id}}
	twice.Plan = func(im *meta.Image, _ bool) (*meta.Transition, error) {
		tr := im.TopicByID(id).Transition(0)
		if tr.NewEpoch = true; tr.Base().Epoch == 2 {
			return nil, kerr.ElectionNotNeeded
		}
		return &tr, nil
	}
	refusals, _, err := c.Transit(t.Context(), []Request{twice, twice, twice})
	check(t, err)
	if !slices.Equal(refusals, []error{nil, nil, kerr.ElectionNotNeeded}) {
		t.Errorf("got %v", refusals)
	}
}

func TestLiveSettingsAndUnregister(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	one, two := broker(t, cfg, registration(1, "a")), broker(t, cfg, registration(2, "b"))
	for key, c := range map[string]*Cluster{"a": one, "b": two} {
		for _, id := range []int32{meta.NoBroker, 2} {
			revision, err := c.AlterBrokerConfig(t.Context(), id, func(old map[string]string) (map[string]string, error) {
				old[key] = "set"
				return old, nil
			})
			check(t, err)
			if c.Image().RolesRevision < revision {
				t.Error("a setting did not move the roles' revision")
			}
		}
	}
	if _, err := one.Unregister(t.Context(), 2); !errors.Is(err, kerr.InvalidRequest) {
		t.Errorf("unregistering a live broker: %v", err)
	}
	want := map[string]string{"a": "set", "b": "set"}
	if im := one.Image(); !maps.Equal(im.BrokerConfig(2), want) || im.BrokerConfig(1) != nil {
		t.Errorf("broker 1 has %v, and broker 2 %v", im.BrokerConfig(1), im.BrokerConfig(2))
	}
	check(t, two.Close())
	_, err := one.Unregister(t.Context(), 2)
	check(t, err)
	if im := connect(t, cfg).Image(); im.Broker(2) != nil || im.BrokerConfig(2) != nil || !maps.Equal(im.BrokerConfig(meta.NoBroker), want) {
		t.Errorf("broker 2 is %+v with %v, and all have %v", im.Broker(2), im.BrokerConfig(2), im.BrokerConfig(meta.NoBroker))
	}
}

func TestDoubtFollowsASilenceThatCouldCostALease(t *testing.T) {
	const ttl, ms = 3 * time.Second, time.Millisecond
	var c contact
	start := time.Now()
	for _, step := range []struct {
		at       time.Duration
		answered bool
		want     time.Duration
	}{
		{0, true, 0}, {750 * ms, true, 0}, {2500 * ms, true, 0},
		{4750 * ms, false, ttl}, {60_000 * ms, false, ttl},
		{61_000 * ms, true, ttl}, {62_000 * ms, true, 2000 * ms}, {63_500 * ms, true, 500 * ms}, {64_000 * ms, false, 0},
	} {
		if step.answered {
			c.note(start.Add(step.at), ttl)
		}
		if got := c.doubt(start.Add(step.at), ttl); got != step.want {
			t.Errorf("at %v: %v, want %v", step.at, got, step.want)
		}
	}
}
