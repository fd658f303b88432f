package compact

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/firn/firn/tier/internal/segment"
)

const (
	// MaxListBytes bounds a List, which takes about 20 bytes a record.
	MaxListBytes = 24 << 20
	// cutListBytes leaves room for the transactions that are open to end.
	cutListBytes = MaxListBytes * 3 / 4

	listMagic   = 0x464b4559 // "FKEY"
	listVersion = 1
	listHeader  = 4 + 2 + 4
	digestBytes = 16
)

// A kind is what a note stands for.
type kind byte

const (
	value kind = iota
	tombstone
	keyless
	// marker is one whose transaction has no record in the segment.
	marker
	// stale is a record that a pass found replaced, and left in place.
	stale
)

// note is what a List knows of a record.
type note struct {
	kind   kind
	key    digest
	offset int64
	bytes  int64 // its share of the stored segment
}

// List stands in for a segment in the bucket, so that a pass can tell what it would
// drop without a download. It also remembers what earlier passes would have.
// The zero List is that of a segment with no record.
type List struct {
	notes []byte
	last  int64 // the offset of the last note
}

// Bytes is the size of the notes.
func (l *List) Bytes() int { return len(l.notes) }

func (l *List) add(n note) {
	l.notes = append(l.notes, byte(n.kind))
	l.notes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(l.notes, n.key[0]), n.key[1])
	l.notes = binary.AppendUvarint(binary.AppendUvarint(l.notes, uint64(n.offset-l.last)), uint64(n.bytes))
	l.last = n.offset
}

// parseNote returns the note that data begins with and its size, or 0 if it is malformed.
func parseNote(data []byte, last int64) (n note, size int) {
	if size = 1 + digestBytes; len(data) < size || kind(data[0]) > stale {
		return note{}, 0
	}
	var numbers [2]int64
	for i := range numbers {
		number, width := binary.Uvarint(data[size:])
		if numbers[i], size = int64(number), size+width; width <= 0 || numbers[i] < 0 {
			return note{}, 0
		}
	}
	key := digest{binary.BigEndian.Uint64(data[1:]), binary.BigEndian.Uint64(data[9:])}
	return note{kind: kind(data[0]), key: key, offset: last + numbers[0], bytes: numbers[1]}, size
}

// all yields the notes with their positions, up to the first that is malformed.
func (l *List) all() iter.Seq2[int, note] {
	return func(yield func(int, note) bool) {
		for position, last := 0, int64(0); ; {
			n, size := parseNote(l.notes[position:], last)
			if size == 0 || !yield(position, n) {
				return
			}
			position, last = position+size, n.offset
		}
	}
}

// owner ties a List to a segment and to a salt. With any other it would mislead.
func owner(segmentName, salt string) uint32 {
	return crc32.Checksum([]byte(segmentName+" "+salt), segment.Castagnoli)
}

// Encode returns the object's bytes.
func (l *List) Encode(segmentName, salt string) []byte {
	data := make([]byte, 0, listHeader+len(l.notes)+crc32.Size)
	data = binary.BigEndian.AppendUint32(data, listMagic)
	data = binary.BigEndian.AppendUint16(data, listVersion)
	data = binary.BigEndian.AppendUint32(data, owner(segmentName, salt))
	data = append(data, l.notes...)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, segment.Castagnoli))
}

// DecodeList parses the object stored under key. The List aliases data.
func DecodeList(key, segmentName, salt string, data []byte) (*List, error) {
	damaged := func(err error) (*List, error) { return nil, &segment.CorruptError{Name: key, Err: err} }

	end := len(data) - crc32.Size
	switch {
	case end < listHeader || binary.BigEndian.Uint32(data) != listMagic:
		return damaged(errors.New("not a key list"))
	case crc32.Checksum(data[:end], segment.Castagnoli) != binary.BigEndian.Uint32(data[end:]):
		return damaged(errors.New("wrong checksum"))
	}
	if err := segment.CheckVersion(key, int(binary.BigEndian.Uint16(data[4:])), listVersion); err != nil {
		return nil, err
	}
	if binary.BigEndian.Uint32(data[6:]) != owner(segmentName, salt) {
		return damaged(fmt.Errorf("it is not the key list of %s", segmentName))
	}
	l := &List{notes: data[listHeader:end:end]}
	for position := 0; position < len(l.notes); {
		n, size := parseNote(l.notes[position:], l.last)
		if size == 0 || n.offset < l.last {
			return damaged(fmt.Errorf("the note at byte %d is malformed", listHeader+position))
		}
		position, l.last = position+size, n.offset
	}
	return l, nil
}
