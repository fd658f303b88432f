package tier

import (
	"context"
	"fmt"
	"maps"
	"math"
	"reflect"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

const tombstoneAge = time.Hour

var compacted = LogConfig{
	SegmentBytes: 400, SegmentAge: math.MaxInt64, IndexBytes: 1 << 20, IndexInterval: 100,
	FlushRecords: math.MaxInt64, FlushAge: math.MaxInt64, Compact: true,
}

// put appends a batch for each letter, with that as its key. A capital is a tombstone.
func (r *rig) put(keys string) {
	r.t.Helper()
	for _, key := range []byte(keys) {
		one := record.Record{Timestamp: time.Now().UnixMilli() + r.end(), Key: []byte{key | 0x20}}
		if key&0x20 != 0 {
			one.Value = fmt.Appendf(nil, "at %12d", r.end())
		}
		r.append(record.Build(record.None, nil, one))
	}
}

// cleaning covers all the segments that can be compacted.
func (r *rig) cleaning() Cleaning {
	synctest.Wait()
	c := Cleaning{TombstoneAge: tombstoneAge, MergeSpan: math.MaxInt64, KeyBytes: 1 << 20, Pace: func(context.Context, int) error { return nil }}
	layout := r.log.Layout()
	for _, e := range layout.Local {
		if e.End <= layout.Compactable {
			c.End = e.End
		}
	}
	return c
}

// compact closes the active segment and compacts the whole log.
func (r *rig) compact() {
	r.t.Helper()
	r.roll()
	r.must(r.log.Compact(context.Background(), r.cleaning()))
}

// agree tells a leader how far all its followers have compacted.
func (r *rig) agree(offset int64) {
	r.log.SetReplicas(r.state(orders).Epoch, Replicas{End: Alone, Compacted: offset})
}

// decode returns what a client makes of batches, from offset on.
func (r *rig) decode(batches []byte, offset int64) (records []*kgo.Record, next int64) {
	r.t.Helper()
	p, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset},
		&kmsg.FetchResponseTopicPartition{RecordBatches: batches}, kgo.DefaultDecompressor(), nil)
	r.must(p.Err)
	for _, one := range p.Records {
		if one.Attrs = (kgo.RecordAttrs{}); len(one.Headers) == 0 {
			one.Headers = nil
		}
	}
	return p.Records, next
}

// consume reads from offset to the high watermark, as a consumer does.
func (r *rig) consume(offset int64) (all []*kgo.Record) {
	r.t.Helper()
	for waits, o := 0, r.offsets(); offset < o.HighWatermark; {
		records, next := r.decode(r.read(offset, 300), offset)
		if next == offset {
			if waits++; waits > 1000 || offset >= o.LocalStart {
				r.t.Fatalf("offset %d does not come: %+v", offset, r.log.Status())
			}
			pass(10 * latency)
		}
		all, offset = append(all, records...), next
	}
	return all
}

// spell writes the log's records as put takes them.
func (r *rig) spell() (keys string) {
	r.t.Helper()
	for _, one := range r.consume(r.offsets().Start) {
		if one.Value == nil {
			keys += string(one.Key[0] &^ 0x20)
		} else {
			keys += string(one.Key)
		}
	}
	return keys
}

// stored returns all of the log's batches, as a follower gets them.
func (r *rig) stored() (batches []record.Batch) {
	r.t.Helper()
	for offset, end := r.offsets().LocalStart, r.offsets().End; offset < end; offset = batches[len(batches)-1].NextOffset() {
		f, err := r.log.ReadUncommitted(offset, 1000, true)
		r.must(err)
		data, err := f.Records.AppendTo(nil)
		f.Records.Release()
		r.must(err)
		for batch := range segment.Batches(data) {
			batches = append(batches, batch)
		}
	}
	return batches
}

// liveKeys returns the offset of the value of each key that is not deleted.
func liveKeys(records []*kgo.Record) map[string]int64 {
	live := map[string]int64{}
	for _, one := range records {
		if live[string(one.Key)] = one.Offset; one.Value == nil {
			delete(live, string(one.Key))
		}
	}
	return live
}

// verifyCompacted holds the log against all that was appended: each record is as it
// was, the same keys have the same values, and lookups by time find what is left.
func (r *rig) verifyCompacted() {
	r.t.Helper()
	o := r.offsets()
	equal(r.t, "the high watermark", o.HighWatermark, r.end())
	equal(r.t, "the log start", o.Start, r.state(orders).Start)
	var appended []*kgo.Record
	for _, batch := range r.batches {
		records, _ := r.decode(batch, o.Start)
		appended = append(appended, records...)
	}
	got, clean, seen := r.consume(o.Start), r.tail().Compacted, map[string]bool{}
	for _, one := range got {
		if want := appended[one.Offset-o.Start]; !reflect.DeepEqual(one, want) {
			r.t.Fatalf("got %+v, want %+v", one, want)
		}
		if one.Offset < clean && seen[string(one.Key)] {
			r.t.Fatalf("key %q is there again at offset %d, below %d", one.Key, one.Offset, clean)
		}
		seen[string(one.Key)] = true
	}
	if got, want := liveKeys(got), liveKeys(appended); !maps.Equal(got, want) {
		r.t.Fatalf("the keys have their values at %v, want %v", got, want)
	}
	for i := 1; i < len(got); i += 1 + len(got)/5 {
		if offset := got[i-1].Offset + 1; offset >= o.LocalStart {
			if next, _ := r.decode(r.read(offset, 1), offset); len(next) == 0 || next[0].Offset != got[i].Offset {
				r.t.Fatalf("a read at %d does not return the next record, at %d", offset, got[i].Offset)
			}
		}
	}
	r.verifyLookups(got, appended)
}

func (r *rig) verifyLookups(left, appended []*kgo.Record) {
	r.t.Helper()
	hitOf := func(one *kgo.Record) Hit { return Hit{one.Offset, one.Timestamp.UnixMilli(), one.LeaderEpoch} }
	var newest Hit
	for _, one := range left {
		if one.Timestamp.UnixMilli() > newest.Timestamp {
			newest = hitOf(one)
		}
	}
	hit, found, err := r.log.FindNewest(context.Background())
	if r.must(err); found != (len(left) > 0) || found && hit != newest {
		r.t.Fatalf("the newest record is %+v, want %+v", hit, newest)
	}
	for i := 0; i < len(appended); i += 1 + len(appended)/5 {
		var want Hit
		for _, one := range left {
			if !one.Timestamp.Before(appended[i].Timestamp) {
				want = hitOf(one)
				break
			}
		}
		hit, found, err := r.log.FindTime(context.Background(), appended[i].Timestamp.UnixMilli())
		if r.must(err); found != (want != Hit{}) || found && hit != want {
			r.t.Fatalf("the time of offset %d leads to %+v, want %+v", appended[i].Offset, hit, want)
		}
	}
}
