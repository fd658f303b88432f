package integration

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/firn/firn/integration/internal/harness"
)

// A batchFault spoils a sound batch of three records, before or after it is encoded.
type batchFault struct {
	what    string
	draft   func(*draftBatch)
	encoded func([]byte) []byte
	want    string
	// These are set where Kafka answers otherwise; the second is for compressed batches.
	kafka, kafkaCompressed string
	compressedOnly         bool
}

const (
	invalidRecord  = "INVALID_RECORD"
	corruptMessage = "CORRUPT_MESSAGE"
	serverError    = "UNKNOWN_SERVER_ERROR"
)

func flipByte(at int) func([]byte) []byte {
	return func(b []byte) []byte { b[(at+len(b))%len(b)] ^= 1; return b }
}

var batchFaults = []batchFault{
	{what: "a changed checksum", encoded: flipByte(17), want: corruptMessage},
	{what: "a changed timestamp", encoded: flipByte(34), want: corruptMessage},
	{what: "a changed record", encoded: flipByte(-2), want: corruptMessage},
	{what: "no bytes", encoded: func(b []byte) []byte { return b[:0] }, want: invalidRecord},
	{what: "half a header", encoded: func(b []byte) []byte { return b[:30] }, want: invalidRecord},
	{what: "a byte missing", encoded: func(b []byte) []byte { return b[:len(b)-1] }, want: invalidRecord},
	{what: "two batches", encoded: func(b []byte) []byte { return slices.Concat(b, b) }, want: invalidRecord},
	{what: "a negative length", encoded: func(b []byte) []byte { b[8] = 0x80; return b }, want: corruptMessage},
	{what: "a length within the header", encoded: func(b []byte) []byte { binary.BigEndian.PutUint32(b[8:], 20); return b[:32] },
		want: invalidRecord, kafka: serverError},
	{what: "format 1", draft: func(d *draftBatch) { d.Magic = 1 }, want: invalidRecord},
	{what: "format 3", draft: func(d *draftBatch) { d.Magic = 3 }, want: corruptMessage},
	{what: "a base offset", draft: func(d *draftBatch) { d.FirstOffset = 5 }, want: invalidRecord},
	{what: "a control batch", draft: func(d *draftBatch) { d.Attributes = 0x20 }, want: invalidRecord},
	{what: "a producer with no sequence", draft: func(d *draftBatch) { d.from(1, 0, -1) }, want: invalidRecord},
	{what: "no records", draft: func(d *draftBatch) { d.records, d.NumRecords, d.LastOffsetDelta = nil, 0, -1 }, want: invalidRecord},
	{what: "a negative count", draft: func(d *draftBatch) { d.NumRecords = -3 }, want: invalidRecord},
	{what: "more offsets than records", draft: func(d *draftBatch) { d.LastOffsetDelta = 9 }, want: invalidRecord},
	{what: "fewer records than counted", draft: func(d *draftBatch) { d.records = d.records[:2] }, want: invalidRecord},
	{what: "more records than counted", draft: func(d *draftBatch) { d.NumRecords, d.LastOffsetDelta = 2, 1 }, want: invalidRecord},
	{what: "offsets out of order", draft: func(d *draftBatch) { d.records[1].OffsetDelta = 2 }, want: invalidRecord, kafka: "0", kafkaCompressed: serverError},
	{what: "a record cut short", draft: func(d *draftBatch) { d.plain = func(b []byte) []byte { return b[:len(b)-9] } }, want: invalidRecord},
	{what: "a record of negative length", draft: func(d *draftBatch) { d.plain = flipByte(0) }, want: invalidRecord},
	{what: "bytes that are not the codec's", compressedOnly: true, want: invalidRecord, kafka: serverError,
		draft: func(d *draftBatch) { d.compressed = func([]byte) []byte { return wireText(200) } }},
	{what: "a compressed stream cut short", compressedOnly: true, want: invalidRecord, kafka: serverError,
		draft: func(d *draftBatch) { d.compressed = func(b []byte) []byte { return b[:len(b)/2] } }},
}

func (f batchFault) spoil(codec int) []byte {
	d := draftOf(3).in(codec)
	if f.draft != nil {
		f.draft(d)
	}
	if f.encoded != nil {
		return f.encoded(d.encode())
	}
	return d.encode()
}

func (w *wire) sendBadBatches(p wirePartition) {
	for codec, c := range wireCodecs {
		for _, f := range batchFaults {
			if f.compressedOnly && codec == 0 {
				continue
			}
			kafka := cmp.Or(f.kafka, f.want)
			if codec > 0 {
				kafka = cmp.Or(f.kafkaCompressed, kafka)
			}
			w.differs(f.what+", "+c.name, w.produce(produceTo(12, -1, p, f.spoil(codec))), f.want, kafka)
		}
	}
	if !w.kafka { // which never answers
		w.expect("null records", w.produce(produceTo(12, -1, p, nil)), invalidRecord)
	}
	unknown := draftOf(3)
	unknown.Attributes = 5
	w.differs("an unknown codec", w.write(p, unknown), "UNSUPPORTED_COMPRESSION_TYPE", serverError)
}

func (w *wire) checkBadBatches() {
	p := w.newTopic(1)
	w.sendBadBatches(p)
	w.differs("the end", w.offsetAt(p, harness.Latest), "0", "3")
	p = w.newTopic(1)
	for codec := range wireCodecs {
		w.fill(p, draftOf(3).in(codec))
	}
	w.expect("the same batches, unspoiled", w.fetch(fetchFrom(12, p, 0)), "[0 3 6 9 12] of 0..15")
}
