package record

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

var (
	now     = time.UnixMilli(1_800_000_000_000)
	lenient = Rules{MaxBytes: 8 << 20, MaxBefore: Unbounded, MaxAfter: Unbounded}
)

// withBody returns a sealed batch that claims count records and holds body as it is.
func withBody(codec Codec, count int, body []byte) Batch {
	b := slices.Concat(Build(None, nil, make([]Record, count)...)[:HeaderSize], body)
	b.setAttributes(uint16(codec))
	b.seal()
	return b
}

func expectCode(t *testing.T, b []byte, rules Rules, want *kerr.Error) {
	t.Helper()
	sent := slices.Clone(b)
	_, err := Validate(b, rules, now)
	if got, _ := errors.AsType[*kerr.Error](err); got != want || (err == nil) != (want == nil) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
	if err != nil && !bytes.Equal(b, sent) {
		t.Error("the refused batch was changed")
	}
}

func TestStoredBatchReadsAsItWasSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, from := drawRecords(t), rapid.SampledFrom(codecs).Draw(t, "from")
		sent := Build(from, &Producer{ID: 3, Epoch: 4, Sequence: math.MaxInt32}, records...)
		original := slices.Clone(sent)
		rules := lenient
		rules.Recompress, rules.Codec = rapid.Bool().Draw(t, "recompress"), rapid.SampledFrom(codecs).Draw(t, "to")
		rules.LogAppendTime = rapid.Bool().Draw(t, "log append time")

		b, err := Validate(sent, rules, now)
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; rules.LogAppendTime && i < len(records); i++ {
			records[i].Timestamp = now.UnixMilli()
		}
		expectRecords(t, b, records)
		if !bytes.Equal(b[producerIDAt:HeaderSize], original[producerIDAt:HeaderSize]) {
			t.Fatal("the producer's fields changed")
		}
		if rules.Recompress && rules.Codec != from {
			if b.Codec() != rules.Codec {
				t.Fatalf("stored in %v", b.Codec())
			}
		} else if &b[0] != &sent[0] || !bytes.Equal(b[HeaderSize:], original[HeaderSize:]) {
			t.Fatal("the records were not kept as sent")
		}
	})
}

func TestHeaderFaultsGetKafkasCodes(t *testing.T) {
	sealed := func(change func(Batch)) func(Batch) []byte {
		return func(b Batch) []byte { change(b); b.seal(); return b }
	}
	for name, c := range map[string]struct {
		spoil func(Batch) []byte
		want  *kerr.Error
	}{
		"no batch":       {func(Batch) []byte { return nil }, kerr.InvalidRecord},
		"cut short":      {func(b Batch) []byte { return b[:len(b)-1] }, kerr.InvalidRecord},
		"two batches":    {func(b Batch) []byte { return append(b, b...) }, kerr.InvalidRecord},
		"then zeroes":    {func(b Batch) []byte { return append(b, make([]byte, 12)...) }, kerr.CorruptMessage},
		"tiny length":    {func(b Batch) []byte { b.putInt32(lengthAt, 8); return b[:20] }, kerr.CorruptMessage},
		"checksum":       {func(b Batch) []byte { b[len(b)-1]++; return b }, kerr.CorruptMessage},
		"old format":     {sealed(func(b Batch) { b[magicAt] = 1 }), kerr.InvalidRecord},
		"future format":  {sealed(func(b Batch) { b[magicAt] = 3 }), kerr.CorruptMessage},
		"base offset":    {sealed(func(b Batch) { b.Assign(1, -1) }), kerr.InvalidRecord},
		"leader epoch":   {sealed(func(b Batch) { b.Assign(0, 99) }), nil},
		"count":          {sealed(func(b Batch) { b.putInt32(countAt, 1) }), kerr.InvalidRecord},
		"no records":     {sealed(func(b Batch) { b.putInt32(countAt, 0); b.putInt32(lastOffsetDeltaAt, -1) }), kerr.InvalidRecord},
		"control":        {sealed(func(b Batch) { b.setAttributes(controlBit) }), kerr.InvalidRecord},
		"no sequence":    {sealed(func(b Batch) { b.putInt64(producerIDAt, 0) }), kerr.InvalidRecord},
		"unknown codec":  {sealed(func(b Batch) { b.setAttributes(5) }), kerr.UnsupportedCompressionType},
		"not compressed": {sealed(func(b Batch) { b.setAttributes(uint16(Gzip)) }), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			expectCode(t, c.spoil(Build(None, nil, Record{}, Record{})), lenient, c.want)
		})
	}
}

