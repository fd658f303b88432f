package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

const (
	// valueBytes makes a batch's records as many as its kilobytes.
	valueBytes = 1000
	acksAll    = -1
)

// A load is one batch, written to a topic's first partition again and again. It
// costs the client so little that the server sets the pace.
type load struct {
	topic string
	batch record.Batch
	plain int64 // the batch's size before compression
	first int64 // the offset at which the topic ended before

	fetchBytes int64 // that a reader asks for, if not the default
}

// newLoad returns a load of random values, which are not compressed.
func newLoad(topic string, kilobytes int) load {
	random := rand.NewChaCha8([32]byte{})
	return buildLoad(topic, kilobytes, record.None, func() []byte {
		value := make([]byte, valueBytes)
		_, _ = random.Read(value) // it never fails
		return value
	})
}

// newZstdLoad returns a load of events in JSON, which shrink about as real ones do.
func newZstdLoad(topic string, kilobytes int) load {
	random := rand.New(rand.NewPCG(0, 0))
	words := strings.Fields("view click search basket order refund login logout mobile desktop north south east west")
	word := func() string { return words[random.IntN(len(words))] }
	return buildLoad(topic, kilobytes, record.Zstd, func() (value []byte) {
		for len(value) < valueBytes {
			value = fmt.Appendf(value, `{"id":"%016x","user":%d,"event":"%s","page":"/%s/%s","amount":%.2f,"currency":"EUR","accepted":true}`,
				random.Uint64(), random.IntN(100_000), word(), word(), word(), 100*random.Float64())
		}
		return value[:valueBytes]
	})
}

func buildLoad(topic string, kilobytes int, codec record.Codec, value func() []byte) load {
	records, now := make([]record.Record, kilobytes), time.Now().UnixMilli()
	for i := range records {
		records[i] = record.Record{Timestamp: now, Value: value()}
	}
	return load{topic: topic, batch: record.Build(codec, nil, records...), plain: int64(len(record.Build(record.None, nil, records...)))}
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
