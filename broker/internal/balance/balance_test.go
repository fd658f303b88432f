package balance

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// problem is a cluster whose brokers' ids are their places in the list.
type problem struct {
	brokers    []Broker
	partitions []Partition
	leaving    []int32 // nil for a rebalance
}

func drawProblem(t *rapid.T, maxBrokers, maxPartitions int) problem {
	var p problem
	var ids []int32
	racks := []string{"", "a", "b", "c"}[:rapid.IntRange(1, 4).Draw(t, "racks")]
	for id := range rapid.Int32Range(2, int32(maxBrokers)).Draw(t, "brokers") {
		ids = append(ids, id)
		p.brokers = append(p.brokers, Broker{ID: id, Rack: rapid.SampledFrom(racks).Draw(t, "rack"), Down: rapid.IntRange(0, 7).Draw(t, "down") == 5})
	}
	factor := 0
	if rapid.Bool().Draw(t, "drain") {
		p.leaving = rapid.SliceOfN(rapid.SampledFrom(ids), 1, 2).Draw(t, "leaving")
	} else {
		factor = rapid.IntRange(0, min(4, len(ids))).Draw(t, "new factor")
	}
	old := ids[:rapid.IntRange(1, len(ids)).Draw(t, "old brokers")]
	for range rapid.IntRange(0, maxPartitions).Draw(t, "partitions") {
		part := Partition{
			Topic:    rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "topic"),
			Replicas: rapid.Permutation(old).Draw(t, "replicas")[:rapid.IntRange(1, min(3, len(old))).Draw(t, "factor")],
			Fixed:    rapid.IntRange(0, 9).Draw(t, "fixed") == 5,
			Factor:   factor,
		}
		if factor == 0 {
			part.Factor = len(part.Replicas)
		}
		p.partitions = append(p.partitions, part)
	}
	return p
}

func (p problem) plan() ([][]int32, error) {
	if p.leaving != nil {
		return Drain(p.brokers, p.partitions, p.leaving)
	}
	return Rebalance(p.brokers, p.partitions)
}

func (p problem) usable(id int32) bool { return !p.brokers[id].Down && !slices.Contains(p.leaving, id) }

// stays reports whether the replicas and preferred leaders on a broker are left alone.
func (p problem) stays(id int32) bool {
	if p.leaving != nil {
		return !slices.Contains(p.leaving, id)
	}
	return p.brokers[id].Down
}

// candidates lists every set of brokers that the rules allow a partition, and
// that no other allowed set betters in its spread across racks.
func (p problem) candidates(part Partition) (best [][]int32) {
	if part.Fixed {
		return [][]int32{slices.Sorted(slices.Values(part.Replicas))}
	}
	must := slices.DeleteFunc(slices.Clone(part.Replicas), func(id int32) bool { return !p.stays(id) })
	for extra := len(part.Replicas) - part.Factor; extra > 0 && len(must) > 0; extra-- {
		must = must[:len(must)-1]
	}
	least := 1 << 30
	for mask := range uint(1) << len(p.brokers) {
		var set []int32
		crowding, allowed := 0, bits.OnesCount(mask) == part.Factor
		inRack := map[string]int{}
		for _, b := range p.brokers {
			in, needed := mask>>b.ID&1 == 1, slices.Contains(must, b.ID)
			allowed = allowed && (in == needed || in && p.usable(b.ID))
			if in {
				set, crowding = append(set, b.ID), crowding+inRack[b.Rack]
				inRack[b.Rack]++
			}
		}
		if allowed && crowding < least {
			best, least = nil, crowding
		}
		if allowed && crowding == least {
			best = append(best, set)
		}
	}
	return best
}

// score is how uneven the brokers' loads are, and then how many replicas are new.
func score(before, after [][]int32) int {
	var load [16]int
	total := 0
	for i, ids := range after {
		for _, id := range ids {
			total += 1000 * load[id]
			load[id]++
			if !slices.Contains(before[i], id) {
				total++
			}
		}
	}
	return total
}

// bestScore tries every combination of candidates.
func bestScore(before [][]int32, candidates [][][]int32, picked [][]int32) int {
	if len(picked) == len(candidates) {
		return score(before, picked)
	}
	best := 1 << 30
	for _, set := range candidates[len(picked)] {
		best = min(best, bestScore(before, candidates, append(picked, set)))
	}
	return best
}

// checkRules returns the plan, or nil if it is rightly refused.
func checkRules(t *rapid.T, p problem) [][]int32 {
	plan, err := p.plan()
	possible := !slices.ContainsFunc(p.partitions, func(part Partition) bool { return p.candidates(part) == nil })
	if possible == errors.As(err, new(*TooFewBrokers)) {
		t.Fatalf("possible: %v, error: %v", possible, err)
	}
	for i, ids := range plan {
		part, set := p.partitions[i], slices.Sorted(slices.Values(ids))
		if !slices.ContainsFunc(p.candidates(part), func(c []int32) bool { return slices.Equal(c, set) }) {
			t.Fatalf("%+v goes to %v, and not to one of %v", part, ids, p.candidates(part))
		}
		if untouched := p.leaving != nil && slices.Equal(set, slices.Sorted(slices.Values(part.Replicas))); (part.Fixed || untouched) && !slices.Equal(ids, part.Replicas) {
			t.Fatalf("%+v is reordered to %v", part, ids)
		}
	}
	return plan
}

