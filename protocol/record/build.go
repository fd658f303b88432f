package record

import (
	"encoding/binary"
	"slices"
)

// usualFraming is enough for all of most records but their keys and values.
const usualFraming = 16

// Record is one record to put in a batch. A nil Key or Value is null, which differs from empty.
type Record struct {
	Timestamp  int64 // milliseconds since the epoch
	Key, Value []byte
	Headers    []Header
}

// Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Producer identifies the idempotent producer of a batch, and the sequence of its first record.
type Producer struct {
	ID            int64
	Epoch         int16
	Sequence      int32
	Transactional bool
}

// Build encodes one or more records as a producer would: base offset 0, no leader epoch.
// producer is nil unless the batch is idempotent.
func Build(codec Codec, producer *Producer, records ...Record) Batch {
	if len(records) == 0 {
		panic("record: a batch needs at least one record")
	}
	if producer == nil {
		producer = &Producer{ID: -1, Epoch: -1, Sequence: -1}
	}
	size := HeaderSize
	for _, r := range records {
		size += usualFraming + len(r.Key) + len(r.Value)
	}
	b := make(Batch, HeaderSize, size)
	base, newest := records[0].Timestamp, int64(NoTimestamp)
	fields := make([]byte, 0, 256)
	for i, r := range records {
		newest = max(newest, r.Timestamp)
		fields = r.appendFields(fields[:0], r.Timestamp-base, i)
		b = append(binary.AppendVarint(b, int64(len(fields))), fields...)
	}
	if codec != None {
		b = codec.appendCompressed(slices.Clone(b[:HeaderSize]), b[HeaderSize:])
	}

	b.Assign(0, -1)
	b[magicAt] = magic
	if b.setAttributes(uint16(codec)); producer.Transactional {
		b.setAttributes(b.attributes() | transactionalBit)
	}
	b.putInt32(lastOffsetDeltaAt, int32(len(records)-1))
	b.putInt64(baseTimestampAt, base)
	b.putInt64(maxTimestampAt, newest)
	b.putInt64(producerIDAt, producer.ID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(producer.Epoch))
	b.putInt32(baseSequenceAt, producer.Sequence)
	b.putInt32(countAt, int32(len(records)))
	b.seal()
	return b
}

// appendFields appends all of the record that follows its length.
func (r Record) appendFields(dst []byte, timestampDelta int64, offsetDelta int) []byte {
	dst = append(dst, 0) // attributes: none are defined
	dst = binary.AppendVarint(dst, timestampDelta)
	dst = binary.AppendVarint(dst, int64(offsetDelta))
	dst = appendNullable(dst, r.Key)
	dst = appendNullable(dst, r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = appendNullable(dst, h.Value)
	}
	return dst
}

func appendNullable(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}
