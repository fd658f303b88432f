package harness

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Consumer returns a client that reads a topic's partitions from exact offsets.
func (e *Endpoint) Consumer(topic string, from Offsets, opts ...kgo.Opt) *kgo.Client {
	e.t.Helper()
	assigned := map[int32]kgo.Offset{}
	for partition, offset := range from {
		assigned[partition] = kgo.NoResetOffset().At(offset)
	}
	consume := kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: assigned})
	return e.Client(append([]kgo.Opt{consume}, opts...)...)
}

// Drain passes a consumer's records to visit until every partition has got from
// its offset in from to its offset in end, which is exclusive. It fails on any
// error that the client reports, and when no record comes for Patience. It may
// run on any goroutine.
func Drain(ctx context.Context, consumer *kgo.Client, from, end Offsets, visit func(*kgo.Record)) error {
	next := maps.Clone(from)
	maps.DeleteFunc(next, func(partition int32, offset int64) bool { return offset >= end[partition] })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(Patience, cancel)
	defer stalled.Stop()
	for len(next) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("at offsets %v, on the way to %v: %w", next, end, err)
		}
		if !fetches.Empty() {
			stalled.Reset(Patience)
		}
		for r := range fetches.RecordsAll() {
			visit(r)
			if next[r.Partition] = r.Offset + 1; r.Offset+1 >= end[r.Partition] {
				delete(next, r.Partition)
			}
		}
	}
	return nil
}

// Scan passes visit a topic's records from the given offsets to its present end.
func (e *Endpoint) Scan(topic string, from Offsets, visit func(*kgo.Record), opts ...kgo.Opt) {
	e.t.Helper()
	end := e.Offsets(topic, Latest)
	consumer := e.Consumer(topic, from, opts...)
	defer consumer.Close()
	must(e.t, "consume "+topic, Drain(e.t.Context(), consumer, from, end, visit))
}

// ReadAll returns a topic's records from its log start to its present end.
func (e *Endpoint) ReadAll(topic string, opts ...kgo.Opt) []*kgo.Record {
	e.t.Helper()
	var records []*kgo.Record
	e.Scan(topic, e.Offsets(topic, Earliest), func(r *kgo.Record) { records = append(records, r) }, opts...)
	return records
}

// Verify reads the ledger's topic from offset 0 and fails the test unless it
// holds what the ledger says.
func (e *Endpoint) Verify(l *Ledger, opts ...kgo.Opt) {
	e.t.Helper()
	e.VerifyFrom(l, l.Start(), opts...)
}

// VerifyFrom is Verify for the given partitions, from the given offsets.
func (e *Endpoint) VerifyFrom(l *Ledger, from Offsets, opts ...kgo.Opt) {
	e.t.Helper()
	audit := l.Audit(from)
	e.Scan(l.Topic, from, audit.Observe, opts...)
	must(e.t, "verify "+l.Topic, audit.Err())
}
