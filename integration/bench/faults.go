package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	failoverTarget = 4 * time.Second
	shutdownTarget = 200 * time.Millisecond

	// Each partition gets a record at every beat.
	faultPartitions = 50
	faultBeat       = 10 * time.Millisecond
	faultValueBytes = 100

	// retryPause is the client's backoff, and the least time between its requests
	// for metadata. Its defaults, 250 ms and 5 s, would be most of what is measured.
	retryPause = 20 * time.Millisecond
)

func (b *bench) failover(t *scope) {
	b.faults(t, "Failover", "Writes resume after a leader's kill -9", syscall.SIGKILL, failoverTarget)
}

func (b *bench) shutdown(t *scope) {
	b.faults(t, "Controlled shutdown", "Longest stall in a controlled shutdown", syscall.SIGTERM, shutdownTarget)
}

func (b *bench) faults(t *scope, title, event string, sig syscall.Signal, target time.Duration) {
	topic := fmt.Sprint("signal", int(sig))
	trios := b.trios()
	var entries []*entry
	var ledgers []*harness.Ledger
	for _, c := range trios {
		ledger := c.endpoint.NewTopic(topic, faultPartitions)
		c.level(t, topic)
		ledgers = append(ledgers, ledger)
		entries = append(entries, &entry{load: event, server: &c.contestant, turn: func(t *scope) sample { return b.faultTurn(t, c, ledger, sig) }})
	}
	b.alternateFew(t, entries)
	for i, c := range trios {
		c.endpoint.Verify(ledgers[i])
		c.deleteTopic(t, topic)
	}
	b.report.figures(title, entries, seconds)
	b.report.want(entries[0], seconds, atMost(target.Seconds()))
}

// faultTurn signals a broker, which leads a third of the partitions, and measures
// the longest that any record then waits. It leaves the cluster level again.
func (b *bench) faultTurn(t *scope, c *trio, ledger *harness.Ledger, sig syscall.Signal) sample {
	victim := c.victim()
	t.must("settle the machine", settle(b.dir, 0))
	p := newPulse(t, c, ledger)
	p.beatUntilAnswered()
	p.beatFor(b.turn)

	p.longest.Store(0)
	victim.Process().Signal(sig)
	p.beatUntil(func() bool { return !victim.Process().Running() })
	p.beatUntilAnswered()
	p.finish()

	// A JVM reports the signal that it obeyed as a shell would.
	if result := victim.Wait(); result.Code > 0 && result.Code != 128+int(sig) {
		t.Fatalf("a broker of %s exited with %d:\n%s", c.name, result.Code, result.Stderr)
	}
	c.start(victim)
	c.level(t, ledger.Topic)
	return sample{elapsed: time.Duration(p.longest.Load())}
}

// A pulse is a real client that writes to every partition at a steady beat.
type pulse struct {
	t        *scope
	ctx      context.Context
	producer *kgo.Client
	ledger   *harness.Ledger
	due      time.Time // of the next beat
	open     sync.WaitGroup
	longest  atomic.Int64 // nanoseconds from when a record was due to its acknowledgement
}

func newPulse(t *scope, c *trio, ledger *harness.Ledger) *pulse {
	producer := c.endpoint.Client(
		kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.MetadataMinAge(retryPause),
		// These are franz-go's defaults, which the harness shortens for Firn's clusters.
		kgo.RequestTimeoutOverhead(10*time.Second), kgo.ProduceRequestTimeout(10*time.Second),
	)
	t.Cleanup(producer.Close)
	return &pulse{t: t, ctx: harness.Context(t), producer: producer, ledger: ledger, due: time.Now()}
}

// beat sends each partition a record, and returns a count of those unanswered.
func (p *pulse) beat() *atomic.Int32 {
	p.t.must("keep writing to "+p.ledger.Topic, p.ctx.Err())
	due, unanswered := p.due, new(atomic.Int32)
	p.due = due.Add(faultBeat)
	sleepUntil(due)
	unanswered.Store(faultPartitions)
	p.open.Add(faultPartitions)
	for partition := range int32(faultPartitions) {
		// franz-go calls promises one at a time.
		p.producer.Produce(p.ctx, p.ledger.Next(partition, faultValueBytes), func(r *kgo.Record, err error) {
			defer p.open.Done()
			if p.ledger.Settle(r, err); err != nil && !p.t.Failed() {
				p.t.Errorf("produce to partition %d of %s: %v", partition, r.Topic, err)
			}
			if wait := int64(time.Since(due)); wait > p.longest.Load() {
				p.longest.Store(wait)
			}
			unanswered.Add(-1)
		})
	}
	return unanswered
}

func (p *pulse) beatUntil(done func() bool) {
	for !done() {
		p.beat()
	}
}

func (p *pulse) beatFor(span time.Duration) {
	end := time.Now().Add(span)
	p.beatUntil(func() bool { return p.due.After(end) })
}

// beatUntilAnswered goes on until every partition has acknowledged a new record.
func (p *pulse) beatUntilAnswered() {
	unanswered := p.beat()
	p.beatUntil(func() bool { return unanswered.Load() == 0 })
}

func (p *pulse) finish() {
	p.t.must("finish writing to "+p.ledger.Topic, p.producer.Flush(p.ctx))
	p.open.Wait()
}
