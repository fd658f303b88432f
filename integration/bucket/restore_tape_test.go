package bucket

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// A tape remembers a topic's acknowledged records by offset, where a ledger cannot: between
// markers, and under keys that repeat. It is safe for concurrent use.
type tape struct {
	topic      string
	partitions int32
	compacted  bool

	mu     sync.Mutex
	made   int
	stored map[int32]map[int64]taped
}

type taped struct {
	key, value string           // an empty value is a tombstone
	outcome    *harness.Outcome // of its transaction; guarded by the tape's lock
}

func newTape(topic string, partitions int32, compacted bool) *tape {
	tp := &tape{topic: topic, partitions: partitions, compacted: compacted, stored: map[int32]map[int64]taped{}}
	for p := range partitions {
		tp.stored[p] = map[int64]taped{}
	}
	return tp
}

// write sends a record to each partition, and waits for the answers.
func (tp *tape) write(ctx context.Context, client *kgo.Client, outcome *harness.Outcome) error {
	return tp.send(ctx, client, outcome, tp.compacted)
}

func (tp *tape) send(ctx context.Context, client *kgo.Client, outcome *harness.Outcome, deletes bool) error {
	// A key is written twice to a partition and never again, so nothing later covers up its loss or its return.
	const keys, era, tombstoneEvery = 7, 28, 5
	var records []*kgo.Record
	tp.mu.Lock()
	for p := range tp.partitions {
		tp.made++
		r := &kgo.Record{Topic: tp.topic, Partition: p, Key: fmt.Appendf(nil, "%d.%d", tp.made/era, tp.made%keys), Value: fmt.Append(nil, tp.made)}
		if deletes && tp.made%tombstoneEvery == 0 {
			r.Value = nil
		}
		records = append(records, r)
	}
	tp.mu.Unlock()
	results := client.ProduceSync(ctx, records...)
	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, result := range results {
		if r := result.Record; result.Err == nil {
			tp.stored[r.Partition][r.Offset] = taped{string(r.Key), string(r.Value), outcome}
		}
	}
	return results.FirstErr()
}

// transact makes one transaction of several writes.
func (tp *tape) transact(ctx context.Context, client *kgo.Client, writes int, want harness.Outcome) error {
	outcome := new(harness.Open)
	settle := func(now harness.Outcome) {
		tp.mu.Lock()
		defer tp.mu.Unlock()
		*outcome = now
	}
	err := client.BeginTransaction()
	for i := 0; i < writes && err == nil; i++ {
		err = tp.write(ctx, client, outcome)
	}
	if err != nil {
		return err
	}
	// Nothing of it is uploaded before it has ended, and it can end only as it is asked to.
	settle(want)
	return client.EndTransaction(ctx, kgo.TransactionEndTry(want == harness.Committed))
}

// cutAt returns a tape that ends at those offsets.
func (tp *tape) cutAt(end harness.Offsets) *tape {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	cut := newTape(tp.topic, tp.partitions, tp.compacted)
	cut.made = tp.made
	for p, records := range tp.stored {
		cut.stored[p] = maps.Clone(records)
		maps.DeleteFunc(cut.stored[p], func(offset int64, _ taped) bool { return offset >= end[p] })
	}
	return cut
}

// verify reads the topic as a read_committed consumer. It must show every committed record
// and no other or, if it is compacted, as many as give each key its latest value.
func (tp *tape) verify(t *testing.T, e *harness.Endpoint) {
	t.Helper()
	if tp.compacted { // A reader would wait for ever for a last record that has been compacted away.
		harness.Check(t, tp.send(harness.Context(t), e.Client(), new(harness.Committed), false))
	}
	e.AwaitStable(tp.topic)
	type slot struct {
		partition int32
		key       string
	}
	got, want := map[slot]string{}, map[slot]string{}
	note := func(state map[slot]string, p int32, offset int64, r taped) {
		at := slot{p, r.key}
		if !tp.compacted {
			at.key = fmt.Sprint("offset ", offset)
		}
		if state[at] = r.value; r.value == "" {
			delete(state, at)
		}
	}
	for _, r := range e.ReadAll(tp.topic, harness.ReadCommitted()...) {
		switch sent := tp.stored[r.Partition][r.Offset]; {
		case r.Attrs.IsControl():
		case sent.key != string(r.Key) || sent.value != string(r.Value):
			t.Fatalf("%s-%d has %s=%s at offset %d, and was sent %s=%s", tp.topic, r.Partition, r.Key, r.Value, r.Offset, sent.key, sent.value)
		case *sent.outcome != harness.Committed:
			t.Fatalf("%s-%d shows offset %d, whose transaction is %s", tp.topic, r.Partition, r.Offset, *sent.outcome)
		default:
			note(got, r.Partition, r.Offset, sent)
		}
	}
	for p, records := range tp.stored {
		for _, offset := range slices.Sorted(maps.Keys(records)) {
			if *records[offset].outcome == harness.Committed {
				note(want, p, offset, records[offset])
			}
		}
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		t.Fatalf("%s has %d values, and should have %d:\n%v\n%v", tp.topic, len(got), len(want), got, want)
	}
}

// checkCompacted fails if a topic still has, below an offset, a tombstone or a record that a later one replaces.
func checkCompacted(e *harness.Endpoint, topic string, below int64) error {
	later := map[string]bool{}
	for _, r := range slices.Backward(e.ReadAll(topic)) {
		key := fmt.Sprint(r.Partition, "/", string(r.Key))
		if r.Offset < below && (r.Value == nil || later[key]) {
			return fmt.Errorf("%s-%d still has %s=%s at offset %d", topic, r.Partition, r.Key, r.Value, r.Offset)
		}
		later[key] = true
	}
	return nil
}

// untilAbandoned repeats each of the steps on a goroutine of its own. None may fail before
// expectFailure is called, and abandon waits for them to end.
func untilAbandoned(t *testing.T, steps ...func(ctx context.Context, turn int) error) (expectFailure, abandon func()) {
	ctx, cancel := context.WithCancel(t.Context())
	healthy, expectFailure := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() {
			for turn, pace := 0, time.Tick(20*time.Millisecond); healthy.Err() == nil; turn++ {
				if err := step(ctx, turn); err != nil && healthy.Err() == nil {
					t.Errorf("the load has failed: %v", err)
					return
				}
				<-pace
			}
		})
	}
	t.Cleanup(running.Wait)
	return expectFailure, func() {
		cancel()
		running.Wait()
	}
}
