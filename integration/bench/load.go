package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

const (
	// valueBytes makes a batch's records as many as its kilobytes.
	valueBytes = 1000
	// fetchBytes is what Kafka's consumer asks of a partition by default.
	fetchBytes = mib

	checksumAt = 17 // in a batch

	acksAll = -1
)

// A load is one batch, written to a topic's first partition again and again. It
// costs the client so little that the server sets the pace.
type load struct {
	topic string
	batch record.Batch
	first int64 // the offset at which the topic ended before
}

func newLoad(topic string, kilobytes int) load {
	random, now := rand.NewChaCha8([32]byte{}), time.Now().UnixMilli()
	records := make([]record.Record, kilobytes)
	for i := range records {
		records[i] = record.Record{Timestamp: now, Value: make([]byte, valueBytes)}
		_, _ = random.Read(records[i].Value) // it never fails
	}
	return load{topic: topic, batch: record.Build(record.None, nil, records...)}
}

func (l load) bytes(batches int64) int64 { return batches * int64(len(l.batch)) }

// offset returns where a batch starts, counting batches from 0.
func (l load) offset(batch int64) int64 { return l.first + batch*int64(l.batch.Count()) }

// fill writes at least so many bytes to the topic.
func (l load) fill(w *wire, size int64) (batches int64, err error) {
	return l.produce(w, size, math.MaxInt64)
}

// produce writes to the topic until it has sent so many bytes or for so
// long, and checks the offset of every acknowledgement.
func (l load) produce(w *wire, size int64, span time.Duration) (batches int64, err error) {
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks, req.TimeoutMillis = produceVersion, acksAll, 30_000
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: l.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: l.batch}}}}
	frame, resp := encode(req), &kmsg.ProduceResponse{Version: produceVersion}

	for sent, began := int64(0), time.Now(); ; batches++ {
		for ; sent < batches+inFlight && l.bytes(sent) < size && (sent == 0 || time.Since(began) < span); sent++ {
			if _, err := w.Write(frame); err != nil {
				return batches, err
			}
		}
		if batches == sent {
			return batches, nil
		}
		if err := w.receive(resp); err != nil {
			return batches, err
		}
		if err := checkAcknowledged(resp, l.offset(batches)); err != nil {
			return batches, err
		}
	}
}

var errShape = errors.New("the answer is not for one partition")

func checkAcknowledged(resp *kmsg.ProduceResponse, offset int64) error {
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errShape
	}
	p := &resp.Topics[0].Partitions[0]
	if p.ErrorCode != 0 {
		return kerr.ErrorForCode(p.ErrorCode)
	}
	if p.BaseOffset != offset {
		return fmt.Errorf("the batch for offset %d was acknowledged at %d", offset, p.BaseOffset)
	}
	return nil
}

// consume reads the topic, which must hold just so many batches, and checks each
// one's offset and checksum.
//
// It keeps depth fetches in flight. Above one it must foresee where each will
// end, so every answer has to be full, as those from a local segment are.
func (l load) consume(w *wire, batches int64, depth int) error {
	perFetch := max(1, fetchBytes/int64(len(l.batch)))
	req, resp := kmsg.NewPtrFetchRequest(), &kmsg.FetchResponse{Version: fetchVersion}
	req.Version, req.MaxWaitMillis, req.MinBytes = fetchVersion, 500, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}}}
	wanted := &req.Topics[0].Partitions[0]
	wanted.PartitionMaxBytes = int32(l.bytes(perFetch))

	var got, asked int64 // batches
	for open := 0; got < batches || open > 0; open-- {
		if open == 0 {
			asked = got
		}
		for ; open < depth && asked < batches; open, asked = open+1, asked+perFetch {
			wanted.FetchOffset = l.offset(asked)
			if _, err := w.Write(encode(req)); err != nil {
				return err
			}
		}
		if err := w.receive(resp); err != nil {
			return err
		}
		n, err := l.checkFetched(resp, got, batches)
		if err != nil {
			return err
		}
		got += n
	}
	return nil
}

// reread consumes a local topic again and again, for at least so long.
func (l load) reread(w *wire, batches int64, span time.Duration) (size int64, err error) {
	for began := time.Now(); err == nil && (size == 0 || time.Since(began) < span); size += l.bytes(batches) {
		err = l.consume(w, batches, inFlight)
	}
	return size, err
}

// checkFetched counts the batches of an answer, which should start with the
// topic's batch number first.
func (l load) checkFetched(resp *kmsg.FetchResponse, first, batches int64) (n int64, err error) {
	if resp.ErrorCode != 0 {
		return 0, kerr.ErrorForCode(resp.ErrorCode)
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return 0, errShape
	}
	p := &resp.Topics[0].Partitions[0]
	if p.ErrorCode != 0 {
		return 0, kerr.ErrorForCode(p.ErrorCode)
	}
	if end := l.offset(batches); p.HighWatermark != end {
		return 0, fmt.Errorf("the log ends at %d, not at %d", p.HighWatermark, end)
	}
	// A server may end an answer with part of a batch.
	for rest := p.RecordBatches; len(rest) >= len(l.batch); rest, n = rest[len(l.batch):], n+1 {
		batch, offset := record.Batch(rest[:len(l.batch)]), l.offset(first+n)
		if batch.BaseOffset() != offset {
			return n, fmt.Errorf("the batch at offset %d came in place of the one at %d", batch.BaseOffset(), offset)
		}
		if err := batch.Verify(); err != nil {
			return n, fmt.Errorf("at offset %d: %w", offset, err)
		}
		if !bytes.Equal(batch[checksumAt:record.HeaderSize], l.batch[checksumAt:record.HeaderSize]) {
			return n, fmt.Errorf("the batch at offset %d is not the one that was sent", offset)
		}
	}
	return n, nil
}
