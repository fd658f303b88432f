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
// for a producer; here each remembered batch has one, oldest first, and a producer
// without any has one with offset -1.
const (
	SnapshotVersion = 1
	checksumAt      = 2
	bodyAt          = 6
	entryBytes      = 46
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Snapshot returns the state as bytes.
func (s *State) Snapshot() []byte {
	data := make([]byte, bodyAt+4)
	binary.BigEndian.PutUint16(data, SnapshotVersion)
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		p := s.producers[id]
		batches := p.batches
		if len(batches) == 0 {
			batches = []Batch{{Base: none, End: none + 1, LastSequence: none, Appended: p.seen}}
		}
		for _, b := range batches {
			data = kbin.AppendInt64(data, id)
			data = kbin.AppendInt16(data, p.epoch)
			data = kbin.AppendInt32(data, b.LastSequence)
			data = kbin.AppendInt64(data, b.End-1)
			data = kbin.AppendInt32(data, int32(b.End-1-b.Base))
			data = kbin.AppendInt64(data, b.Appended)
			data = kbin.AppendInt32(data, p.coordinator)
			data = kbin.AppendInt64(data, p.first)
		}
	}
	binary.BigEndian.PutUint32(data[bodyAt:], uint32((len(data)-bodyAt-4)/entryBytes))
	binary.BigEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[bodyAt:], castagnoli))
	return data
}

// VersionOf returns a snapshot's version, or 0 if it is damaged. Every version begins
// with its number and the checksum of the rest.
func VersionOf(data []byte) int {
	if len(data) < bodyAt || binary.BigEndian.Uint32(data[checksumAt:]) != crc32.Checksum(data[bodyAt:], castagnoli) {
		return 0
	}
	return int(binary.BigEndian.Uint16(data))
}

// Restore is the inverse of Snapshot.
func Restore(data []byte) (State, error) {
	r := kbin.Reader{Src: data}
	version, checksum, entries := r.Int16(), r.Uint32(), r.Int32()
	switch {
	case !r.Ok() || checksum != crc32.Checksum(data[bodyAt:], castagnoli):
		return State{}, errors.New("the producer snapshot has a wrong checksum")
	case version != SnapshotVersion || int(entries)*entryBytes != len(r.Src):
		return State{}, fmt.Errorf("the producer snapshot is not of version %d", SnapshotVersion)
	}
	var s State
	for range entries {
		p := s.producer(r.Int64(), r.Int16())
		b := Batch{LastSequence: r.Int32(), End: r.Int64() + 1}
		b.Base, b.Appended = b.End-1-int64(r.Int32()), r.Int64()
		p.coordinator, p.first, p.seen, p.stamp = r.Int32(), r.Int64(), b.Appended, b.Appended
		if b.Base != none {
			p.add(b)
		}
	}
	for id, p := range s.producers {
		if id < 0 {
			return State{}, fmt.Errorf("the producer snapshot lists the id %d", id)
		}
		if p.first != none {
			s.open = append(s.open, Transaction{id, p.first})
		}
	}
	slices.SortFunc(s.open, func(a, b Transaction) int { return byFirst(a, b.First) })
	return s, nil
}

// WithoutTransactions returns a snapshot with none open, or nil if it cannot be read.
func WithoutTransactions(snapshot []byte) []byte {
	s, err := Restore(snapshot)
	if err != nil {
		return nil
	}
	for _, p := range s.producers {
		p.first = none
	}
	return s.Snapshot()
}
