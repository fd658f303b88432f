package record

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAMarkerHasKafkasLayoutAndSurvivesBeingDated(t *testing.T) {
	for commit, key := range map[bool][]byte{false: {0, 0, 0, 0}, true: {0, 0, 0, 1}} {
		want := Marker{ProducerID: 7, ProducerEpoch: 3, CoordinatorEpoch: 0x0102, Commit: commit}
		b := want.Batch(time.UnixMilli(1000))
		var batch kmsg.RecordBatch
		var r kmsg.Record
		if batch.ReadFrom(b) != nil || r.ReadFrom(batch.Records) != nil || b.Verify() != nil ||
			batch.Attributes != 0x30 || batch.FirstSequence != -1 || !bytes.Equal(r.Key, key) || !bytes.Equal(r.Value, []byte{0, 0, 0, 0, 1, 2}) {
			t.Fatalf("got %+v with %+v", batch, r)
		}
		dated, err := b.Filter(func(Entry) bool { return true }, 5000)
		if err != nil {
			t.Fatal(err)
		}
		horizon, _ := dated.DeleteHorizon()
		if got, ok := dated.Marker(); !ok || got != want || horizon != 5000 || dated.MaxTimestamp() != 1000 {
			t.Fatalf("got %+v with horizon %d", got, horizon)
		}
	}
	if m, ok := Build(None, &Producer{Transactional: true}, Record{Key: make([]byte, 4), Value: make([]byte, 6)}).Marker(); ok {
		t.Fatalf("a client's record passed for %+v", m)
	}
}
