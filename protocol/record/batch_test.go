package record

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func drawRecords(t *rapid.T) []Record {
	field := rapid.Custom(func(t *rapid.T) []byte {
		if rapid.Bool().Draw(t, "null") {
			return nil
		}
		// The largest cross the chunks in which every codec is read.
		times := rapid.SampledFrom([]int{0, 1, 1, 1, 50, 9000}).Draw(t, "times")
		return bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 8).Draw(t, "bytes"), times)
	})
	header := rapid.Custom(func(t *rapid.T) Header { return Header{rapid.String().Draw(t, "key"), field.Draw(t, "value")} })
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Record {
		return Record{
			Timestamp: rapid.Int64Range(0, 1<<41).Draw(t, "timestamp"),
			Key:       field.Draw(t, "key"),
			Value:     field.Draw(t, "value"),
			Headers:   rapid.SliceOfN(header, 0, 2).Draw(t, "headers"),
		}
	}), 1, 6).Draw(t, "records")
}

// consume reads a batch as franz-go's consumer does, checksum included.
func consume(b Batch) ([]*kgo.Record, error) {
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	return got.Records, got.Err
}

func expectRecords(t rapid.TB, b Batch, want []Record) {
	t.Helper()
	got, err := consume(b)
	if err != nil || len(got) != len(want) {
		t.Fatalf("a client reads %d records of %d: %v", len(got), len(want), err)
	}
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	for i, w := range want {
		g := got[i]
		ok := g.Offset == b.BaseOffset()+int64(i) && g.Timestamp.UnixMilli() == w.Timestamp &&
			same(g.Key, w.Key) && same(g.Value, w.Value) && len(g.Headers) == len(w.Headers)
		for j := 0; ok && j < len(w.Headers); j++ {
			ok = g.Headers[j].Key == w.Headers[j].Key && same(g.Headers[j].Value, w.Headers[j].Value)
		}
		if !ok {
			t.Fatalf("a client reads record %d differently", i)
		}
	}
}

func TestClientReadsWhatIsBuilt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b := Build(rapid.SampledFrom(codecs).Draw(t, "codec"), nil, records...)
		b.Assign(rapid.Int64Range(0, 1<<50).Draw(t, "offset"), 7)
		if err := b.Verify(); err != nil {
			t.Fatal(err)
		}
		expectRecords(t, b, records)
	})
}

func TestAccessorsAgreeWithKmsg(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := kmsg.RecordBatch{
			FirstOffset: rapid.Int64Min(0).Draw(t, "offset") / 2, Length: 49, Magic: 2,
			PartitionLeaderEpoch: rapid.Int32().Draw(t, "epoch"), Attributes: rapid.Int16().Draw(t, "attributes"),
			LastOffsetDelta: rapid.Int32Min(0).Draw(t, "delta"), MaxTimestamp: rapid.Int64().Draw(t, "timestamp"),
			ProducerID: rapid.Int64().Draw(t, "producer"), ProducerEpoch: rapid.Int16().Draw(t, "producer epoch"),
			FirstSequence: rapid.Int32Min(0).Draw(t, "sequence"), NumRecords: rapid.Int32().Draw(t, "count"),
		}
		b, err := ParseHeader(k.AppendTo(nil))
		if err != nil {
			t.Fatal(err)
		}
		if b.BaseOffset() != k.FirstOffset || b.NextOffset() != k.FirstOffset+int64(k.LastOffsetDelta)+1 || b.Size() != HeaderSize ||
			b.LeaderEpoch() != k.PartitionLeaderEpoch || b.MaxTimestamp() != k.MaxTimestamp || b.Count() != k.NumRecords ||
			b.ProducerID() != k.ProducerID || b.ProducerEpoch() != k.ProducerEpoch || b.BaseSequence() != k.FirstSequence ||
			int64(b.LastSequence()) != (int64(k.FirstSequence)+int64(k.LastOffsetDelta))%(1<<31) ||
			int16(b.Codec()) != k.Attributes&7 || b.LogAppendTime() != (k.Attributes&8 != 0) ||
			b.Transactional() != (k.Attributes&16 != 0) || b.Control() != (k.Attributes&32 != 0) {
			t.Fatalf("%x is not read as %+v", b, k)
		}
	})
}

