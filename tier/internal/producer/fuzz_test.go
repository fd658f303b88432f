package producer_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/producer"
)

func FuzzSnapshot(f *testing.F) {
	var s producer.State
	s.Apply(build(1, 0, 0, 2), time.UnixMilli(5))
	s.Apply(record.Build(record.None, &record.Producer{ID: 2, Transactional: true}, record.Record{}), time.UnixMilli(6))
	s.Apply(record.Marker{ProducerID: 3}.Batch(time.UnixMilli(7)), time.UnixMilli(7))
	f.Add(s.Snapshot())
	negative := s.Snapshot()
	negative[10+46] = 0xff // the id of the producer with a transaction
	f.Add(negative)
	f.Fuzz(func(t *testing.T, data []byte) {
		const checksumAt, bodyAt = 2, 6
		if data = slices.Clone(data); len(data) >= bodyAt {
			binary.BigEndian.PutUint32(data[checksumAt:], crc32.Checksum(data[bodyAt:], crc32.MakeTable(crc32.Castagnoli)))
		}
		s, err := producer.Restore(data)
		if err != nil {
			return
		}
		stored := s.Snapshot()
		again, err := producer.Restore(stored)
		if err != nil || len(stored) > len(data) || !bytes.Equal(again.Snapshot(), stored) {
			t.Fatalf("%+v comes back as %+v: %v", s.Describe(), again.Describe(), err)
		}
		// Each transaction that it holds open can be ended.
		for _, p := range s.Describe() {
			s.Apply(record.Marker{ProducerID: p.ID, ProducerEpoch: p.Epoch}.Batch(time.Time{}), time.Time{})
		}
		if oldest, open := s.Oldest(); open {
			t.Fatalf("no marker ends %+v", oldest)
		}
	})
}
