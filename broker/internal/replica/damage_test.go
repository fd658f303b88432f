package replica

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

func TestAReplicaThatStaysInTheISRYieldsLessAndLessOften(t *testing.T) {
	two, three := []meta.Member{{ID: 1}, {ID: 2}}, []meta.Member{{ID: 1}, {ID: 2}, {ID: 3}}
	past, now := yields{}, time.Now()
	for _, step := range []struct {
		name    string
		isr     []meta.Member // nil while the replica is sound
		leads   bool
		outcome error
		checks  int
		want    []int
	}{
		{"while etcd is down", two, false, errors.New("etcd is down"), 3, []int{0, 1, 2}},
		{"at the minimum", two, false, nil, 1200, []int{0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110}},
		{"once it leads", two, true, nil, 5, []int{0}},
		{"as a follower again", two, false, nil, 5, nil},
		{"as the leader again", two, true, nil, 5, nil},
		{"once a third has joined", three, false, nil, 4, []int{0, 2}},
		{"while it is sound", nil, false, nil, 1, nil},
		{"after new damage", three, false, nil, 4, []int{0, 2}},
	} {
		damaged := map[meta.PartitionID]post{}
		if step.isr != nil {
			damaged[meta.PartitionID{}] = post{step.isr, step.leads}
		}
		var got []int
		for check := range step.checks {
			now = now.Add(damageCheck)
			_ = past.repeat(damaged, now, func([]meta.PartitionID) error {
				got = append(got, check)
				return step.outcome
			})
		}
		if !slices.Equal(got, step.want) {
			t.Errorf("%s, it yields at checks %v, want %v", step.name, got, step.want)
		}
	}
}
