package producer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A snapshot has the layout of Kafka's .snapshot file. Kafka writes one entry
// for a producer; here each remembered batch has one, oldest first.
const (
	snapshotVersion = 1
	checksumAt      = 2
	bodyAt          = 6
	entryBytes      = 46
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Snapshot returns the state as bytes.
func (s *State) Snapshot() []byte {
	data := make([]byte, bodyAt+4)
	binary.BigEndian.PutUint16(data, snapshotVersion)
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		p := s.producers[id]
		for _, b := range p.batches {
			data = kbin.AppendInt64(data, id)
			data = kbin.AppendInt16(data, p.epoch)
			data = kbin.AppendInt32(data, b.LastSequence)
			data = kbin.AppendInt64(data, b.End-1)
			data = kbin.AppendInt32(data, int32(b.End-1-b.Base))
			data = kbin.AppendInt64(data, b.Appended)
			data = kbin.AppendInt32(data, -1) // no coordinator epoch
			data = kbin.AppendInt64(data, -1) // no open transaction
		}
	}
	binary.BigEndian.PutUint32(data[bodyAt:], uint32((len(data)-bodyAt-4)/entryBytes))
	binary.BigEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[bodyAt:], castagnoli))
	return data
}

// Restore is the inverse of Snapshot.
func Restore(data []byte) (State, error) {
	r := kbin.Reader{Src: data}
	version, checksum, entries := r.Int16(), r.Uint32(), r.Int32()
	switch {
	case !r.Ok() || checksum != crc32.Checksum(data[bodyAt:], castagnoli):
		return State{}, errors.New("the producer snapshot has a wrong checksum")
	case version != snapshotVersion || int(entries)*entryBytes != len(r.Src):
		return State{}, fmt.Errorf("the producer snapshot is not of version %d", snapshotVersion)
	}
	var s State
	for range entries {
		p := s.producer(r.Int64(), r.Int16())
		b := Batch{LastSequence: r.Int32(), End: r.Int64() + 1}
		b.Base, b.Appended = b.End-1-int64(r.Int32()), r.Int64()
		r.Span(4 + 8)
		p.add(b)
	}
	return s, nil
}
