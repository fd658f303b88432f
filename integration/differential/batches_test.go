package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// Parts of a batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// codecs are in the order of their numbers.
var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

// A batch is a record batch before it is encoded. Nothing keeps its fields consistent.
type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
	// Each may be set to damage the bytes at one stage.
	plain, compressed, encoded func([]byte) []byte
}

// soundBatch returns a batch in any codec, with records from the second after at.
func (h *history) soundBatch(at int64) *batch {
	n := 1 + h.Int32N(4)
	b := &batch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: pick[int32](h, -1, 0, 77), Magic: 2, Attributes: int16(h.IntN(len(codecs))),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: n, LastOffsetDelta: n - 1, FirstTimestamp: at + 10*h.Int64N(90),
	}}
	for i := range n {
		r := kmsg.Record{
			OffsetDelta: i, TimestampDelta64: min(int64(i), 1) * 10 * h.Int64N(10),
			Key:   fmt.Append(nil, "key ", h.IntN(5)),
			Value: mostly(h, []byte(strings.Repeat("firn", h.IntN(20))), nil, []byte{}),
		}
		if h.oneIn(4) {
			r.Headers = []kmsg.Header{{Key: "trace", Value: pick(h, nil, []byte("abc"))}}
		}
		b.records = append(b.records, r)
		b.MaxTimestamp = max(b.MaxTimestamp, b.FirstTimestamp+r.TimestampDelta64)
	}
	return b
}

func (b *batch) encode(t harness.T) []byte {
	through := func(damage func([]byte) []byte, data []byte) []byte {
		if damage == nil {
			return data
		}
		return damage(data)
	}
	var body []byte
	for _, r := range b.records {
		fields := r.AppendTo(nil)[1:] // after a length of 0
		body = append(binary.AppendVarint(body, int64(len(fields))), fields...)
	}
	body = through(b.plain, body)
	if codec := int(b.Attributes & codecBits); codec > 0 && codec < len(codecs) {
		compressor, err := kgo.DefaultCompressor(codecs[codec])
		harness.Check(t, err)
		body, _ = compressor.Compress(new(bytes.Buffer), body)
	}
	header := b.RecordBatch
	header.Records = through(b.compressed, body)
	header.Length = int32(49 + len(header.Records))
	data := header.AppendTo(nil)
	binary.BigEndian.PutUint32(data[17:], checksum(data))
	return through(b.encoded, data)
}

func flipByte(at int) func([]byte) []byte {
	return func(b []byte) []byte { b[(at+len(b))%len(b)] ^= 1; return b }
}

func cutTo(n int) func([]byte) []byte {
	return func(b []byte) []byte { return b[:(n+len(b))%len(b)] }
}

// oddities each do to a sound batch what few producers do, or what none may.
var oddities = []func(*history, *batch){
	func(_ *history, b *batch) { b.records[0].Key = nil },
	func(_ *history, b *batch) { b.records[len(b.records)-1].Key = nil },
	func(_ *history, b *batch) { b.records[0].Key = []byte{} },
	func(h *history, b *batch) { b.records[0].Value = h.noise(3 * smallLimit) },
	func(h *history, b *batch) { b.MaxTimestamp = pick(h, -1, 0, b.MaxTimestamp+5) },
	func(h *history, b *batch) {
		b.FirstTimestamp = pick(h, -1, 0, -5, lastMonth, today+(today-lastMonth), math.MaxInt64-1000)
		b.MaxTimestamp = b.FirstTimestamp
	},
	func(_ *history, b *batch) { b.records[len(b.records)-1].TimestampDelta64 = today - lastMonth },
	func(h *history, b *batch) {
		b.Attributes |= pick[int16](h, logAppendTimeBit, controlBit, 0x100)
	},
	func(_ *history, b *batch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = unissued+1, 0, -1 },
	func(h *history, b *batch) { b.Magic = pick[int8](h, 1, 3) },
	func(h *history, b *batch) { b.FirstOffset = pick[int64](h, 5, -1) },
	func(_ *history, b *batch) { b.records, b.NumRecords, b.LastOffsetDelta = nil, 0, -1 },
	func(h *history, b *batch) { b.NumRecords = pick[int32](h, -3, 0, 9, math.MaxInt32) },
	func(h *history, b *batch) { b.LastOffsetDelta = pick[int32](h, 9, -1) },
	func(_ *history, b *batch) { b.NumRecords++; b.LastOffsetDelta++ },
	func(_ *history, b *batch) { b.records = append(b.records, b.records[0]) },
	func(h *history, b *batch) { b.plain = pick(h, cutTo(-3), flipByte(0)) },
	func(h *history, b *batch) { b.encoded = pick(h, flipByte(17), flipByte(34), flipByte(-2)) },
	func(h *history, b *batch) { b.encoded = pick(h, cutTo(0), cutTo(11), cutTo(30), cutTo(-1)) },
	func(_ *history, b *batch) { b.encoded = func(data []byte) []byte { return slices.Concat(data, data) } },
	func(h *history, b *batch) {
		n := pick(h, 3, 14, 40)
		b.encoded = func(data []byte) []byte { return slices.Concat(data, data[:n]) }
	},
	func(_ *history, b *batch) {
		b.encoded = func(data []byte) []byte { return append(data, make([]byte, 12)...) }
	},
	func(_ *history, b *batch) { b.encoded = func(data []byte) []byte { data[8] = 0x80; return data } },
	func(_ *history, b *batch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactionalBit, unissued+1, 0, 0
	},
}

// ruins each leave a batch that Kafka throws an exception on.
var ruins = []func(*batch){
	func(b *batch) {
		b.encoded = func(data []byte) []byte { binary.BigEndian.PutUint32(data[8:], 20); return data[:32] }
	},
	func(b *batch) { b.Attributes = codecBits },
	func(b *batch) { b.Attributes, b.compressed = 1, cutTo(12) },
	func(b *batch) { b.Attributes, b.records[0].OffsetDelta = 1, 7 },
}

// noise returns bytes that do not compress.
func (h *history) noise(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(h.Uint32())
	}
	return data
}
