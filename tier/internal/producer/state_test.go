package producer_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/producer"
)

// log drives a State as a partition does.
type log struct {
	producer.State
	end  int64
	now  time.Time
	full bool
}

func build(id int64, epoch int16, sequence int32, records int) record.Batch {
	return record.Build(record.None, &record.Producer{ID: id, Epoch: epoch, Sequence: sequence}, make([]record.Record, records)...)
}

// send tells in words what became of a batch.
func (l *log) send(batch record.Batch) string {
	first, err := l.Check(batch)
	switch {
	case errors.Is(err, kerr.OutOfOrderSequenceNumber):
		return "out of order"
	case errors.Is(err, kerr.InvalidProducerEpoch):
		return "fenced"
	case err != nil:
		return err.Error()
	case first != nil:
		return fmt.Sprintf("repeats %d-%d", first.Base, first.End)
	case l.full:
		l.Expect(batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence(), l.now)
		return "full"
	}
	batch.Assign(l.end, 0)
	l.Apply(batch, l.now)
	l.end = batch.NextOffset()
	return "taken"
}

func TestSequences(t *testing.T) {
	type step struct {
		epoch    int16
		sequence int32
		records  int
		want     string
	}
	const top = math.MaxInt32
	for name, c := range map[string]struct {
		end   int64
		steps []step
	}{
		"a stranger begins anywhere": {0, []step{{0, 5, 2, "taken"}, {0, 0, 1, "out of order"}, {0, 7, 1, "taken"}}},
		"a gap or an overlap":        {0, []step{{0, 0, 3, "taken"}, {0, 4, 1, "out of order"}, {0, 2, 2, "out of order"}, {0, 1, 2, "out of order"}, {0, 0, 2, "out of order"}}},
		"the last five repeat": {0, []step{
			{0, 0, 1, "taken"}, {0, 1, 2, "taken"}, {0, 3, 1, "taken"}, {0, 4, 1, "taken"}, {0, 5, 1, "taken"}, {0, 0, 1, "repeats 0-1"},
			{0, 6, 1, "taken"}, {0, 0, 1, "out of order"}, {0, 1, 2, "repeats 1-3"}, {0, 6, 1, "repeats 6-7"},
		}},
		"a wrap between batches": {9, []step{{0, top - 1, 2, "taken"}, {0, 1, 1, "out of order"}, {0, 0, 1, "taken"}, {0, top - 1, 2, "repeats 9-11"}}},
		"a wrap inside a batch":  {9, []step{{0, top - 1, 4, "taken"}, {0, 0, 2, "out of order"}, {0, 2, 1, "taken"}, {0, top - 1, 4, "repeats 9-13"}}},
		"a new epoch":            {0, []step{{1, 0, 1, "taken"}, {2, 1, 1, "out of order"}, {2, 0, 1, "taken"}, {1, 0, 1, "fenced"}, {1, 1, 1, "fenced"}, {2, 0, 1, "repeats 1-2"}}},
		"a first batch that was not written": {9, []step{
			{0, 0, 2, "full"}, {0, 2, 1, "out of order"}, {0, 0, 2, "full"}, {0, 0, 2, "taken"}, {0, 2, 1, "taken"},
		}},
		"a batch after expiry that was not written": {9, []step{
			{0, 7, 1, "full"}, {0, 8, 1, "out of order"}, {0, 6, 1, "full"}, {0, 7, 1, "out of order"}, {0, 6, 1, "taken"}, {0, 7, 1, "taken"},
		}},
		"a new epoch that was not written": {0, []step{{0, 0, 1, "taken"}, {1, 0, 1, "full"}, {1, 1, 1, "out of order"}, {0, 0, 1, "repeats 0-1"}, {1, 0, 1, "taken"}}},
	} {
		t.Run(name, func(t *testing.T) {
			l := log{end: c.end}
			for i, s := range c.steps {
				l.full = s.want == "full"
				if got := l.send(build(7, s.epoch, s.sequence, s.records)); got != s.want {
					t.Fatalf("step %d, %+v: %s", i, s, got)
				}
			}
		})
	}
}

