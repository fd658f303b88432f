package txn

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Any producer that has ever been handed out sends any request at any time, while
// coordinators fail and writes are refused.
func TestEveryPartitionOfATransactionGetsItsOneOutcome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t)
		producers := []Producer{r.begin(rapid.SampledFrom([]int16{0, lastUsableEpoch - 2}).Draw(t, "epoch"))}
		// In transaction version 2, a producer stands for one transaction.
		added, answered := map[Producer][]Partition{producers[0]: {a0}}, map[Producer]bool{}
		anyone := func(t *rapid.T) Producer {
			return producers[max(0, len(producers)-1-rapid.IntRange(0, 2).Draw(t, "age"))]
		}
		learn := func(p Producer, err error) {
			if err == nil && !slices.Contains(producers, p) {
				producers = append(producers, p)
			}
			if err == nil && p.Epoch == math.MaxInt16 {
				t.Fatalf("%+v has no epoch left for its marker", p)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"take over": func(*rapid.T) { learn(r.tryInit(Nobody)) },
			"init":      func(t *rapid.T) { learn(r.tryInit(anyone(t))) },
			"add": func(t *rapid.T) {
				if p, to := anyone(t), rapid.SampledFrom([]Partition{a0, b0}).Draw(t, "partition"); r.tryAdd(p, to) == nil {
					added[p] = append(added[p], to)
				}
			},
			"end": func(t *rapid.T) {
				p, commit := anyone(t), rapid.Bool().Draw(t, "commit")
				next, err := r.tryEnd(p, commit, true)
				if before, told := answered[p]; err == nil && told && before != commit {
					t.Fatalf("%+v was told both outcomes", p)
				}
				if learn(next, err); err == nil {
					answered[p] = commit
				}
			},
			"complete": func(*rapid.T) { r.complete() },
			"pass":     func(t *rapid.T) { r.pass(time.Duration(rapid.IntRange(0, 2).Draw(t, "halves")) * timeout / 2) },
			"refuse":   func(t *rapid.T) { r.refusal = rapid.SampledFrom([]error{nil, nil, errRefusedWrite}).Draw(t, "refusal") },
			"fail over": func(t *rapid.T) {
				before := r.entries[id]
				if r.failOver(); before != nil && !reflect.DeepEqual(before.State, r.entries[id].State) {
					t.Fatalf("%+v was loaded as %+v", before.State, r.entries[id].State)
				}
			},
		})

		r.refusal = nil
		r.pass(timeout)
		r.complete()
		for p, partitions := range added {
			for _, to := range partitions {
				found := false
				for _, m := range r.markers {
					if m.to == to && m.ProducerID == p.ID && m.ProducerEpoch == p.Epoch+1 {
						found = true
						equal(t, "a commit", m.Commit, answered[p])
					}
				}
				equal(t, "a marker", found, true)
			}
		}
	})
}
