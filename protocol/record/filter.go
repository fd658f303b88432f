package record

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Filter returns the batch with only the records that keep wants, or nil if that is
// the batch as it is. The result covers the same offsets and sequences, even if it
// has no record left.
//
// A batch that is left with a tombstone or a marker and has no delete horizon is
// given horizon, unless that is NoTimestamp.
func (b Batch) Filter(keep func(Entry) bool, horizon int64) (Batch, error) {
	body, err := b.body()
	if err != nil {
		return nil, err
	}
	var kept []bool
	var count int32
	var tombstones bool
	err = b.entries(body, func(e Entry) error {
		wanted := keep(e)
		if kept = append(kept, wanted); wanted {
			count, tombstones = count+1, tombstones || e.Value == nil || b.Control()
		}
		return nil
	})
	_, dated := b.DeleteHorizon()
	date := tombstones && !dated && horizon != NoTimestamp
	if err != nil || count == b.Count() && !date {
		return nil, err
	}

	out := slices.Clone(b[:HeaderSize])
	out.putInt32(countAt, count)
	switch {
	case count == 0: // As Kafka writes it: with the largest timestamp that it once had.
		out.setAttributes(b.attributes() &^ (codecMask | deleteHorizonBit))
		out.putInt64(baseTimestampAt, NoTimestamp)
		out.seal()
		return out, nil
	case date:
		out.setAttributes(b.attributes() | deleteHorizonBit)
		out.putInt64(baseTimestampAt, horizon)
	}
	return b.refill(out, body, kept)
}

// refill follows header with the records of b's body that are kept.
func (b Batch) refill(header Batch, body []byte, kept []bool) (Batch, error) {
	var records []byte
	base, newest := header.int64(baseTimestampAt), int64(NoTimestamp)
	err := b.entries(body, func(e Entry) error {
		if kept[0] {
			records, newest = e.appendTo(records, base), max(newest, e.timestamp)
		}
		kept = kept[1:]
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !b.LogAppendTime() {
		header.putInt64(maxTimestampAt, newest)
	}
	out := Batch(b.Codec().appendCompressed(header, records))
	out.seal()
	return out, nil
}

// appendTo encodes the record for a batch with the given base timestamp.
func (e Entry) appendTo(dst []byte, base int64) []byte {
	delta := e.timestamp - base
	dst = binary.AppendVarint(dst, int64(1+kbin.VarlongLen(delta)+len(e.rest)))
	dst = binary.AppendVarint(append(dst, byte(e.attributes)), delta)
	return append(dst, e.rest...)
}