func TestRecompressionGivesABatchMarkedLogAppendTimeOneTime(t *testing.T) {
	for _, from := range codecs {
		records := []Record{{Timestamp: 5, Key: []byte("k")}, {Timestamp: 900, Value: make([]byte, 300_000)}, {Timestamp: 7}}
		sent := Build(from, nil, records...)
		sent.setAttributes(sent.attributes() | logAppendTimeBit)
		sent.seal()
		rules := lenient
		rules.Recompress, rules.Codec = true, (from+1)%Codec(len(codecs))
		b, err := Validate(sent, rules, now)
		if err != nil || b.LogAppendTime() || b.Verify() != nil {
			t.Fatalf("from %v: %v, or a batch that is still marked or not sealed", from, err)
		}
		records[0].Timestamp, records[2].Timestamp = 900, 900
		expectRecords(t, b, records)
	}
}

func TestAnUnfinishedSecondBatchIsNotStored(t *testing.T) {
	b := Build(None, nil, Record{Value: []byte("whole")})
	for n := range b {
		got, err := Validate(slices.Concat(b, b[:n]), lenient, now)
		if err != nil || !bytes.Equal(got, b) {
			t.Fatalf("with %d bytes more: stored %d bytes of %d, %v", n, len(got), len(b), err)
		}
	}
}

func TestRecordFramingIsCheckedInEveryCodec(t *testing.T) {
	// A record is its length, attributes, timestamp delta, offset delta, key, value and headers.
	// These varints hold twice their value, and 1 is -1.
	for name, c := range map[string]struct {
		body []byte
		want *kerr.Error
	}{
		"sound":               {[]byte{20, 0, 0, 0, 1, 2, 'v', 2, 2, 'h', 1}, nil},
		"missing":             {nil, kerr.InvalidRecord},
		"one too many":        {[]byte{12, 0, 0, 0, 1, 1, 0, 12, 0, 0, 2, 1, 1, 0}, kerr.InvalidRecord},
		"length too short":    {[]byte{10, 0, 0, 0, 1, 1, 0}, kerr.InvalidRecord},
		"length too long":     {[]byte{14, 0, 0, 0, 1, 1, 0, 0}, kerr.InvalidRecord},
		"negative length":     {[]byte{1, 0, 0, 0, 1, 1, 0}, kerr.InvalidRecord},
		"offset delta":        {[]byte{12, 0, 0, 2, 1, 1, 0}, kerr.InvalidRecord},
		"key length -2":       {[]byte{12, 0, 0, 0, 3, 1, 0}, kerr.InvalidRecord},
		"value past the end":  {[]byte{40, 0, 0, 0, 1, 20, 'v'}, kerr.InvalidRecord},
		"negative headers":    {[]byte{12, 0, 0, 0, 1, 1, 1}, kerr.InvalidRecord},
		"billions of headers": {[]byte{20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f}, kerr.InvalidRecord},
		"null header key":     {[]byte{16, 0, 0, 0, 1, 1, 2, 1, 1}, kerr.InvalidRecord},
		"varint of 33 bits":   {[]byte{20, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x20, 1, 1, 0}, kerr.InvalidRecord},
		"endless varint":      {bytes.Repeat([]byte{0x80}, 20), kerr.InvalidRecord},
	} {
		for _, codec := range codecs {
			t.Run(fmt.Sprint(name, "/", codec), func(t *testing.T) {
				expectCode(t, withBody(codec, 1, codec.appendCompressed(nil, c.body)), lenient, c.want)
			})
		}
	}
}

func TestSizeLimitHoldsBeforeAndAfterRecompression(t *testing.T) {
	large := Record{Value: make([]byte, 5000)}
	plain := Build(None, nil, large)
	for _, c := range []struct {
		from, to Codec
		limit    int
		want     *kerr.Error
	}{
		{None, None, len(plain), nil},
		{None, Zstd, len(plain) - 1, kerr.MessageTooLarge},
		{Zstd, None, len(plain), nil},
		{Zstd, None, len(plain) - 1, kerr.MessageTooLarge},
		{Zstd, Snappy, 200, kerr.MessageTooLarge},
	} {
		rules := lenient
		rules.MaxBytes, rules.Recompress, rules.Codec = c.limit, true, c.to
		expectCode(t, Build(c.from, nil, large), rules, c.want)
	}
}

func TestTimestampBounds(t *testing.T) {
	rules := Rules{MaxBytes: 1000, MaxBefore: time.Minute, MaxAfter: time.Second}
	ms := now.UnixMilli()
	for ts, want := range map[int64]*kerr.Error{
		ms - 60_000: nil, ms + 1000: nil, NoTimestamp: nil,
		ms - 60_001: kerr.InvalidTimestamp, ms + 1001: kerr.InvalidTimestamp, math.MinInt64: kerr.InvalidTimestamp,
	} {
		b := Build(LZ4, nil, Record{Timestamp: ms}, Record{Timestamp: ts})
		expectCode(t, b, rules, want)
		_, err := Validate(b, rules, now)
		if r, ok := errors.AsType[*Rejection](err); want != nil && (!ok || r.Flaws[0].Index != 1) {
			t.Errorf("timestamp %d: %v does not name record 1", ts, err)
		}
		expectCode(t, b, lenient, nil)
		expectCode(t, b, Rules{MaxBytes: 1000, LogAppendTime: true}, nil)
	}
}

