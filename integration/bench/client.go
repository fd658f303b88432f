package main

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

// latencyInterval spaces the records whose latency is measured: 5,000 a second.
const latencyInterval = 200 * time.Microsecond

// client measures what an application sees through franz-go. It has no targets,
// since on a small machine the client takes most of the CPU.
func (b *bench) client(t *scope) {
	var produce, consume, latency []*entry
	for _, c := range b.primedContestants(t).brokers() {
		stored := newStream(t, c)
		records, err := stored.flood(harness.Context(t), stored.producer(t), b.turnBytes, harness.Patience)
		t.must("fill a topic of "+c.name, err)
		produce = append(produce, &entry{load: "franz-go produce", server: c, turn: func(t *scope) sample { return b.floodTurn(t, c) }})
		consume = append(consume, &entry{load: "franz-go consume", server: c, turn: func(t *scope) sample { return b.drainTurn(t, stored, records) }})
		latency = append(latency, &entry{load: "franz-go latency", server: c, turn: func(t *scope) sample { return b.latencyTurn(t, c) }})
	}
	rates := slices.Concat(produce, consume)
	b.alternate(t, slices.Concat(rates, latency))
	b.report.rates("Throughput with franz-go", rates)
	b.report.latencies("Latency with franz-go, in ms", latency)
}

func (b *bench) floodTurn(t *scope, c *contestant) sample {
	s := newStream(t, c)
	producer := s.producer(t)
	return b.timed(t, c, func() (int64, error) {
		records, err := s.flood(harness.Context(t), producer, b.turnBytes, b.turn)
		return records * valueBytes, err
	})
}

func (b *bench) drainTurn(t *scope, s stream, records int64) sample {
	return b.timed(t, s.server, func() (int64, error) {
		// A consumer fetches as soon as it is made, so that is timed too.
		return records * valueBytes, s.receive(harness.Context(t), s.consumer(t, 1), 1, records, func(int64) {})
	})
}

// latencyTurn times each record from when it was due, not from when it was sent,
// so that a stall counts against every record that it delays.
func (b *bench) latencyTurn(t *scope, c *contestant) sample {
	s := newStream(t, c)
	producer, consumer := s.producer(t, kgo.ProducerLinger(0)), s.consumer(t, 0)
	t.must("start a consumer of "+c.name, s.receive(harness.Context(t), consumer, 0, 1, func(int64) {}))

	records := int64(b.turn / latencyInterval)
	acknowledged, delivered := make([]time.Duration, records), make([]time.Duration, records)
	measured := b.timed(t, c, func() (int64, error) {
		began := time.Now()
		due := func(offset int64) time.Time { return began.Add(time.Duration(offset) * latencyInterval) }
		both, ctx := errgroup.WithContext(harness.Context(t))
		both.Go(func() error {
			return s.receive(ctx, consumer, 1, records, func(offset int64) { delivered[offset-1] = time.Since(due(offset)) })
		})
		both.Go(func() error {
			_, err := s.send(ctx, producer, 1, func(offset int64) bool {
				sleepUntil(due(offset))
				return offset <= records
			}, func(offset int64) { acknowledged[offset-1] = time.Since(due(offset)) })
			return err
		})
		return records * valueBytes, both.Wait()
	})
	measured.acknowledged, measured.delivered = acknowledged, delivered
	return measured
}
