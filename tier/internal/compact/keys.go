// Package compact decides which records of a log compaction keeps. It does no I/O.
package compact

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

const (
	slotBytes = 24
	// The first table has firstSlots, and each further one growth times the last's.
	firstSlots = 1 << 10
	growth     = 4
)

// Keys maps keys to the offsets of their latest records, in bounded memory. It
// grows by adding tables and never moves an entry, so it holds no more than its
// budget even for a moment. It is not safe for concurrent use.
//
// A key is known by 128 bits of a salted SHA-256. A collision would delete a
// record, and without the salt nobody can look for one.
type Keys struct {
	tables []table
	spare  int64 // slots that may yet be allocated
	salt   []byte
	hash   hash.Hash
	sum    [sha256.Size]byte
}

type digest [2]uint64

type slot struct {
	key digest
	// next is one past the offset, negated for a tombstone, and zero in a free slot.
	next int64
}

// table is probed linearly, and always has a free slot.
type table struct {
	slots []slot
	room  int
}

// NewKeys returns an empty map that may take up to budget bytes. Whatever that is,
// it holds one key.
func NewKeys(budget int64, salt string) *Keys {
	return &Keys{spare: max(budget/slotBytes, 2), salt: []byte(salt), hash: sha256.New()}
}

// NewSalt returns a salt that nobody can guess.
func NewSalt() string { return rand.Text() }

// Put notes a key's record, which must be later than its others. It reports false
// if the key is new and there is no room for it.
func (k *Keys) Put(key []byte, offset int64, tombstone bool) bool {
	d := k.digest(key)
	s := k.find(d)
	if s == nil {
		if n := len(k.tables); (n == 0 || k.tables[n-1].room == 0) && !k.grow() {
			return false
		}
		last := &k.tables[len(k.tables)-1]
		s = last.probe(d)
		last.room--
	}
	if *s = (slot{d, offset + 1}); tombstone {
		s.next = -s.next
	}
	return true
}

// Replaced reports whether the key has a later record than the one at offset.
func (k *Keys) Replaced(key []byte, offset int64) bool {
	if len(k.tables) == 0 {
		return false
	}
	replaced, _ := k.fate(k.digest(key), offset)
	return replaced
}

// fate is Replaced for a digest, and says too whether the latest record is a tombstone.
func (k *Keys) fate(d digest, offset int64) (replaced, deleted bool) {
	s := k.find(d)
	if s == nil || max(s.next, -s.next) <= offset+1 {
		return false, false
	}
	return true, s.next < 0
}

func (k *Keys) digest(key []byte) digest {
	k.hash.Reset()
	k.hash.Write(k.salt)
	k.hash.Write(key)
	sum := k.hash.Sum(k.sum[:0])
	return digest{binary.LittleEndian.Uint64(sum), binary.LittleEndian.Uint64(sum[8:])}
}

func (k *Keys) find(d digest) *slot {
	for i := len(k.tables) - 1; i >= 0; i-- { // The largest is the likeliest.
		if s := k.tables[i].probe(d); s.next != 0 {
			return s
		}
	}
	return nil
}

func (k *Keys) grow() bool {
	size := int64(firstSlots)
	if n := len(k.tables); n > 0 {
		size = growth * int64(len(k.tables[n-1].slots))
	}
	if size = min(size, k.spare); size < 2 {
		return false
	}
	k.spare -= size
	k.tables = append(k.tables, table{slots: make([]slot, size), room: int(size * 4 / 5)})
	return true
}

// probe returns the slot that holds d, or else the one that would.
func (t *table) probe(d digest) *slot {
	for i := int(d[0] % uint64(len(t.slots))); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if s := &t.slots[i]; s.next == 0 || s.key == d {
			return s
		}
	}
}
