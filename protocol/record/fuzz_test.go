package record

import (
	"bytes"
	"reflect"
	"runtime/metrics"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What the broker unpacks from a codec's framing, a client unpacks too, and to the same bytes.
func FuzzDecompress(f *testing.F) {
	for _, codec := range codecs[1:] {
		f.Add(uint8(codec-1), codec.appendCompressed(nil, bytes.Repeat([]byte("firn"), 50)))
	}
	f.Add(uint8(Snappy-1), []byte("\x04\x0cfirn"))
	client, heap := kgo.DefaultDecompressor(), []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		// Beside the limit, a decoder may take the largest window or blocks of its format.
		const limit, buffers = 1 << 20, 32 << 20
		codec := Codec(1 + which%4)
		var plain bytes.Buffer
		metrics.Read(heap)
		before := heap[0].Value.Uint64()
		s, err := openScanner(withBody(codec, 1, data), limit)
		if err == nil {
			_, err = s.WriteTo(&plain)
			s.close()
		}
		if metrics.Read(heap); heap[0].Value.Uint64()-before > buffers || plain.Len() > limit {
			t.Fatalf("%d bytes gave %d, and took %d", len(data), plain.Len(), heap[0].Value.Uint64()-before)
		}
		if err != nil || plain.Len() == 0 {
			return
		}
		if theirs, err := client.Decompress(data, kgo.CompressionCodecType(codec)); err != nil || !bytes.Equal(theirs, plain.Bytes()) {
			t.Fatalf("a client gets %d bytes of %v, not these %d: %v", len(theirs), codec, plain.Len(), err)
		}
	})
}

// Compaction and recompression parse a batch again, and leave a client the records that they keep.
func FuzzRewrite(f *testing.F) {
	for i, codec := range codecs {
		f.Add([]byte(sample(codec, 3, 40)), uint8(5), uint8(i+1))
	}
	f.Add([]byte(Build(None, nil, Record{Key: []byte("k"), Headers: []Header{{"h", nil}}}, Record{Timestamp: 9})), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, kept, to uint8) {
		if len(data) < HeaderSize {
			return
		}
		sent, rules := Batch(slices.Clone(data)), lenient
		sent.seal()
		rules.MaxDecompressedBytes, rules.Recompress, rules.Codec = 1<<20, true, codecs[int(to)%len(codecs)]
		b, err := Validate(sent, rules, now)
		if err != nil {
			return
		}
		keeps := func(offset int64) bool { return kept>>(offset%8)&1 == 1 }
		want, err := consume(b)
		if err != nil || len(want) != int(b.Count()) {
			t.Fatalf("a client reads %d records of %d: %v", len(want), b.Count(), err)
		}
		want = slices.DeleteFunc(want, func(r *kgo.Record) bool { return !keeps(r.Offset) })
		rest, err := b.Filter(func(e Entry) bool { return keeps(e.Offset) }, now.UnixMilli())
		if rest == nil {
			rest = b
		}
		got, readErr := consume(rest)
		same := func(g, w *kgo.Record) bool {
			g.Attrs = w.Attrs // They show the delete horizon.
			return reflect.DeepEqual(g, w)
		}
		if err != nil || readErr != nil || rest.NextOffset() != b.NextOffset() || !slices.EqualFunc(got, want, same) {
			t.Fatalf("got %+v, want %+v: %v, %v", got, want, err, readErr)
		}
	})
}

func FuzzMarker(f *testing.F) {
	f.Add([]byte(Marker{ProducerID: 7, ProducerEpoch: 1, CoordinatorEpoch: 2, Commit: true}.Batch(now)))
	f.Fuzz(func(t *testing.T, data []byte) {
		// A stored batch is unpacked without a limit, having met one when it was produced.
		if header, err := ParseHeader(data); err != nil || header.Codec() != None {
			return
		}
		if m, ok := Batch(data).Marker(); ok {
			if again, _ := m.Batch(now).Marker(); again != m || !Batch(data).Control() || m.ProducerID != Batch(data).ProducerID() {
				t.Fatalf("%+v comes back as %+v", m, again)
			}
		}
	})
}
