package producer_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/producer"
)

func within(id int64, epoch int16, sequence int32) record.Batch {
	return record.Build(record.None, &record.Producer{ID: id, Epoch: epoch, Sequence: sequence, Transactional: true}, record.Record{})
}

func (l *log) mark(m record.Marker) error {
	if err := l.CheckMarker(m); err != nil {
		return err
	}
	batch := m.Batch(l.now)
	batch.Assign(l.end, 0)
	l.Apply(batch, l.now)
	if l.end++; !m.Bumped {
		l.NoteEnd(m, l.end)
	}
	return nil
}

func TestMarkersAreFenced(t *testing.T) {
	for name, c := range map[string]struct {
		marker record.Marker
		want   error
	}{
		"the same epoch, in the older flow": {record.Marker{ProducerEpoch: 5, CoordinatorEpoch: 3}, nil},
		"the next epoch":                    {record.Marker{ProducerEpoch: 6, CoordinatorEpoch: 3, Bumped: true}, nil},
		"the last transaction's, again":     {record.Marker{ProducerEpoch: 5, CoordinatorEpoch: 3, Bumped: true}, kerr.InvalidProducerEpoch},
		"an earlier epoch":                  {record.Marker{ProducerEpoch: 4, CoordinatorEpoch: 3}, kerr.InvalidProducerEpoch},
		"an earlier coordinator":            {record.Marker{ProducerEpoch: 6, CoordinatorEpoch: 2}, kerr.TransactionCoordinatorFenced},
		"no producer":                       {record.Marker{ProducerID: -1}, kerr.InvalidProducerIDMapping},
	} {
		var l log
		if err := l.mark(record.Marker{ProducerEpoch: 5, CoordinatorEpoch: 3, Bumped: true}); err != nil || l.send(within(0, 5, 0)) != "taken" {
			t.Fatal(err)
		}
		restored, _ := producer.Restore(l.Snapshot())
		for _, l := range []log{l, {State: restored, end: l.end}} {
			err := l.mark(c.marker)
			if _, open := l.Oldest(); !errors.Is(err, c.want) || open != (err != nil) {
				t.Errorf("%s: got %v, and open is %v", name, err, open)
			}
		}
	}
}

func TestAMarkerThatALaterCopyOvertookEndsNothing(t *testing.T) {
	var l log
	for i, step := range []struct {
		coordinator int32
		number      int64
		want        error
	}{{1, 8, nil}, {1, 7, kerr.TransactionCoordinatorFenced}, {1, 8, kerr.TransactionCoordinatorFenced}, {1, 9, nil}, {2, 1, nil}, {2, 2, nil}, {2, 0, nil}} {
		l.send(within(0, 0, int32(i)))
		err := l.mark(record.Marker{CoordinatorEpoch: step.coordinator, Sent: record.Sending{Number: step.number}})
		if _, open := l.Oldest(); !errors.Is(err, step.want) || open != (err != nil) {
			t.Errorf("%+v: got %v, and open is %v", step, err, open)
		}
	}
}

func TestAMarkerAloneBeginsAnEpoch(t *testing.T) {
	var l log
	if err := l.mark(record.Marker{ProducerID: 1, ProducerEpoch: 2}); err != nil {
		t.Fatal(err)
	}
	l.State, _ = producer.Restore(l.Snapshot())
	got := []string{l.send(within(1, 1, 0)), l.send(within(1, 2, 1)), l.send(within(1, 2, 0))}
	if want := []string{"fenced", "out of order", "taken"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnOpenTransactionNeitherExpiresNorMixes(t *testing.T) {
	var l log
	l.send(build(1, 0, 0, 1))
	l.send(within(2, 0, 0))
	l.Expire(time.UnixMilli(1 << 50))
	if all := l.Describe(); len(all) != 1 || all[0].ID != 2 || all[0].First != 1 {
		t.Fatalf("got %+v", all)
	}
	if _, err := l.Check(build(2, 0, 1, 1)); !errors.Is(err, kerr.InvalidTxnState) {
		t.Fatalf("a plain batch in a transaction: %v", err)
	}
}

func TestAnUnconfirmedEpochFencesNobody(t *testing.T) {
	var l log
	l.Expect(1, 9, 0, l.now)
	if got := l.send(within(1, 2, 0)); got != "taken" {
		t.Fatal(got)
	}
}
