// Package record inspects, validates and builds Kafka record batches (format v2), and
// describes runs of stored batches on their way to a client.
//
// An error that a client should see wraps a *kerr.Error.
package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// HeaderSize is the number of bytes in a batch before its first record.
const HeaderSize = 61

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

// Positions of the header's fields.
const (
	baseOffsetAt      = 0
	lengthAt          = 8 // counts the bytes from leaderEpochAt on
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17 // covers the bytes from attributesAt on
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// Bits of the header's attributes.
const (
	codecMask        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

const magic = 2

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a record batch as it lies on the wire and on disk. The accessors and Assign need
// only the header; Verify and the searches need all of it.
type Batch []byte

// ParseHeader checks that b starts with a plausible batch header, and returns that header.
// The result shares b's memory.
func ParseHeader(b []byte) (Batch, error) {
	if len(b) < HeaderSize {
		return nil, corrupt("%d bytes are too few for a batch header", len(b))
	}
	h := Batch(b[:HeaderSize])
	if h[magicAt] != magic {
		return nil, corrupt("batch has format version %d, not %d", h[magicAt], magic)
	}
	if n := h.int32(lengthAt); n < HeaderSize-leaderEpochAt || n > math.MaxInt32-leaderEpochAt {
		return nil, corrupt("batch has an impossible length of %d", n)
	}
	if delta := h.int32(lastOffsetDeltaAt); delta < 0 {
		return nil, corrupt("batch has a negative last offset delta of %d", delta)
	}
	return h, nil
}

// BaseOffset is the first offset that the batch covers.
func (b Batch) BaseOffset() int64 { return b.int64(baseOffsetAt) }

// NextOffset is one past the last offset that the batch covers.
func (b Batch) NextOffset() int64 { return b.BaseOffset() + int64(b.int32(lastOffsetDeltaAt)) + 1 }

// Size is the length of the whole batch according to its header.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32(lengthAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(leaderEpochAt) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// MaxTimestamp is the largest timestamp of any record, in milliseconds since the epoch.
func (b Batch) MaxTimestamp() int64 { return b.int64(maxTimestampAt) }

// Newest is MaxTimestamp, except that a batch which compaction has emptied has none.
func (b Batch) Newest() int64 {
	if b.Count() == 0 {
		return NoTimestamp
	}
	return b.MaxTimestamp()
}

// DeleteHorizon is the time after which compaction may drop the batch's tombstones
// or marker, if it has been given one. It takes the place of the base timestamp.
func (b Batch) DeleteHorizon() (horizon int64, ok bool) {
	return b.int64(baseTimestampAt), b.attributes()&deleteHorizonBit != 0
}

// LogAppendTime reports whether MaxTimestamp came from the broker's clock, in which case it
// stands in for every record's own.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeBit != 0 }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64(producerIDAt) }

// ProducerEpoch tells apart the lives of one producer id.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the sequence number of the first record, or -1 if there is none.
func (b Batch) BaseSequence() int32 { return b.int32(baseSequenceAt) }

// LastSequence is the sequence number of the last record, or -1 if there is none.
// Sequences wrap to 0 at 2^31.
func (b Batch) LastSequence() int32 {
	base := b.BaseSequence()
	if base < 0 {
		return -1
	}
	return (base + b.int32(lastOffsetDeltaAt)) & math.MaxInt32
}

// Producer returns who sent the batch.
func (b Batch) Producer() Producer {
	return Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch(), Sequence: b.BaseSequence(), Transactional: b.Transactional()}
}

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32(countAt) }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Control reports whether the batch holds a marker instead of a client's records.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// Assign gives the batch its place in a log. The checksum covers neither field.
func (b Batch) Assign(baseOffset int64, leaderEpoch int32) {
	b.putInt64(baseOffsetAt, baseOffset)
	b.putInt32(leaderEpochAt, leaderEpoch)
}

// Verify checks that b is exactly one batch and that its checksum holds.
func (b Batch) Verify() error {
	if _, err := ParseHeader(b); err != nil {
		return err
	}
	if b.Size() != len(b) {
		return corrupt("batch of %d bytes claims to have %d", len(b), b.Size())
	}
	return b.verifyChecksum()
}

func (b Batch) verifyChecksum() error {
	if stored, computed := binary.BigEndian.Uint32(b[crcAt:]), b.checksum(); stored != computed {
		return corrupt("batch has checksum %08x, but its bytes give %08x", stored, computed)
	}
	return nil
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

// seal brings the length and the checksum in line with the rest of the batch.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	binary.BigEndian.PutUint32(b[crcAt:], b.checksum())
}

func (b Batch) attributes() uint16     { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(a uint16) { binary.BigEndian.PutUint16(b[attributesAt:], a) }

func (b Batch) int32(at int) int32       { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64       { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }

// fault is a reason in plain words, with the code that Kafka gives for it.
type fault struct {
	code   *kerr.Error
	reason string
}

func (f *fault) Error() string { return f.reason }
func (f *fault) Unwrap() error { return f.code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &fault{code, fmt.Sprintf(format, args...)}
}

func corrupt(format string, args ...any) error { return refuse(kerr.CorruptMessage, format, args...) }
func invalid(format string, args ...any) error { return refuse(kerr.InvalidRecord, format, args...) }
