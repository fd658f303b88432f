package controller

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func settle(t rapid.TB, s *metatest.Store) {
	changes, err := s.Image.Elect(planElections(s.Image))
	check(t, err)
	for _, c := range changes {
		s.Commit(c)
	}
	if again := planElections(s.Image); len(again) > 0 {
		t.Fatalf("the plan does not settle: %+v", again)
	}
}

func TestElections(t *testing.T) {
	// bothInSync puts broker 2 in the ISR, which takes epoch 1.
	bothInSync := func(s *metatest.Store) {
		one, two := s.Image.Broker(1).Member(), s.Image.Broker(2).Member()
		changes, err := s.Image.Elect([]meta.Election{{Topic: s.Image.Topic("t"), Leader: one, ISR: []meta.Member{one, two}}})
		check(t, err)
		s.Commit(changes[0])
	}
	expire := func(s *metatest.Store) { s.Expire(1) }
	restart := func(s *metatest.Store) { s.Start(1, true) }
	crash := func(s *metatest.Store) { s.Start(1, false) }
	revive := func(s *metatest.Store) { s.Commit(s.Image.Revive(s.Image.Broker(1), 99)) }
	expireOther := func(s *metatest.Store) { s.Expire(2) }
	type steps []func(*metatest.Store)

	for name, tc := range map[string]struct {
		steps         steps
		leader, epoch int32
	}{
		"follower gone":                      {steps{expireOther}, 1, 0},
		"leader gone, follower not in sync":  {steps{expire}, meta.NoBroker, 1},
		"leader back":                        {steps{expire, revive}, 1, 2},
		"clean restart":                      {steps{restart}, 1, 1},
		"new incarnation of the only member": {steps{crash}, 1, 1},
		"leader gone, follower in sync":      {steps{bothInSync, expire}, 2, 2},
		"new incarnation yields to a member": {steps{bothInSync, crash}, 2, 2},
		"new incarnation waits for a member": {steps{bothInSync, expireOther, crash}, meta.NoBroker, 1},
	} {
		s := metatest.New()
		s.Start(1, false)
		s.Start(2, false)
		s.Create("t", []int32{1, 2})
		for _, step := range tc.steps {
			step(s)
			settle(t, s)
		}
		if p := s.Image.Topic("t").Partitions[0]; p.Leader.ID != tc.leader || p.Epoch != tc.epoch {
			t.Errorf("%s: leader %d in epoch %d, want %d in %d", name, p.Leader.ID, p.Epoch, tc.leader, tc.epoch)
		}
	}
}

func TestSoleReplicaLeadsWheneverItIsLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := metatest.New()
		for id := range int32(3) {
			s.Create(fmt.Sprint("on-", id), []int32{s.Start(id, false).ID})
		}
		for range rapid.IntRange(1, 20).Draw(t, "steps") {
			if id := rapid.Int32Range(0, 2).Draw(t, "broker"); rapid.Bool().Draw(t, "start") {
				s.Start(id, rapid.Bool().Draw(t, "clean"))
			} else {
				s.Expire(id)
			}
			if rapid.Bool().Draw(t, "controller is slow") {
				continue
			}
			settle(t, s)
			for _, topic := range s.Image.Topics() {
				p, want := topic.Partitions[0], meta.NoLeader
				if b := s.Image.Broker(p.Replicas[0]); b.Live {
					want = b.Member()
				}
				if p.Leader != want || want != meta.NoLeader && !slices.Contains(p.ISR, want) {
					t.Fatalf("%s: %+v, want leader %+v", topic.Name, p, want)
				}
			}
		}
	})
}
