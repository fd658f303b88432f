package record

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// fetched returns the records of a batch as a client sees them.
func fetched(t *rapid.T, b Batch) []*kgo.Record {
	p, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if p.Err != nil || next != b.NextOffset() {
		t.Fatalf("a client comes to offset %d of %d: %v", next, b.NextOffset(), p.Err)
	}
	for _, r := range p.Records {
		if r.Attrs = (kgo.RecordAttrs{}); len(r.Headers) == 0 {
			r.Headers = nil
		}
	}
	return p.Records
}

func TestFilterChangesNothingInTheRecordsThatItKeeps(t *testing.T) {
	nullable := rapid.SampledFrom([][]byte{nil, {}, []byte("a"), bytes.Repeat([]byte("b"), 200)})
	records := rapid.Custom(func(t *rapid.T) Record {
		r := Record{Timestamp: rapid.Int64Range(0, 1<<42).Draw(t, "time"), Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value")}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, Header{"h", nullable.Draw(t, "header")})
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		b := Build(rapid.SampledFrom(codecs).Draw(t, "codec"), &Producer{ID: 7, Epoch: 3, Sequence: 11}, rapid.SliceOfN(records, 1, 6).Draw(t, "records")...)
		b, err := Validate(b, Rules{MaxBytes: 1 << 20, MaxBefore: Unbounded, MaxAfter: Unbounded, LogAppendTime: rapid.Bool().Draw(t, "append time")}, now)
		if err != nil {
			t.Fatal(err)
		}
		b.Assign(100, 5)
		for round := range int64(2) {
			kept := rapid.SliceOfN(rapid.Bool(), 6, 6).Draw(t, "kept")
			want := slices.DeleteFunc(fetched(t, b), func(r *kgo.Record) bool { return !kept[r.Offset-100] })
			horizon, dated := b.DeleteHorizon()
			date := !dated && slices.ContainsFunc(want, func(r *kgo.Record) bool { return r.Value == nil })
			if date {
				horizon = 1<<41 + round
			}

			out, err := b.Filter(func(e Entry) bool { return kept[e.Offset-100] }, 1<<41+round)
			if err != nil || (out == nil) != (len(want) == int(b.Count()) && !date) {
				t.Fatalf("got %d bytes, %v", len(out), err)
			}
			if out == nil {
				continue
			}
			newest := int64(NoTimestamp)
			for _, r := range want {
				newest = max(newest, r.Timestamp.UnixMilli())
			}
			if got := fetched(t, out); len(got) != len(want) || len(got) > 0 && (!reflect.DeepEqual(got, want) || out.Codec() != b.Codec()) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			if got, ok := out.DeleteHorizon(); len(want) > 0 && (ok != (dated || date) || ok && got != horizon) {
				t.Fatalf("the horizon is %d, %t; want %d", got, ok, horizon)
			}
			if out.Verify() != nil || out.Newest() != newest || out.NextOffset() != b.NextOffset() || out.LastSequence() != b.LastSequence() {
				t.Fatalf("the header is %x, and was %x", out[:HeaderSize], b[:HeaderSize])
			}
			b = out
		}
	})
}
