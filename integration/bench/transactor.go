package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
)

// A transaction writes to every partition, and each broker leads one.
const (
	transactionPartitions = trioSize
	recordsPerPartition   = 2
	transactionValueBytes = 100
)

// A flow is a protocol for transactions.
type flow string

const (
	version2  flow = "version 2"
	olderFlow flow = "older flow"
)

// versions returns the requests that keep franz-go to a flow.
func (f flow) versions() *kversion.Versions {
	versions := kversion.Stable()
	if f == olderFlow {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	}
	return versions
}

// A team is the transactional producers of one topic.
type team struct {
	server    *trio
	topic     string
	producers []*transactor
	unread    map[int32]kgo.Offset // where the next check begins
}

func newTeam(t *scope, c *trio, f flow, producers int) *team {
	m := &team{server: c, topic: c.nextTopic(), unread: map[int32]kgo.Offset{}}
	c.endpoint.CreateTopic(m.topic, transactionPartitions)
	t.Cleanup(func() {
		if !t.Failed() {
			c.deleteTopic(t, m.topic)
		}
	})
	c.level(t, m.topic)
	for partition := range int32(transactionPartitions) {
		m.unread[partition] = kgo.NewOffset().At(0)
	}
	for i := range producers {
		p := &transactor{index: uint64(i), flow: f, client: c.client(t,
			kgo.TransactionalID(fmt.Sprintf("%s-producer%02d", m.topic, i)), kgo.MaxVersions(f.versions()),
			kgo.DefaultProduceTopic(m.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(time.Second), // until the flush
			kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.MetadataMinAge(retryPause),
		)}
		harness.Eventually(t, c.name+" has loaded its coordinators", func() error {
			_, _, err := p.client.ProducerID(harness.Context(t))
			return err
		})
		m.producers = append(m.producers, p)
	}
	return m
}

// readBack fails unless a read_committed consumer gets what has been committed since the
// last check: all of it, once, in order, and nothing that was aborted.
func (m *team) readBack(t *scope) error {
	consumer := m.server.client(t, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{m.topic: m.unread}))
	var missing uint64
	for _, p := range m.producers {
		for _, read := range p.read {
			missing += p.committed - read
		}
	}
	for ctx := harness.Context(t); missing > 0; {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d committed records are missing: %w", missing, err)
		}
		for r := range fetches.RecordsAll() {
			if err := m.take(r); err != nil {
				return err
			}
			missing--
		}
	}
	return nil
}

func (m *team) take(r *kgo.Record) error {
	if len(r.Key) == 16 && len(r.Value) == transactionValueBytes {
		if index, n := binary.BigEndian.Uint64(r.Key), binary.BigEndian.Uint64(r.Key[8:]); index < uint64(len(m.producers)) {
			if p := m.producers[index]; n == p.read[r.Partition] && n < p.committed {
				p.read[r.Partition]++
				m.unread[r.Partition] = kgo.NewOffset().At(r.Offset + 1)
				return nil
			}
		}
	}
	return fmt.Errorf("the record at offset %d of partition %d, with key %x, is aborted, repeated or out of order", r.Offset, r.Partition, r.Key)
}

// A transactor is one producer. A record's key is its index, and how many of its
// committed records come before in the partition.
type transactor struct {
	client *kgo.Client
	flow   flow
	index  uint64

	committed uint64 // records, in each partition
	read      [transactionPartitions]uint64
}

// write begins a transaction, and returns once its records are acknowledged.
func (p *transactor) write(ctx context.Context, first uint64) error {
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	promise, value := kgo.AbortingFirstErrPromise(p.client), make([]byte, transactionValueBytes)
	for n := range uint64(recordsPerPartition) {
		key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.index), first+n)
		for partition := range int32(transactionPartitions) {
			p.client.Produce(ctx, &kgo.Record{Partition: partition, Key: key, Value: value}, promise.Promise())
		}
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	return promise.Err()
}

// abort opens the connections, gives the check something to leave out, and confirms
// the flow: only in version 2 does the end of a transaction change the epoch.
func (p *transactor) abort(ctx context.Context) error {
	const neverCommitted = 1 << 62
	if err := p.write(ctx, neverCommitted); err != nil {
		return err
	}
	_, before, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryAbort); err != nil {
		return err
	}
	_, after, err := p.client.ProducerID(ctx)
	if err == nil && (after != before) != (p.flow == version2) {
		err = fmt.Errorf("the epoch went from %d to %d, so this is not the flow %q", before, after, p.flow)
	}
	return err
}

// commitUntil commits at least one transaction, and adds the latencies to s.
func (p *transactor) commitUntil(ctx context.Context, until time.Time, s *sample) error {
	for began := time.Now(); len(s.whole) == 0 || began.Before(until); began = time.Now() {
		if err := p.write(ctx, p.committed); err != nil {
			return err
		}
		written := time.Now()
		if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
		s.committing, s.whole = append(s.committing, time.Since(written)), append(s.whole, time.Since(began))
		p.committed += recordsPerPartition
	}
	return nil
}