func TestVerifyFindsAnyChangeOutsideTheAssignedFields(t *testing.T) {
	b := Build(None, &Producer{ID: 1}, Record{Value: []byte("value")})
	for i := range b {
		assigned := i < lengthAt || i >= leaderEpochAt && i < magicAt
		b[i] ^= 0x40
		if err := b.Verify(); errors.Is(err, kerr.CorruptMessage) == assigned {
			t.Errorf("byte %d changed: %v", i, err)
		}
		b[i] ^= 0x40
		if err := b[:i].Verify(); !errors.Is(err, kerr.CorruptMessage) {
			t.Errorf("cut at %d: %v", i, err)
		}
	}
}

func TestParseHeaderRefusesImpossibleFields(t *testing.T) {
	for _, c := range []struct {
		at    int
		value int32
	}{{lengthAt, 48}, {lengthAt, -1}, {lengthAt, math.MaxInt32}, {lastOffsetDeltaAt, -1}} {
		b := Build(None, nil, Record{})
		b.putInt32(c.at, c.value)
		if _, err := ParseHeader(b); !errors.Is(err, kerr.CorruptMessage) {
			t.Errorf("%d at byte %d: %v", c.value, c.at, err)
		}
	}
}

func TestSearchesEqualAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stamps := rapid.SliceOfN(rapid.Int64Range(0, 9), 1, 12).Draw(t, "timestamps")
		records := make([]Record, len(stamps))
		for i, ts := range stamps {
			records[i].Timestamp = ts
		}
		rules := lenient
		rules.LogAppendTime = rapid.Bool().Draw(t, "log append time")
		b, err := Validate(Build(rapid.SampledFrom(codecs).Draw(t, "codec"), nil, records...), rules, now)
		if err != nil {
			t.Fatal(err)
		}
		b.Assign(100, 0)
		from, target := rapid.Int64Range(98, 113).Draw(t, "from"), rapid.Int64Range(0, 10).Draw(t, "target")

		first, newest := [2]int64{-1, -1}, [2]int64{-1, -1}
		consumed, _ := consume(b)
		for _, r := range consumed {
			hit := [2]int64{r.Offset, r.Timestamp.UnixMilli()}
			if r.Offset >= from && hit[1] >= target && first[0] < 0 {
				first = hit
			}
			if r.Offset >= from && hit[1] > newest[1] {
				newest = hit
			}
		}
		if offset, ts, ok, err := b.FindTime(target, from); err != nil || ok != (first[0] >= 0) || [2]int64{offset, ts} != first {
			t.Fatalf("FindTime: %d, %d, %v, %v; want %v", offset, ts, ok, err, first)
		}
		if offset, ts, err := b.FindNewest(from); err != nil || [2]int64{offset, ts} != newest {
			t.Fatalf("FindNewest: %d, %d, %v; want %v", offset, ts, err, newest)
		}
	})
}

func TestSpansCopyTheirBytes(t *testing.T) {
	file := strings.NewReader("0123456789")
	for want, span := range map[string]Span{
		">":     {},
		">789":  FileSpan(file, 7, 3, nil),
		">abcd": MemorySpan([][]byte{[]byte("ab"), nil, []byte("cd")}, nil),
	} {
		if got, err := span.AppendTo([]byte(">")); err != nil || string(got) != want || span.Len() != len(want)-1 {
			t.Errorf("got %q of %d bytes and %v, want %q", got, span.Len(), err, want)
		}
		span.Release()
	}
	if got, err := FileSpan(file, 7, 4, nil).AppendTo([]byte(">")); !errors.Is(err, io.EOF) || string(got) != ">" {
		t.Errorf("past the end: got %q and %v", got, err)
	}
}
