package txn

import (
	"reflect"
	"testing"
)

// What a coordinator loads, it can write again for the next to load.
func FuzzRecord(f *testing.F) {
	for _, s := range []State{
		{Producer: Producer{7, 1}, former: Nobody, nextID: none},
		{Producer: Producer{7, 2}, Phase: prepareCommit, Partitions: []Partition{{"a", 0}, {"a", 1}, {"b", 0}}, former: Producer{6, 9}, nextID: 8, bumped: true},
	} {
		r := s.record("id")
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		id, keyErr := parseID(key)
		s, err := parseState(value)
		if keyErr != nil || err != nil {
			return
		}
		r := s.record(id)
		sameID, keyErr := parseID(r.Key)
		same, err := parseState(r.Value)
		if keyErr != nil || err != nil || sameID != id || !reflect.DeepEqual(same, s) {
			t.Fatalf("%q, %+v comes back as %q, %+v: %v, %v", id, s, sameID, same, keyErr, err)
		}
	})
}
