package cache

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// A block is taken if it is a run of whole batches, however it lies in memory.
func FuzzBlock(f *testing.F) {
	one := record.Build(record.None, nil, record.Record{Value: []byte("value")})
	f.Add([]byte(slices.Concat(one, one)), uint8(30))
	f.Add([]byte(one[:len(one)-1]), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		var want [][]byte
		rest := data
		for h, err := record.ParseHeader(rest); err == nil && h.Size() <= len(rest); h, err = record.ParseHeader(rest) {
			want, rest = append(want, rest[:h.Size()]), rest[h.Size():]
		}
		b := block{data: slices.Collect(slices.Chunk(data, 1+int(piece)))}
		b.Length, b.Checksum = int32(len(data)), crc32.Checksum(data, segment.Castagnoli)
		if err := b.verify(); (err == nil) != (len(rest) == 0) {
			t.Fatalf("with %d bytes left over: %v", len(rest), err)
		} else if err != nil {
			return
		}
		var got [][]byte
		for position, header := range b.data.batches() {
			got = append(got, b.data.join(position, header.Size()))
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}
