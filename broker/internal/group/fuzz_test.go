package group

import (
	"slices"
	"testing"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/protocol/record"
)

// After a log with every type of record, one more is refused, or leaves groups that can be
// listed and run, and whose records load again.
func FuzzRecord(f *testing.F) {
	busy := newRig(f)
	busy.commitTo(busy.classicMember("classic", "consumer", "a"), "a")
	_, err := busy.consumerMember("consumer", "a", "b")
	expect(f, "a heartbeat", err, nil)
	for _, r := range append(busy.log, Offset{Partition: Partition{"a", 1}, Metadata: "m", Expires: 5}.record("plain")) {
		f.Add(r.Key, r.Value, false)
		f.Add(r.Key, r.Value, true)
	}
	f.Fuzz(func(t *testing.T, key, value []byte, tombstone bool) {
		if tombstone {
			value = nil
		}
		r := &rig{t: t, store: busy.store, now: busy.now, log: slices.Clone(busy.log)}
		record := coordinator.Record{Key: key, Value: value}
		if r.load(r.log).Apply(record) != nil {
			return
		}
		r.log = append(r.log, record)
		r.machine = r.load(r.log)
		for id, g := range r.groups {
			if g.listing().State == "" {
				t.Fatalf("group %q is in no state", id)
			}
			for p, o := range g.offsets {
				if again := r.load([]coordinator.Record{o.record(id)}).groups[id].offsets[p]; again != o {
					t.Fatalf("%+v comes back as %+v", o, again)
				}
			}
		}
		r.pass(checkEvery)
		r.load(r.log)
	})
}

// A copy of any one record is refused, or holds an offset that can be copied again.
func FuzzCopy(f *testing.F) {
	r := Offset{Partition: Partition{"a", 1}, Metadata: "m", Expires: 5}.record("g")
	f.Add(r.Key, r.Value, []byte{})
	f.Add(r.Key, []byte{}, []byte("rest"))
	f.Fuzz(func(t *testing.T, key, value, rest []byte) {
		batch := record.Build(record.None, nil, record.Record{Key: key, Value: value})
		_ = Copy{Batches: append(batch, rest...)}.Each(func(id string, o Offset) error {
			var c Copier
			c.Add(id, o)
			expect(t, "reading it again", c.Copy(1).Each(func(_ string, again Offset) error {
				same(t, "the offset", again, o)
				return nil
			}), nil)
			return nil
		})
	})
}
