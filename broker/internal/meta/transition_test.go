package meta_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// trio has a topic "t" on brokers 1, 2 and 3, of which 3 is out of sync and 4 is
// down, and 1 as its controller.
func trio(partitions int) *metatest.Store {
	s := metatest.New()
	for id := range int32(4) {
		s.Start(id+1, false)
	}
	s.Commit(s.Image.Broker(1).Campaign())
	s.Expire(3)
	s.Expire(4)
	s.Create("t", slices.Repeat([][]int32{{1, 2, 3}}, partitions)...)
	s.Start(3, true)
	return s
}

func batched(batches []meta.Batch, err error) meta.Change { return must(batches[0].Change, err) }

func TestWhatFencesAChange(t *testing.T) {
	events := map[string]func(*metatest.Store){
		"state":    func(s *metatest.Store) { s.Transit(s.Image.Topic("t").Transition(0)) },
		"deletion": func(s *metatest.Store) { s.Commit(s.Image.Topic("t").Delete()) },
		"pointer": func(s *metatest.Store) {
			s.Commit(must(s.Image.MovePointer(s.Image.Topic("t").ID, 0, 0, meta.Pointer{}, meta.Pointer{End: 1})))
		},
		"controller": func(s *metatest.Store) { s.Commit(s.Image.Resign()) },
		"1 restarts": func(s *metatest.Store) { s.Start(1, true) },
		"2 restarts": func(s *metatest.Store) { s.Start(2, true) },
		"2 expires":  func(s *metatest.Store) { s.Expire(2) },
		"2 stops":    func(s *metatest.Store) { s.Commit(s.Image.Broker(2).Stop()) },
		"3 restarts": func(s *metatest.Store) { s.Start(3, true) },
		"3 expires":  func(s *metatest.Store) { s.Expire(3) },
		"3 stops":    func(s *metatest.Store) { s.Commit(s.Image.Broker(3).Stop()) },
		"4 restarts": func(s *metatest.Store) { s.Start(4, true) },
		"4 gets one": func(s *metatest.Store) {
			tr := s.Image.Topic("t").Transition(1)
			tr.Replicas = []int32{1, 2, 4}
			s.Transit(tr)
		},
	}
	for name, tc := range map[string]struct {
		plan   func(*meta.Image, meta.Transition) meta.Change
		fenced []string
	}{
		"an election of 2 that compared its log with 3's": {
			func(im *meta.Image, tr meta.Transition) meta.Change {
				tr.Leader, tr.Registered = im.Broker(2).Member(), []int32{2, 3}
				return batched(im.ControllerBatch([]meta.Transition{tr}))
			},
			[]string{"state", "deletion", "controller", "1 restarts", "2 restarts", "2 expires", "2 stops", "3 restarts"},
		},
		"1 admitting 3 to the ISR": {
			func(im *meta.Image, _ meta.Transition) meta.Change {
				tr, _ := im.ChangeISR(im.Broker(1), admit(im, 3))
				return batched(im.Batch([]meta.Transition{tr}))
			},
			[]string{"state", "deletion", "1 restarts", "3 restarts", "3 expires", "3 stops"},
		},
		"unregistering 4": {
			func(im *meta.Image, _ meta.Transition) meta.Change { return must(im.Unregister(4)) },
			[]string{"deletion", "4 restarts", "4 gets one"},
		},
	} {
		for event, happen := range events {
			s := trio(2)
			change := tc.plan(s.Image, s.Image.Topic("t").Transition(0))
			happen(s)
			if committed := s.Commit(change); committed == slices.Contains(tc.fenced, event) {
				t.Errorf("%s, after %q: committed: %v", name, event, committed)
			}
		}
	}
	// What fences the change when it is sent keeps it from being planned later.
	for event, happen := range events {
		s := trio(2)
		leader, change := s.Image.Broker(1), admit(s.Image, 3)
		tr, _ := s.Image.ChangeISR(leader, change)
		sent := batched(s.Image.Batch([]meta.Transition{tr}))
		happen(s)
		if _, planned := s.Image.ChangeISR(leader, change); planned != s.Commit(sent) {
			t.Errorf("after %q, admitting 3 is planned: %v", event, planned)
		}
	}
}

func admit(im *meta.Image, id int32) meta.ISRChange {
	p, b := im.Topic("t").Partitions[0], im.Broker(id)
	return meta.ISRChange{Topic: im.Topic("t").ID, Base: p, ISR: append(slices.Clip(p.ISR), b.Member()), Joining: map[int32]int64{id: b.Start}}
}

func TestTransitionsFillTheirBatches(t *testing.T) {
	s := trio(1000)
	before := s.Image
	var transitions []meta.Transition
	for i := range int32(1000) {
		tr := before.Topic("t").Transition(i)
		tr.Leader, tr.Replicas = before.Broker(2).Member(), []int32{2, 1, 3}
		transitions = append(transitions, tr)
	}
	batches, err := before.ControllerBatch(transitions)
	if err != nil || len(batches) != 9 {
		t.Fatalf("%d batches: %v", len(batches), err)
	}
	done := 0
	for _, batch := range batches {
		s.Commit(batch.Change)
		done += batch.Count
		moved := slices.IndexFunc(append(slices.Clip(s.Image.Topic("t").Partitions), new(meta.Partition)), func(p *meta.Partition) bool { return p.Epoch == 0 })
		if moved != done || s.Image.CatalogRevision != s.Image.Revision {
			t.Fatalf("%d partitions moved, not %d; the catalog is at %d of %d", moved, done, s.Image.CatalogRevision, s.Image.Revision)
		}
	}
	catalog := s.Image.CatalogRevision
	s.Elect("t", 0, meta.NoLeader)
	if s.Image.CatalogRevision != catalog {
		t.Error("an election alone calls for a new description")
	}
}

func TestUnregister(t *testing.T) {
	s := trio(1)
	s.Expire(3)
	for id, want := range map[int32]error{1: kerr.InvalidRequest, 3: kerr.InvalidRequest, 4: nil, 5: kerr.BrokerIDNotRegistered} {
		if _, err := s.Image.Unregister(id); !errors.Is(err, want) {
			t.Errorf("broker %d: got %v, want %v", id, err, want)
		}
	}
	old := s.Image.Broker(4)
	s.Commit(must(s.Image.ConfigureBroker(4, map[string]string{"a": "b"})))
	s.Commit(must(s.Image.Unregister(4)))
	if s.Image.Broker(4) != nil || s.Image.BrokerConfig(4) != nil {
		t.Errorf("%+v is left, with %v", s.Image.Broker(4), s.Image.BrokerConfig(4))
	}
	if b := s.Start(4, false); b.Incarnation <= old.Incarnation {
		t.Errorf("%+v after %+v", b, old)
	}
}
