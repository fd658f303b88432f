package record

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Unbounded, as Rules.MaxBefore or MaxAfter, admits any timestamp on that side.
const Unbounded = time.Duration(math.MaxInt64)

// By default a batch may decompress to 64 MiB, or to 32 times its size if that is more. Producers
// cap their batches far below the first, and snappy cannot reach the second.
const (
	defaultMaxDecompressed = 64 << 20
	defaultMaxExpansion    = 32
)

// Rules are a topic's demands on what is produced to it. Zero means zero unless a field says otherwise.
type Rules struct {
	// MaxBytes caps a batch, both as sent and as stored.
	MaxBytes int

	// MaxDecompressedBytes caps what the records of a compressed batch expand to, and so the time
	// that checking them takes. Zero means 64 MiB, or 32 times the batch's size if that is more.
	MaxDecompressedBytes int

	// MaxExpansion lets a batch exceed MaxDecompressedBytes, up to this many times its size.
	MaxExpansion int

	// MaxRecordBytes caps each record of a compressed batch. Zero means no cap of its own.
	MaxRecordBytes int

	// Recompress stores every batch in Codec. One that arrives in it is kept as sent; the others
	// are compressed at Level, on Kafka's scale for that codec, where zero is the default.
	Recompress bool
	Codec      Codec
	Level      int

	// NeedKeys refuses records with a null key, which compaction could not tell apart.
	NeedKeys bool

	// LogAppendTime stamps batches with the broker's clock. Otherwise records keep their
	// timestamps, which may lie at most MaxBefore before and MaxAfter after that clock.
	LogAppendTime       bool
	MaxBefore, MaxAfter time.Duration
}

// Validate checks what a client produced to one partition and returns the batch to store. That is
// records itself, with its largest timestamp and timestamp type set, unless it was recompressed.
// A refused batch is left as it was.
func Validate(records []byte, rules Rules, now time.Time) (Batch, error) {
	b, err := SoleBatch(records)
	if err != nil {
		return nil, err
	}
	if err := rules.checkHeader(b); err != nil {
		return nil, err
	}
	newest, err := rules.checkRecords(b, now.UnixMilli())
	if err != nil {
		return nil, err
	}

	attributes := b.attributes() &^ (logAppendTimeBit | deleteHorizonBit)
	if rules.LogAppendTime {
		attributes, newest = attributes|logAppendTimeBit, now.UnixMilli()
	}
	if rules.Recompress && rules.Codec != b.Codec() {
		if b, err = rules.recompress(b, newest); err != nil {
			return nil, err
		}
		attributes = attributes&(logAppendTimeBit|transactionalBit) | uint16(rules.Codec)
	}
	if attributes != b.attributes() || newest != b.MaxTimestamp() {
		b.setAttributes(attributes)
		b.putInt64(maxTimestampAt, newest)
		b.seal()
	}
	return b, nil
}

// leastEntry is the size of the smallest entry of any format. Kafka takes a
// shorter one for damage in transit, which is worth a retry.
const leastEntry = 26

// SoleBatch checks that records hold one whole batch of the current format, and
// looks no further than its header. Like Kafka, it ignores an unfinished entry
// after it. If anything else follows, it returns the batch with the error.
func SoleBatch(records []byte) (Batch, error) {
	b, err := firstEntry(records)
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, invalid("%d bytes hold no whole record batch", len(records))
	case b[magicAt] < magic:
		return nil, invalid("batch has format version %d; only %d is accepted", b[magicAt], magic)
	case len(b) < HeaderSize:
		return nil, invalid("batch claims to have %d bytes, fewer than its header", len(b))
	}
	second, err := firstEntry(records[len(b):])
	if second != nil {
		err = invalid("a partition takes exactly one batch, but the first has %d bytes of %d", len(b), len(records))
	}
	return b, err
}

// firstEntry returns the entry, of any known format, that b starts with, or nil if b ends before it does.
func firstEntry(b Batch) (Batch, error) {
	switch {
	case len(b) < leaderEpochAt:
		return nil, nil
	case b.Size() < leastEntry:
		return nil, corrupt("batch claims to have %d bytes, fewer than its header", b.Size())
	case len(b) > magicAt && b[magicAt] > magic:
		return nil, corrupt("batch has unknown format version %d", b[magicAt])
	case len(b) < b.Size():
		return nil, nil
	}
	return b[:b.Size()], nil
}

// checkHeader keeps Kafka's order, so that a batch with two faults gets the same code.
func (r *Rules) checkHeader(b Batch) error {
	if b.BaseOffset() != 0 {
		return invalid("batch has base offset %d, not 0", b.BaseOffset())
	}
	if len(b) > r.MaxBytes {
		return refuse(kerr.MessageTooLarge, "batch of %d bytes is over max.message.bytes (%d)", len(b), r.MaxBytes)
	}
	if err := b.verifyChecksum(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0 || int64(b.Count()) != b.NextOffset():
		return invalid("batch counts %d records over %d offsets", b.Count(), b.NextOffset())
	case b.Control():
		return invalid("clients may not write control batches")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return invalid("batch of producer %d has sequence %d", b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// checkRecords returns the largest timestamp, which some producers leave out of the header.
func (r *Rules) checkRecords(b Batch, now int64) (newest int64, err error) {
	s, err := openScanner(b, r.decompressedLimit(b))
	if err != nil {
		return 0, err
	}
	defer s.close()
	if r.MaxRecordBytes > 0 && b.Codec() != None {
		s.maxRecord = int64(r.MaxRecordBytes)
	}

	earliest, latest := r.window(now)
	base, newest := b.int64(baseTimestampAt), int64(NoTimestamp)
	var flaws []Flaw
	for i := int32(0); i < b.Count() && len(flaws) < maxFlaws; i++ {
		offsetDelta, timestampDelta, err := s.next()
		if err != nil {
			return 0, err
		}
		ts := base + timestampDelta
		switch {
		case offsetDelta != i:
			flaws = append(flaws, Flaw{i, invalid("offset delta is %d", offsetDelta)})
		case s.keyless && r.NeedKeys:
			flaws = append(flaws, Flaw{i, invalid("a compacted topic takes no record without a key")})
		case r.LogAppendTime && b.LogAppendTime():
			flaws = append(flaws, Flaw{i, refuse(kerr.InvalidTimestamp, "a producer may not set the timestamp type to LogAppendTime")})
		case (ts < earliest || ts > latest) && ts != NoTimestamp:
			flaws = append(flaws, Flaw{i, refuse(kerr.InvalidTimestamp, "timestamp %d is not between %d and %d", ts, earliest, latest)})
		}
		newest = max(newest, ts)
	}
	if len(flaws) > 0 {
		return 0, &Rejection{flaws}
	}
	return newest, s.finish()
}

// window returns the timestamps that a record may have, both ends included.
func (r *Rules) window(now int64) (earliest, latest int64) {
	earliest, latest = math.MinInt64, math.MaxInt64
	if r.LogAppendTime {
		return earliest, latest
	}
	if before := r.MaxBefore.Milliseconds(); before < Unbounded.Milliseconds() {
		earliest = now - before
	}
	if after := r.MaxAfter.Milliseconds(); after < Unbounded.Milliseconds() {
		latest = now + after
	}
	return earliest, latest
}

func (r *Rules) decompressedLimit(b Batch) int64 {
	if r.MaxDecompressedBytes > 0 {
		return max(int64(r.MaxDecompressedBytes), int64(r.MaxExpansion)*int64(len(b)))
	}
	return max(defaultMaxDecompressed, defaultMaxExpansion*int64(len(b)))
}
