package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func wireText(size int) []byte { return harness.Text(rand.New(rand.NewPCG(1, 2)), size) }

func (w *wire) checkCompressionType() {
	draft := func() *draftBatch { return draftAfter(3, 9, 5).holding(wireText(40_000)) } // several blocks in every codec
	plain := w.decodeBatches(draft().encode())[0].Records
	for stored := -1; stored < len(wireCodecs); stored++ {
		setting := "producer"
		if stored >= 0 {
			setting = wireCodecs[stored].name
		}
		p := w.newTopic(1, "compression.type="+setting)
		for sent, codec := range wireCodecs {
			what, d, want := codec.name+" to "+setting, draft().in(sent).from(7, 0, int32(3*sent)), stored
			if stored < 0 {
				want = sent
			}
			w.expect(what, w.write(p, d), strconv.Itoa(3*sent))
			w.expect("a retry of "+what, w.write(p, d), strconv.Itoa(3*sent))
			got := w.batchAt(p, int64(3*sent))
			if int(got.Attributes) != want || got.MaxTimestamp != recently+9 || !bytes.Equal(w.plainRecords(got), plain) {
				w.t.Errorf("%s: stored with attributes %d and largest timestamp %d, or with other records", what, got.Attributes, got.MaxTimestamp)
			}
			if want == sent && !bytes.Equal(got.Records, w.decodeBatches(d.encode())[0].Records) {
				w.t.Errorf("%s: not kept as sent", what)
			}
		}
	}
}

func (w *wire) checkMaxMessageBytes() {
	for codec, c := range wireCodecs {
		d := draftOf(1).in(codec).holding(wireText(20_000))
		size := len(d.encode())
		limited := func(limit int, more ...string) wirePartition {
			return w.newTopic(1, append(more, fmt.Sprint("max.message.bytes=", limit))...)
		}
		w.expect(c.name+" at the limit", w.write(limited(size), d), "0")
		w.expect(c.name+" over the limit", w.write(limited(size-1), d), "MESSAGE_TOO_LARGE")
		if codec > 0 {
			w.expect(c.name+" over the limit as stored", w.write(limited(size, "compression.type=uncompressed"), d), "MESSAGE_TOO_LARGE")
		}
	}
	large := draftOf(1).holding(wireText(1 << 20))
	w.expect("over the default", w.write(w.newTopic(1), large), "MESSAGE_TOO_LARGE")
	w.expect("over a segment", w.write(w.newTopic(1, "max.message.bytes=2000000", "segment.bytes=1048576"), large), "RECORD_LIST_TOO_LARGE")
}

func (w *wire) checkCreateTime() {
	const minute = 60_000
	free, bounded := w.newTopic(1, "retention.ms=-1"), w.newTopic(1, "message.timestamp.before.max.ms=600000", "message.timestamp.after.max.ms=600000")
	for codec, c := range wireCodecs {
		now := time.Now().UnixMilli()
		w.expect(c.name+" within bounds", w.write(bounded, draftAt(now-5*minute, now+5*minute).in(codec)), strconv.Itoa(2*codec))
		w.expect(c.name+" too old", w.write(bounded, draftAt(now, now-15*minute).in(codec)), "INVALID_TIMESTAMP")
		w.expect(c.name+" too new", w.write(bounded, draftAt(now, now+15*minute).in(codec)), "INVALID_TIMESTAMP")
		w.expect(c.name+" past the default hour", w.write(free, draftAt(now+70*minute).in(codec)), "INVALID_TIMESTAMP")

		unset := draftAt(1, now, 2).in(codec)
		unset.MaxTimestamp = -1
		w.expect(c.name+" without its largest timestamp", w.write(free, unset), strconv.Itoa(3*codec))
		if got := w.batchAt(free, int64(3*codec)); got.MaxTimestamp != now || got.FirstTimestamp != 1 || int(got.Attributes) != codec {
			w.t.Errorf("%s: timestamps 1 to %d are stored as %d to %d, with attributes %d", c.name, now, got.FirstTimestamp, got.MaxTimestamp, got.Attributes)
		}
	}
	w.expect("no timestamp", w.write(bounded, draftAt(-1)), "10")
	late := draftAt(time.Now().UnixMilli(), 1).encode()
	got := answerTo[*kmsg.ProduceResponse](w, produceTo(8, 1, bounded, late)).Topics[0].Partitions[0]
	if len(got.ErrorRecords) != 1 || got.ErrorRecords[0].RelativeOffset != 1 || got.ErrorMessage == nil {
		w.t.Errorf("the answer does not name record 1: %+v", got)
	}
}

// expectAppendTime writes a batch from long ago and far ahead, which must get the broker's time.
func (w *wire) expectAppendTime(p wirePartition, codec int) {
	w.t.Helper()
	before, batch := time.Now().UnixMilli(), draftAt(1, 1<<50).in(codec).from(int64(codec), 0, 0).encode()
	answer := answerTo[*kmsg.ProduceResponse](w, produceTo(12, 1, p, batch)).Topics[0].Partitions[0]
	if answer.ErrorCode != 0 || answer.LogAppendTime < before || answer.LogAppendTime > time.Now().UnixMilli() {
		w.t.Fatalf("codec %d, written at %d: %+v", codec, before, answer)
	}
	if got := w.batchAt(p, answer.BaseOffset); got.Attributes&8 == 0 || got.MaxTimestamp != answer.LogAppendTime {
		w.t.Errorf("codec %d, appended at %d: stored at %d with attributes %d", codec, answer.LogAppendTime, got.MaxTimestamp, got.Attributes)
	}
	if retry := answerTo[*kmsg.ProduceResponse](w, produceTo(12, 1, p, batch)).Topics[0].Partitions[0]; retry.LogAppendTime != answer.LogAppendTime {
		w.t.Errorf("codec %d, appended at %d: its retry gets %+v", codec, answer.LogAppendTime, retry)
	}
}

func (w *wire) checkLogAppendTime() {
	p := w.newTopic(1, "message.timestamp.type=LogAppendTime", "message.timestamp.before.max.ms=0")
	for codec := range wireCodecs {
		w.expectAppendTime(p, codec)
	}
	w.expect("a search by time", w.offsetAt(p, 2), fmt.Sprintf("0 at %+d", w.batchAt(p, 0).MaxTimestamp-recently))
	w.expect("a search for the producer's time", w.offsetAt(p, 1<<50), "-1")
}
