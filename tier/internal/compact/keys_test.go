package compact

import (
	"strconv"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func (k *Keys) bytes() (n int64) {
	for _, t := range k.tables {
		n += int64(len(t.slots)) * int64(unsafe.Sizeof(slot{}))
	}
	return n
}

func TestKeysAreExactWithinTheirBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget, distinct := rapid.Int64Range(0, 200<<10).Draw(t, "budget"), rapid.Int64Range(1, 7000).Draw(t, "keys")
		k, latest := NewKeys(budget, ""), map[string]int64{}
		for offset := range 2 * distinct {
			key := strconv.FormatInt(offset*7%distinct, 10)
			_, known := latest[key]
			switch {
			case k.Put([]byte(key), offset, offset%3 == 0):
				latest[key] = offset
			case known || len(latest) < max(1, int(budget/30)-4):
				t.Fatalf("no room for key %q after %d", key, len(latest))
			}
		}
		for key, offset := range latest {
			if k.Replaced([]byte(key), offset) || !k.Replaced([]byte(key), offset-1) || k.Replaced([]byte("no "+key), -1) {
				t.Fatalf("key %q is not at offset %d", key, offset)
			}
		}
		if needed := int64(len(latest)) * 30; k.bytes() > min(max(budget, 2*slotBytes), growth*needed+firstSlots*slotBytes) {
			t.Fatalf("%d keys take %d bytes", len(latest), k.bytes())
		}
	})
}

func TestNoTwoMapsHashAlike(t *testing.T) {
	if one, other := NewKeys(0, NewSalt()), NewKeys(0, NewSalt()); one.digest(nil) == other.digest(nil) {
		t.Error("a client could work out a key's digest")
	}
}

func BenchmarkKeys(b *testing.B) {
	k, key := NewKeys(128<<20, NewSalt()), make([]byte, 0, 20)
	for i := int64(0); b.Loop(); i++ {
		k.Put(strconv.AppendInt(key, i%4_000_000, 10), i, false)
	}
}
