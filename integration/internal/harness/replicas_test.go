package harness

import "testing"

// logOf has a batch of one record for each letter, from offset start on.
func logOf(start int64, letters string) LocalLog {
	log := LocalLog{Start: start, End: start + int64(len(letters))}
	for i, letter := range []byte(letters) {
		batch := Batch{Bytes: []byte{letter}}
		batch.FirstOffset = start + int64(i)
		log.Batches = append(log.Batches, batch)
	}
	return log
}

func TestReplicasAreComparedWhereTheyOverlap(t *testing.T) {
	whole, holed := logOf(0, "abcd"), logOf(0, "abcd")
	holed.Batches = holed.Batches[:3]
	for name, test := range map[string]struct {
		other   LocalLog
		differs bool
	}{
		"the same":            {logOf(0, "abcd"), false},
		"partly evicted":      {logOf(2, "cd"), false},
		"wholly evicted":      {logOf(4, ""), false},
		"another first batch": {logOf(1, "xcd"), true},
		"another last batch":  {logOf(1, "bcx"), true},
		"a batch missing":     {holed, true},
	} {
		for _, err := range []error{whole.differsFrom(test.other), test.other.differsFrom(whole)} {
			if (err != nil) != test.differs {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
