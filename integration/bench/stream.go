package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// A stream is a topic that a real client writes and reads. Each record's key is
// the offset at which it belongs. The record at offset 0 only opens the
// producer's connection, and is never measured.
type stream struct {
	server *contestant
	topic  string
	value  []byte
}

func newStream(t *scope, c *contestant) stream {
	return stream{server: c, topic: c.newTopic(t), value: make([]byte, valueBytes)}
}

// client has franz-go's defaults, except that it does not compress.
func (c *contestant) client(t *scope, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.addr), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	t.must("make a client", err)
	t.Cleanup(client.Close)
	return client
}

// producer returns a client that has written the record at offset 0.
func (s stream) producer(t *scope, opts ...kgo.Opt) *kgo.Client {
	client := s.server.client(t, opts...)
	_, err := s.send(harness.Context(t), client, 0, func(offset int64) bool { return offset == 0 }, func(int64) {})
	t.must("start a producer to "+s.server.name, err)
	return client
}

func (s stream) consumer(t *scope, from int64) *kgo.Client {
	return s.server.client(t, kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: {0: kgo.NewOffset().At(from)}}))
}

// flood sends records from offset 1 on, until it has sent so many bytes or for so long.
func (s stream) flood(ctx context.Context, producer *kgo.Client, size int64, span time.Duration) (records int64, err error) {
	began := time.Now()
	return s.send(ctx, producer, 1, func(offset int64) bool {
		return offset == 1 || offset*valueBytes <= size && time.Since(began) < span
	}, func(int64) {})
}

// send produces the record for each offset that more admits, and returns when all
// have been acknowledged.
func (s stream) send(ctx context.Context, producer *kgo.Client, from int64, more func(offset int64) bool, acknowledged func(offset int64)) (records int64, err error) {
	var open sync.WaitGroup
	var first error // franz-go calls promises one at a time
	promise := func(r *kgo.Record, err error) {
		defer open.Done()
		if first = cmp.Or(first, err, checkPlace(r, r.Offset)); first == nil {
			acknowledged(r.Offset)
		}
	}
	for ; ctx.Err() == nil && more(from+records); records++ {
		open.Add(1)
		key := binary.BigEndian.AppendUint64(nil, uint64(from+records))
		producer.Produce(ctx, &kgo.Record{Topic: s.topic, Key: key, Value: s.value}, promise)
	}
	if err := cmp.Or(producer.Flush(ctx), ctx.Err()); err != nil {
		return records, err
	}
	open.Wait()
	return records, first
}

// receive consumes so many records. franz-go verifies the checksums.
func (s stream) receive(ctx context.Context, consumer *kgo.Client, from, records int64, delivered func(offset int64)) error {
	for next, end := from, from+records; next < end; {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if next == end {
				return fmt.Errorf("the record at offset %d was never sent", r.Offset)
			}
			if err := checkPlace(r, next); err != nil {
				return err
			}
			delivered(next)
			next++
		}
	}
	return nil
}

func checkPlace(r *kgo.Record, offset int64) error {
	if r.Offset != offset || len(r.Key) != 8 || int64(binary.BigEndian.Uint64(r.Key)) != offset || len(r.Value) != valueBytes {
		return fmt.Errorf("in place of record %d is one at offset %d with key %x and %d bytes", offset, r.Offset, r.Key, len(r.Value))
	}
	return nil
}