func TestPlainBatchesLeaveNoState(t *testing.T) {
	var l log
	empty := l.Snapshot()
	for range 2 {
		if got := l.send(record.Build(record.None, nil, record.Record{})); got != "taken" || !bytes.Equal(l.Snapshot(), empty) {
			t.Fatalf("%s, and the snapshot is %x", got, l.Snapshot())
		}
	}
}

func TestExpiryGoesByTheLastAppend(t *testing.T) {
	l := log{now: time.UnixMilli(1000)}
	l.send(build(1, 0, 0, 1))
	l.send(build(2, 0, 0, 1))
	l.now = time.UnixMilli(2000)
	l.send(build(2, 0, 1, 1))
	restored, err := producer.Restore(l.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range []log{l, {State: restored, end: l.end}} {
		l.Expire(time.UnixMilli(2000))
		got := []string{l.send(build(1, 0, 50, 1)), l.send(build(2, 0, 50, 1)), l.send(build(2, 0, 0, 1))}
		if want := []string{"taken", "out of order", "repeats 1-2"}; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestARepeatKeepsItsLogAppendTime(t *testing.T) {
	batch, err := record.Validate(build(1, 0, 0, 1), record.Rules{MaxBytes: 1000, LogAppendTime: true}, time.UnixMilli(1234))
	if err != nil {
		t.Fatal(err)
	}
	l := log{now: time.UnixMilli(9999)}
	l.send(batch)
	if first, err := l.Check(batch); err != nil || first == nil || first.Appended != 1234 {
		t.Fatalf("got %+v, %v", first, err)
	}
}

func TestRestoringASnapshotChangesNoAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var steady, restarted log
		var sent []record.Batch
		epochs, sequences := [3]int16{}, [3]int32{0, 0, math.MaxInt32 - 5}
		send := func(batch record.Batch) {
			if got, want := restarted.send(batch), steady.send(batch); got != want {
				t.Fatalf("with restarts: %s; without: %s", got, want)
			}
		}
		ids := rapid.IntRange(0, 2)
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				id, records := ids.Draw(t, "id"), rapid.IntRange(1, 4).Draw(t, "records")
				batch := build(int64(id), epochs[id], sequences[id], records)
				sent, sequences[id] = append(sent, batch), (batch.LastSequence()+1)&math.MaxInt32
				send(batch)
			},
			"resend all": func(*rapid.T) {
				for _, batch := range sent {
					send(batch)
				}
			},
			"new epoch": func(t *rapid.T) {
				id := ids.Draw(t, "id")
				epochs[id], sequences[id] = epochs[id]+1, 0
			},
			"restart": func(t *rapid.T) {
				var err error
				if restarted.State, err = producer.Restore(restarted.Snapshot()); err != nil || !bytes.Equal(restarted.Snapshot(), steady.Snapshot()) {
					t.Fatalf("the snapshots differ, error %v", err)
				}
			},
		})
	})
}

func sampleSnapshot() []byte {
	l := log{end: 0x100, now: time.UnixMilli(0xabc)}
	l.send(build(9, 3, 0, 2))
	l.send(build(4, 0, 0x20, 1))
	l.send(build(9, 3, 2, 3))
	return l.Snapshot()
}

func TestSnapshotFormat(t *testing.T) {
	want := strings.Join(strings.Fields(`
		0001 26b84d15 00000003
		0000000000000004 0000 00000020 0000000000000102 00000000 0000000000000abc ffffffff ffffffffffffffff
		0000000000000009 0003 00000001 0000000000000101 00000001 0000000000000abc ffffffff ffffffffffffffff
		0000000000000009 0003 00000004 0000000000000105 00000002 0000000000000abc ffffffff ffffffffffffffff`), "")
	if got := fmt.Sprintf("%x", sampleSnapshot()); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestAnyDamageToASnapshotIsNoticed(t *testing.T) {
	sound := sampleSnapshot()
	for at := range sound {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1
		for _, data := range [][]byte{sound[:at], flipped} {
			if _, err := producer.Restore(data); err == nil {
				t.Fatalf("damage at byte %d of %d went unnoticed", at, len(data))
			}
		}
	}
}
