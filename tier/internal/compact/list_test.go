package compact

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

func drawBatches(t *rapid.T, from int64) (batches []record.Batch) {
	for range rapid.IntRange(1, 6).Draw(t, "batches") {
		records := make([]record.Record, rapid.IntRange(1, 4).Draw(t, "records"))
		for i := range records {
			records[i].Key = []byte{rapid.ByteRange('a', 'z').Draw(t, "key")}
			if n := rapid.IntRange(-1, 20).Draw(t, "size"); n >= 0 {
				records[i].Value = []byte(strings.Repeat("v", n))
			}
		}
		batch := record.Build(record.None, nil, records...)
		batch.Assign(from, 0)
		batches, from = append(batches, batch), batch.NextOffset()
	}
	return batches
}

// sieveOf has learned the batches.
func sieveOf(t *rapid.T, batches ...record.Batch) *Sieve {
	s := &Sieve{Keys: NewKeys(1<<16, "salt"), Cold: true, Living: Living{}}
	for _, batch := range batches {
		if err := s.Learn(batch); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func appraised(t *rapid.T, s *Sieve, batches []record.Batch) *Appraisal {
	a := s.Appraise()
	for _, batch := range batches {
		if err := a.Add(batch); err != nil {
			t.Fatal(err)
		}
	}
	return a
}

func sifted(t *rapid.T, s *Sieve, batches []record.Batch) (values []int64) {
	for _, batch := range batches {
		rest, _, err := s.Sift(batch, time.Now())
		if rest != nil {
			batch = rest
		}
		err = errors.Join(err, batch.Entries(func(e record.Entry) error {
			if e.Value != nil {
				values = append(values, e.Offset)
			}
			return nil
		}))
		if err != nil {
			t.Fatal(err)
		}
	}
	return values
}

func TestAListStandsInForItsSegmentOverSeveralPasses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		own, earlier, later := drawBatches(t, 0), drawBatches(t, 1000), drawBatches(t, 2000)
		first := appraised(t, sieveOf(t, slices.Concat(own, earlier)...), own)
		list, err := DecodeList("key", "name", "salt", first.List.Encode("name", "salt"))
		if err != nil {
			t.Fatal(err)
		}
		second := sieveOf(t, later...)
		reviewed, direct := second.Review(list), appraised(t, second, own)
		if reviewed.Urgent != direct.Urgent || reviewed.Waste < direct.Waste {
			t.Fatalf("the list gives %+v, and the segment %+v", reviewed, direct)
		}
		second.Stale = reviewed.Stale
		if got, want := sifted(t, second, own), sifted(t, sieveOf(t, slices.Concat(own, earlier, later)...), own); !slices.Equal(got, want) {
			t.Fatalf("two passes leave the values at %v, and one those at %v", got, want)
		}
	})
}

func TestAListThatWouldBeTooLongIsGivenUpAndItsWasteStillCounts(t *testing.T) {
	s := &Sieve{Keys: NewKeys(0, ""), Learned: 2, Living: Living{}}
	s.Keys.Put([]byte("a"), 1, false)
	a := s.Appraise()
	a.List.notes = make([]byte, MaxListBytes)
	if err := a.Add(record.Build(record.None, nil, record.Record{Key: []byte("a"), Value: []byte("1")})); err != nil || a.List != nil || a.Waste == 0 {
		t.Errorf("got %v, a waste of %d, and a list: %t", err, a.Waste, a.List != nil)
	}
}

func TestAListIsRefusedIfItIsDamagedOrAnothers(t *testing.T) {
	var l List
	l.add(note{key: digest{1, 2}, offset: 300, bytes: 70})
	data := l.Encode("name", "salt")
	refused := func(name, salt string, data []byte) bool {
		_, err := DecodeList("key", name, salt, data)
		_, damaged := errors.AsType[*segment.CorruptError](err)
		return damaged
	}
	if refused("name", "salt", data) || !refused("other", "salt", data) || !refused("name", "other", data) {
		t.Error("a list is not tied to its segment and its salt")
	}
	for i := range data {
		flipped := slices.Clone(data)
		if flipped[i] ^= 1; !refused("name", "salt", flipped) || !refused("name", "salt", data[:i]) {
			t.Errorf("a flipped bit or a cut at byte %d passes", i)
		}
	}
}

func FuzzList(f *testing.F) {
	var l List
	l.add(note{kind: tombstone, offset: 5, bytes: 9})
	l.add(note{kind: stale, offset: 1 << 40, bytes: 1 << 20})
	f.Add(l.notes)
	f.Add([]byte{9})
	f.Fuzz(func(t *testing.T, notes []byte) {
		list, err := DecodeList("key", "name", "salt", (&List{notes: notes}).Encode("name", "salt"))
		if err != nil {
			return
		}
		if a := (&Sieve{Keys: NewKeys(0, "salt"), Learned: 100}).Review(list); !slices.IsSorted(a.Stale) {
			t.Fatalf("offsets out of order: %v", a.Stale)
		}
	})
}
