package controller

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// twoOfThree has brokers 1 and 2 live, 3 dead, and a topic of one partition.
func twoOfThree() *metatest.Store {
	s := metatest.New()
	for id := range int32(3) {
		s.Start(id+1, false)
	}
	s.Expire(3)
	s.Create("taken", []int32{1})
	return s
}

func TestPlaceTopic(t *testing.T) {
	im := twoOfThree().Image
	for name, tc := range map[string]struct {
		partitions   int32
		factor       int16
		manual, want [][]int32
		err          error
	}{
		"on-the-less-busy":  {partitions: 3, factor: 1, want: [][]int32{{2}, {1}, {2}}},
		"on-all":            {partitions: 2, factor: 2, want: [][]int32{{2, 1}, {1, 2}}},
		"manual":            {manual: [][]int32{{3, 1}, {2, 1}}, want: [][]int32{{3, 1}, {2, 1}}},
		"taken":             {partitions: 1, factor: 1, err: kerr.TopicAlreadyExists},
		"bad name":          {partitions: 1, factor: 1, err: kerr.InvalidTopicException},
		"on-the-dead-too":   {partitions: 2, factor: 3, want: [][]int32{{2, 1, 3}, {1, 2, 3}}},
		"more-than-all":     {partitions: 1, factor: 4, err: kerr.InvalidReplicationFactor},
		"no-replica":        {partitions: 1, err: kerr.InvalidReplicationFactor},
		"no-partition":      {factor: 1, err: kerr.InvalidPartitions},
		"absurd":            {partitions: math.MaxInt32, factor: 1, err: kerr.PolicyViolation},
		"empty-assignment":  {manual: [][]int32{{}}, err: kerr.InvalidReplicaAssignment},
		"unknown-broker":    {manual: [][]int32{{4}}, err: kerr.InvalidReplicaAssignment},
		"broker-twice":      {manual: [][]int32{{1, 1}}, err: kerr.InvalidReplicaAssignment},
		"only-dead-brokers": {manual: [][]int32{{3}}, err: kerr.InvalidReplicaAssignment},
		"uneven":            {manual: [][]int32{{1}, {1, 2}}, err: kerr.InvalidReplicaAssignment},
	} {
		got, err := PlaceTopic(im, name, tc.partitions, tc.factor, tc.manual)
		if !errors.Is(err, tc.err) || !slices.EqualFunc(got, tc.want, slices.Equal) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, tc.want, tc.err)
		}
	}
}

func TestPlaceGrowth(t *testing.T) {
	im := twoOfThree().Image
	for name, tc := range map[string]struct {
		total        int32
		manual, want [][]int32
		err          error
	}{
		"automatic":      {total: 3, want: [][]int32{{2}, {1}}},
		"manual":         {total: 2, manual: [][]int32{{1}}, want: [][]int32{{1}}},
		"same size":      {total: 1, err: kerr.InvalidPartitions},
		"too few":        {total: 3, manual: [][]int32{{1}}, err: kerr.InvalidReplicaAssignment},
		"none":           {total: 2, manual: [][]int32{}, err: kerr.InvalidReplicaAssignment},
		"another factor": {total: 2, manual: [][]int32{{1, 2}}, err: kerr.InvalidReplicaAssignment},
	} {
		got, err := PlaceGrowth(im, im.Topic("taken"), tc.total, tc.manual)
		if !errors.Is(err, tc.err) || !slices.EqualFunc(got, tc.want, slices.Equal) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, tc.want, tc.err)
		}
	}
}

func TestPlacementKeepsLeadersEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, leads := metatest.New(), map[int32]int{}
		for id := range rapid.Int32Range(1, 5).Draw(t, "brokers") {
			leads[s.Start(id, false).ID] = 0
		}
		for i, partitions := range rapid.SliceOfN(rapid.Int32Range(1, 12), 1, 8).Draw(t, "topics") {
			name, factor := fmt.Sprint("topic-", i), rapid.IntRange(1, len(leads)).Draw(t, "factor")
			replicas, err := PlaceTopic(s.Image, name, partitions, int16(factor), nil)
			if err == nil {
				_, err = checkManual(s.Image, replicas, 0, factor)
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, p := range s.Create(name, replicas...).Partitions {
				leads[p.Leader.ID]++
			}
			if counts := slices.Collect(maps.Values(leads)); slices.Max(counts)-slices.Min(counts) > 1 {
				t.Fatalf("leaders by broker: %v", leads)
			}
		}
	})
}

func TestPlacementSpreadsFollowersAndHonoursRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := metatest.New()
		brokers, racks := rapid.IntRange(2, 6).Draw(t, "brokers"), rapid.IntRange(1, 3).Draw(t, "racks")
		for id := range brokers {
			_, change := s.Image.Register(meta.Registration{NodeID: int32(id), Rack: fmt.Sprint(id % racks)}, 1)
			s.Commit(change)
		}
		factor := rapid.IntRange(2, min(brokers, 4)).Draw(t, "factor")
		// Topics of one partition must spread as one topic of many does.
		size := rapid.SampledFrom([]int{1, 60}).Draw(t, "partitions a topic")
		holds, succeeds := make([]int, brokers), make([]int, brokers)
		for i := range 60 / size {
			placed, err := PlaceTopic(s.Image, fmt.Sprint("t", i), int32(size), int16(factor), nil)
			check(t, err)
			s.Create(fmt.Sprint("t", i), placed...)
			for _, replicas := range placed {
				used := map[string]bool{}
				for _, id := range replicas {
					used[s.Image.Broker(id).Rack] = true
					holds[id]++
				}
				if len(used) != min(factor, racks, brokers) {
					t.Fatalf("%v lie in %d racks", replicas, len(used))
				}
				if replicas[0] == 0 {
					succeeds[replicas[1]]++
				}
			}
		}
		var heirs []int
		for id := 1; id < brokers; id++ {
			if racks == 1 || id%racks != 0 {
				heirs = append(heirs, succeeds[id])
			}
		}
		if slices.Max(heirs)-slices.Min(heirs) > 1 {
			t.Errorf("broker 0's leaderships would go to the others as %v", succeeds)
		}
		if brokers%racks == 0 && slices.Max(holds)-slices.Min(holds) > 3 {
			t.Errorf("replicas by broker: %v", holds)
		}
	})
}
