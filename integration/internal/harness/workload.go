package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Pace is how fast a workload writes to each partition. Unpaced, it would close
// segments faster than any store takes them.
type Pace struct {
	Every time.Duration // between records; 20 ms if zero
	Size  int           // of a value; 200 if zero
}

// window is how many of a partition's records may be unanswered. A partition
// that is stalled skips its turn, and so holds up no other.
const window = 50

// Workload is a producer that writes to a ledger's topic through any fault, and a
// consumer that follows it. An error that either client gives up on fails the test.
type Workload struct {
	Ledger *Ledger

	t                  T
	producer, consumer *kgo.Client
	stop               context.CancelFunc
	running            sync.WaitGroup
	failure            atomic.Pointer[error] // the first
	consumed           atomic.Int64

	// These belong to the consumer's goroutine while it runs.
	audit *Audit
	next  Offsets
}

// StartWorkload starts a workload. Its producer is idempotent, with acks=all,
// unless opts say otherwise. Its consumer begins at offset 0.
func (e *Endpoint) StartWorkload(ledger *Ledger, pace Pace, opts ...kgo.Opt) *Workload {
	e.t.Helper()
	w := &Workload{Ledger: ledger, t: e.t, next: ledger.Start()}
	w.producer = e.Client(append([]kgo.Opt{kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected()}, opts...)...)
	w.consumer, w.audit = e.Consumer(ledger.Topic, w.next), ledger.Audit(w.next)
	var ctx context.Context
	ctx, w.stop = context.WithCancel(e.t.Context())
	w.running.Go(func() { w.produce(ctx, pace) })
	w.running.Go(func() { w.consume(ctx) })
	e.t.Cleanup(func() {
		w.stop()
		w.running.Wait()
	})
	return w
}

func (w *Workload) produce(ctx context.Context, pace Pace) {
	unanswered := make([]atomic.Int32, len(w.Ledger.Start()))
	settle := func(r *kgo.Record, err error) {
		unanswered[r.Partition].Add(-1)
		if w.Ledger.Settle(r, err); err != nil {
			w.fail(fmt.Errorf("produce to partition %d of %s: %w", r.Partition, r.Topic, err))
		}
	}
	tick := time.NewTicker(cmp.Or(pace.Every, 20*time.Millisecond))
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		for partition := range unanswered {
			if unanswered[partition].Load() < window {
				unanswered[partition].Add(1)
				w.producer.Produce(w.t.Context(), w.Ledger.Next(int32(partition), cmp.Or(pace.Size, 200)), settle)
			}
		}
	}
}

func (w *Workload) consume(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := w.consumer.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			w.audit.Observe(r)
			w.next[r.Partition] = r.Offset + 1
			w.consumed.Add(1)
		}
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			w.fail(fmt.Errorf("follow %s at %v: %w", w.Ledger.Topic, w.next, err))
			return
		}
	}
}

func (w *Workload) fail(err error) {
	if w.t.Context().Err() == nil && w.failure.CompareAndSwap(nil, &err) {
		w.t.Errorf("%v", err)
	}
}

// Consumed returns how many records the consumer has read so far.
func (w *Workload) Consumed() int64 { return w.consumed.Load() }

// AwaitReads waits until the consumer has read one more record.
func (w *Workload) AwaitReads() {
	w.t.Helper()
	before := w.Consumed()
	w.await(w.Ledger.Topic+" is read", func() error {
		if w.Consumed() == before {
			return fmt.Errorf("the consumer stays at %d records", before)
		}
		return nil
	})
}

// await is Eventually, but gives up once the workload has.
func (w *Workload) await(what string, check func() error) {
	w.t.Helper()
	Eventually(w.t, what, func() error {
		if w.failure.Load() != nil {
			w.t.Fatalf("the workload on %s has failed", w.Ledger.Topic)
		}
		return check()
	})
}

// AwaitWrites waits until every partition, or each of those given, has
// acknowledged a record that was made after the call.
func (w *Workload) AwaitWrites(partitions ...int32) {
	w.t.Helper()
	made := w.Ledger.made()
	if len(partitions) == 0 {
		for partition := range made {
			partitions = append(partitions, int32(partition))
		}
	}
	w.await(w.Ledger.Topic+" takes writes", func() error {
		var stalled []int32
		for _, partition := range partitions {
			if !w.Ledger.acknowledgedSince(partition, made[partition]) {
				stalled = append(stalled, partition)
			}
		}
		if len(stalled) > 0 {
			return fmt.Errorf("partitions %v do not", stalled)
		}
		return nil
	})
}

// Finish stops the workload. Every record must be acknowledged in the end, and
// the consumer must have seen each once, in order, at its acknowledged offset.
func (w *Workload) Finish() {
	w.t.Helper()
	w.stop()
	w.running.Wait()
	defer w.producer.Close()
	defer w.consumer.Close()
	must(w.t, "produce to "+w.Ledger.Topic, w.producer.Flush(Context(w.t)))
	drained := Drain(w.t.Context(), w.consumer, w.next, w.Ledger.End(), w.audit.Observe)
	must(w.t, "follow "+w.Ledger.Topic, errors.Join(drained, w.audit.Err()))
}
