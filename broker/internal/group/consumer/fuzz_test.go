package consumer

import (
	"reflect"
	"slices"
	"testing"

	"github.com/firn/firn/broker/internal/coordinator"
)

// A member that has been loaded from any record can be written and loaded again.
func FuzzRecord(f *testing.F) {
	busy := newRig(f)
	busy.pair(as(join("x", "a"), "i"), matching(join("y"), "a"))
	for _, r := range busy.log {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r, record := newRig(t), coordinator.Record{Key: key, Value: value}
		if r.Apply(record) != nil {
			return
		}
		r.log = append(slices.Clone(busy.log), record)
		g := r.load()
		for id, m := range g.members {
			r.log = append(r.log, g.profileRecord(m), g.targetRecord(id, m.target), g.holdingRecord(id, m.holding))
		}
		if got, want := r.load().Describe().Members, g.Describe().Members; !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v come back as %+v", want, got)
		}
	})
}