func TestNoPlanIsMoreEvenOrCopiesLess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 5, 5)
		plan := checkRules(t, p)
		if plan == nil {
			return
		}
		var before, oldLeaders, newLeaders [][]int32
		var sets, leaders [][][]int32
		for i, part := range p.partitions {
			before, sets = append(before, part.Replicas), append(sets, p.candidates(part))
			oldLeaders, newLeaders = append(oldLeaders, part.Replicas[:1]), append(newLeaders, plan[i][:1])
			var options [][]int32
			for _, id := range plan[i] {
				if p.usable(id) {
					options = append(options, []int32{id})
				}
			}
			if first := part.Replicas[0]; part.Fixed || p.stays(first) && slices.Contains(plan[i], first) {
				options = [][]int32{{first}}
			} else if options == nil {
				options = [][]int32{plan[i][:1]}
			}
			leaders = append(leaders, options)
		}
		if got, want := score(before, plan), bestScore(before, sets, nil); got != want {
			t.Errorf("the replicas of %v score %d, and the best %d", plan, got, want)
		}
		if got, want := score(oldLeaders, newLeaders), bestScore(oldLeaders, leaders, nil); got != want {
			t.Errorf("the leaders of %v score %d, and the best %d", plan, got, want)
		}
	})
}

func TestAPlanThatIsCarriedOutLeavesNothingToDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 6, 40)
		plan := checkRules(t, p)
		for i, ids := range plan {
			p.partitions[i].Replicas = ids
		}
		if again, _ := p.plan(); !reflect.DeepEqual(again, plan) {
			t.Errorf("first %v\nthen %v", plan, again)
		}
	})
}

// dealt places topics as a cluster of that many brokers would have.
func dealt(topics, partitions, factor, brokers int) (all []Partition) {
	for i := range topics * partitions {
		p := Partition{Topic: fmt.Sprint(i / partitions), Factor: factor}
		for j := range factor {
			p.Replicas = append(p.Replicas, int32((i+j)%brokers))
		}
		all = append(all, p)
	}
	return all
}

func rackless(n int32) (brokers []Broker) {
	for id := range n {
		brokers = append(brokers, Broker{ID: id})
	}
	return brokers
}

// tally counts how often each key comes up, and checks that it is as often for all.
func tally[K comparable](t *testing.T, what string, plan [][]int32, keys func(i int, ids []int32) []K, want int) {
	t.Helper()
	counts := map[K]int{}
	for i, ids := range plan {
		for _, key := range keys(i, ids) {
			counts[key]++
		}
	}
	for key, n := range counts {
		if n != want {
			t.Errorf("%s: %v has %d, want %d", what, key, n, want)
		}
	}
}

func TestANewBrokerTakesItsShareOfEachTopicAndNothingElseMoves(t *testing.T) {
	partitions := dealt(10, 120, 3, 3)
	plan, err := Rebalance(rackless(4), partitions)
	if err != nil {
		t.Fatal(err)
	}
	tally(t, "replicas of a topic", plan, func(i int, ids []int32) (keys []string) {
		for _, id := range ids {
			keys = append(keys, fmt.Sprint(partitions[i].Topic, " on ", id))
		}
		return keys
	}, 90)
	tally(t, "leaders of a topic", plan, func(i int, ids []int32) []string { return []string{fmt.Sprint(partitions[i].Topic, " on ", ids[0])} }, 30)
	tally(t, "copies", plan, func(i int, ids []int32) []int32 {
		return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(partitions[i].Replicas, id) })
	}, 900)
}

func TestGrowingFromOneBrokerSharesOutLeadersAndTheirSuccessors(t *testing.T) {
	partitions := dealt(1, 48, 1, 1)
	for i := range partitions {
		partitions[i].Factor = 3
	}
	plan, err := Rebalance(rackless(3), partitions)
	if err != nil {
		t.Fatal(err)
	}
	tally(t, "first and second", plan, func(_ int, ids []int32) [][2]int32 { return [][2]int32{[2]int32(ids)} }, 8)
}

func TestOtherTopicsBreakTies(t *testing.T) {
	plan, err := Rebalance([]Broker{{ID: 7}, {ID: 8, Others: 5}, {ID: 9, Others: 2}}, []Partition{{Replicas: []int32{7}, Factor: 2}})
	if err != nil || !slices.Equal(plan[0], []int32{7, 9}) {
		t.Errorf("got %v, %v", plan, err)
	}
}

func BenchmarkDoublingACluster(b *testing.B) {
	partitions := dealt(100, 100, 3, 6)
	for b.Loop() {
		if _, err := Rebalance(rackless(12), partitions); err != nil {
			b.Fatal(err)
		}
	}
}