func TestACompactedTopicNamesEveryRecordWithoutAKey(t *testing.T) {
	keyed, keyless := Record{Timestamp: now.UnixMilli(), Key: []byte{}}, Record{Timestamp: now.UnixMilli()}
	rules := Rules{MaxBytes: 1 << 20, NeedKeys: true}
	for _, codec := range codecs {
		expectCode(t, Build(codec, nil, keyed), rules, nil)
		expectCode(t, Build(codec, nil, keyless), rules, kerr.InvalidRecord)
		expectCode(t, Build(codec, nil, keyless, Record{Key: []byte("old")}), rules, kerr.InvalidTimestamp)
		_, err := Validate(Build(codec, nil, keyed, keyless, keyed, keyless), rules, now)
		if r, ok := errors.AsType[*Rejection](err); !ok || len(r.Flaws) != 2 || r.Flaws[0].Index != 1 || r.Flaws[1].Index != 3 {
			t.Errorf("%v: got %#v", codec, err)
		}
	}
	_, err := Validate(Build(None, nil, slices.Repeat([]Record{keyless}, 2*maxFlaws)...), rules, now)
	if r, ok := errors.AsType[*Rejection](err); !ok || len(r.Flaws) != maxFlaws {
		t.Errorf("got %v", err)
	}
}

func TestBrokerSetsLargestTimestampAndItsType(t *testing.T) {
	for _, codec := range codecs {
		want := Build(codec, nil, Record{Timestamp: 5}, Record{Timestamp: 9}, Record{Timestamp: 2})
		sent := slices.Clone(want)
		sent.putInt64(maxTimestampAt, NoTimestamp)
		sent.setAttributes(sent.attributes() | logAppendTimeBit)
		sent.seal()
		expectCode(t, sent, Rules{MaxBytes: 1000, LogAppendTime: true}, kerr.InvalidTimestamp)
		if got, err := Validate(sent, lenient, now); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%v: got %x and %v, want %x", codec, got, err, want)
		}
	}
}

func sample(codec Codec, count, size int) Batch {
	records := make([]Record, count)
	for i := range records {
		var value []byte
		for n := i; len(value) < size; n = (n*31 + 7) % 100_003 {
			value = fmt.Appendf(value, `{"id":%d,"state":"paid"}`, n)
		}
		records[i] = Record{Timestamp: now.UnixMilli() + int64(i), Value: value[:size]}
	}
	return Build(codec, nil, records...)
}

func TestUncompressedBatchCostsNoAllocation(t *testing.T) {
	b := sample(None, 100, 100)
	allocations := testing.AllocsPerRun(10, func() {
		if _, err := Validate(b, lenient, now); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzValidate seals what it is given, or the checksum would hide all that lies behind it.
func FuzzValidate(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(sample(codec, 3, 40)))
		f.Add([]byte(Build(codec, &Producer{ID: 1}, Record{Key: []byte{}, Headers: []Header{{"h", nil}}})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sent := Batch(slices.Clone(data))
		if len(sent) >= HeaderSize {
			sent.seal()
		}
		rules := lenient
		rules.MaxDecompressedBytes = 1 << 20
		b, err := Validate(sent, rules, now)
		if err != nil {
			if _, ok := errors.AsType[*kerr.Error](err); !ok {
				t.Fatalf("no code for %v", err)
			}
			return
		}
		if _, newest, err := b.FindNewest(0); err != nil || max(newest, NoTimestamp) != b.MaxTimestamp() {
			t.Fatalf("the largest timestamp is %d, not %d: %v", newest, b.MaxTimestamp(), err)
		}
		if got, err := consume(b); err != nil || len(got) != int(b.Count()) {
			t.Fatalf("accepted %d records, but a client reads %d: %v", b.Count(), len(got), err)
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	for _, codec := range codecs {
		for _, count := range []int{10, 160, 5000} {
			batch, plain := sample(codec, count, 100), sample(None, count, 100)
			b.Run(fmt.Sprintf("%v/%d records", codec, count), func(b *testing.B) {
				b.SetBytes(int64(len(plain)))
				b.ReportAllocs()
				for b.Loop() {
					if _, err := Validate(batch, lenient, now); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func TestAProducerCannotDateItsTombstones(t *testing.T) {
	sent := Build(None, nil, Record{Timestamp: 1, Key: []byte("k")})
	sent.setAttributes(deleteHorizonBit)
	sent.seal()
	stored, err := Validate(sent, Rules{MaxBytes: len(sent)}, time.UnixMilli(1))
	if err != nil {
		t.Fatal(err)
	}
	if _, dated := stored.DeleteHorizon(); dated || stored.Verify() != nil {
		t.Errorf("the stored batch is dated (%v), or does not match its checksum", dated)
	}
}
