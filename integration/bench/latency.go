package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// latencyInterval spaces the records whose latency is measured: 2,000 a second.
	latencyInterval = 500 * time.Microsecond
	// latencyTurns lengthens a turn, so that its p99 rests on sixty records.
	latencyTurns = 4
	// latencyThreads gives each of this program's busy goroutines a thread. Otherwise
	// their waits for each other would be measured as the broker's.
	latencyThreads = 16
)

var latencies = []figure{acknowledgement(50), acknowledgement(99), delivery(50), delivery(99)}

func (b *bench) latency(t *scope) {
	b.compareLatency(t, "Produce to consume", 0.5, b.primedContestants(t).brokers()...)
}

func (b *bench) replicatedLatency(t *scope) {
	trios := b.primedTrios(t)
	b.compareLatency(t, "Three brokers, produce to consume", 0.25, &trios[0].contestant, &trios[1].contestant)
}

// compareLatency keeps one topic and one pair of clients for each server: a JVM that
// meets new ones compiles again, which no steady application would see.
func (b *bench) compareLatency(t *scope, name string, target float64, firnAndKafka ...*contestant) {
	var entries []*entry
	for _, c := range firnAndKafka {
		p := newProbe(t, c)
		entries = append(entries, &entry{load: name, server: c, turn: func(t *scope) sample {
			t.must("settle the machine", settle(b.dir, 0))
			return p.run(t, latencyTurns*b.turn)
		}})
	}
	b.alternate(t, entries)
	b.report.figures(name, entries, latencies...)
	b.report.wantOf(entries[0], delivery(99), atMost(target), entries[1])
}

// A probe is a real producer that writes at a steady pace, and a consumer that follows it.
type probe struct {
	stream
	writer, follower *kgo.Client
	next             int64 // offset
}

func newProbe(t *scope, c *contestant) *probe {
	s := newStream(t, c)
	p := &probe{stream: s, writer: s.producer(t, kgo.ProducerLinger(0)), follower: s.consumer(t, 0), next: 1}
	t.must("start a consumer of "+c.name, s.receive(harness.Context(t), p.follower, 0, 1, func(int64) {}))
	return p
}

// run times each record from when it was due, not from when it was sent, so that a
// stall counts against every record that it delays.
func (p *probe) run(t *scope, span time.Duration) sample {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(latencyThreads))
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // The clients' pauses are no broker's.
	records := int64(span / latencyInterval)
	acknowledged, delivered := make([]time.Duration, records), make([]time.Duration, records)
	s := p.server.timed(t, func() (int64, error) {
		return records * valueBytes, p.pace(harness.Context(t), acknowledged, delivered)
	})
	p.next += records
	s.acknowledged, s.delivered = acknowledged, delivered
	return s
}

func (p *probe) pace(ctx context.Context, acknowledged, delivered []time.Duration) error {
	records, began := int64(len(delivered)), time.Now()
	due := func(offset int64) time.Time { return began.Add(time.Duration(offset-p.next+1) * latencyInterval) }
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		return p.receive(ctx, p.follower, p.next, records, func(offset int64) { delivered[offset-p.next] = time.Since(due(offset)) })
	})
	both.Go(func() error {
		_, err := p.send(ctx, p.writer, p.next, func(offset int64) bool {
			sleepUntil(due(offset))
			return offset < p.next+records
		}, func(offset int64) { acknowledged[offset-p.next] = time.Since(due(offset)) })
		return err
	})
	return both.Wait()
}
