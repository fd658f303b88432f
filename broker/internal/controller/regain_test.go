package controller

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// A revival is a cluster just after a restore, with one topic whose minimum ISR is 2.
type revival struct {
	t rapid.TB
	*metatest.Store
	planner func() *Planner
}

func newRevival(t rapid.TB, former ...[]int32) *revival {
	topic := meta.RestoredTopic{ID: meta.TopicID{1}, Name: "t", Config: map[string]string{"min.insync.replicas": "2"}}
	for _, replicas := range former {
		topic.Partitions = append(topic.Partitions, meta.RestoredPartition{Former: replicas})
	}
	seats, settings := slices.Compact(slices.Sorted(slices.Values(slices.Concat(former...)))), defaults(t)
	r := &revival{t: t, Store: metatest.Restored(meta.Restore{Brokers: seats}, meta.Contents{Topics: []meta.RestoredTopic{topic}})}
	r.planner = func() *Planner { return NewPlanner(r.Image, settings) }
	return r
}

func (r *revival) partitions() []*meta.Partition { return r.Image.Topic("t").Partitions }

// control has the controller act until it rests. It must never drop the last who has the records.
func (r *revival) control() {
	for round := 0; ; round++ {
		repairs := r.planner().Repairs(nil)
		if len(repairs) == 0 {
			return
		}
		for _, tr := range repairs {
			if had := tr.Base().ISR; round > 5 || len(had) > 0 && !slices.Contains(had, tr.Leader) {
				r.t.Fatalf("in round %d, %+v follows %+v", round, tr, tr.Base())
			}
		}
		r.Transit(repairs...)
	}
}

// catchUp lets every active replica into its ISR.
func (r *revival) catchUp() {
	for i, p := range r.partitions() {
		tr := r.Image.Topic("t").Transition(int32(i))
		for _, id := range p.Replicas {
			if b := r.Image.Broker(id); b.Active() && !names(tr.ISR, id) {
				tr.ISR = append(slices.Clip(tr.ISR), b.Member())
			}
		}
		r.Transit(tr)
	}
	r.control()
}

func (r *revival) join(ids ...int32) {
	for _, id := range ids {
		r.Start(id, false)
	}
	r.control()
}

func (r *revival) expect(want string) {
	r.t.Helper()
	var got []string
	for _, p := range r.partitions() {
		got = append(got, fmt.Sprint(p.Leader.ID, p.Replicas))
	}
	if fmt.Sprint(got) != want {
		r.t.Fatalf("leaders and replicas are %v, want %s", got, want)
	}
}

func TestBrokersThatJoinInAnyOrderRegainTheFormerPlacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		anyID := rapid.Int32Range(0, 7)
		former := rapid.SliceOfN(rapid.SliceOfNDistinct(anyID, 1, 4, rapid.ID), 1, 8).Draw(t, "former")
		r := newRevival(t, former...)
		seats := r.Image.Restore.Brokers
		for n, id := range rapid.SliceOfNDistinct(anyID, len(seats), len(seats), rapid.ID).Draw(t, "brokers") {
			r.Start(id, false)
			if rapid.Bool().Draw(t, "the next is quicker than the controller") {
				continue
			}
			r.control()
			if rapid.Bool().Draw(t, "copying is done") {
				r.catchUp()
			}
			for i, p := range r.partitions() {
				if len(p.Target()) != min(n+1, len(former[i])) || p.Leader == meta.NoLeader || len(p.ISR) < p.MinISR(2) || p.Epoch <= 2<<24+1 {
					t.Fatalf("with %d brokers, partition %d is %+v", n+1, i, p)
				}
				if len(p.Intended()) != len(former[i]) {
					t.Fatalf("another restore would give partition %d the replicas %v", i, p.Intended())
				}
			}
		}
		r.control()
		r.catchUp()

		takers, taken := map[int32]int32{}, map[int32]bool{}
		for i, p := range r.partitions() {
			if p.Former != nil || p.Move != nil || len(p.ISR) != len(former[i]) || p.Leader.ID != p.Replicas[0] {
				t.Fatalf("partition %d ends as %+v", i, p)
			}
			for n, id := range p.Replicas {
				seat := former[i][n]
				if taker, known := takers[seat]; known && taker != id || !known && taken[id] || r.Image.Broker(seat) != nil && id != seat {
					t.Fatalf("partition %d is on %v, was on %v, and the seats so far are %v", i, p.Replicas, former[i], takers)
				}
				takers[seat], taken[id] = id, true
			}
		}
	})
}

func TestTooFewBrokersShareTheLeaders(t *testing.T) {
	r := newRevival(t, []int32{1}, []int32{2}, []int32{3}, []int32{1}, []int32{2}, []int32{3})
	r.join(8)
	r.expect("[8 [8] 8 [8] 8 [8] 8 [8] 8 [8] 8 [8]]")
	r.join(9)
	r.catchUp()
	r.expect("[8 [8] 9 [9] 9 [9] 8 [8] 9 [9] 8 [8]]")
}

func TestABrokerThatDiesWhileItCopiesHoldsUpNoOther(t *testing.T) {
	r := newRevival(t, []int32{2, 3, 1})
	r.join(1)
	r.join(2)
	r.Expire(2)
	r.join(3)
	r.catchUp()
	if p := r.partitions()[0]; p.Leader.ID != 1 || !names(p.ISR, 3) {
		t.Fatalf("the partition is %+v", p)
	}
	r.join(2)
	r.catchUp()
	r.expect("[2 [2 3 1]]")
}

func TestAnOperatorsOrderOutranksTheFormerPlacement(t *testing.T) {
	r := newRevival(t, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2})
	r.Start(1, false)
	if early := r.Image.Topic("t").Transition(0); r.planner().Reassign(&early, []int32{1}, true) == nil {
		t.Error("a partition that nobody holds can be moved, and would never get a leader")
	}
	r.control()
	r.join(2)
	kept, cancelled := r.Image.Topic("t").Transition(0), r.Image.Topic("t").Transition(1)
	check(t, r.planner().Reassign(&kept, []int32{1, 2}, true))
	check(t, r.planner().Cancel(&cancelled))
	described := r.Image.CatalogRevision
	if r.Transit(kept); r.Image.CatalogRevision == described {
		t.Error("the description would go on showing three replicas")
	}
	r.Transit(cancelled)
	r.join(3)
	r.catchUp()
	r.expect("[1 [1 2] 1 [1] 3 [3 1 2]]")
}
