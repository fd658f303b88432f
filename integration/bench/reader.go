package main

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

const (
	// fetchBytes is what Kafka's consumer asks of a partition by default.
	fetchBytes = mib

	checksumAt = 17 // in a batch
)

// A reader fetches what a load has written, and checks each batch's offset and checksum.
// It counts in batches.
type reader struct {
	load
	wire     *wire
	batches  int64 // that the topic must hold
	perFetch int64

	req  *kmsg.FetchRequest
	resp *kmsg.FetchResponse
}

func (l load) reader(w *wire, batches int64) *reader {
	r := &reader{
		load: l, wire: w, batches: batches, perFetch: max(1, cmp.Or(l.fetchBytes, fetchBytes)/int64(len(l.batch))),
		req: kmsg.NewPtrFetchRequest(), resp: &kmsg.FetchResponse{Version: fetchVersion},
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.PartitionMaxBytes = int32(l.bytes(r.perFetch))
	r.req.Version, r.req.MaxWaitMillis, r.req.MinBytes = fetchVersion, 500, 1
	r.req.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return r
}

// consume reads the topic, which must hold just so many batches.
//
// It keeps depth fetches in flight. Above one it must foresee where each will
// end, so every answer has to be full, as those from a local segment are.
func (l load) consume(w *wire, batches int64, depth int) error {
	r := l.reader(w, batches)
	var got, asked int64
	for open := 0; got < batches || open > 0; open-- {
		if open == 0 {
			asked = got
		}
		for ; open < depth && asked < batches; open, asked = open+1, asked+r.perFetch {
			if err := r.ask(asked); err != nil {
				return err
			}
		}
		n, err := r.take(got)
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

// fetch asks until it gets some batches from first on, and returns how many.
func (r *reader) fetch(first int64) (n int64, err error) {
	for n == 0 && err == nil {
		if err = r.ask(first); err == nil {
			n, err = r.take(first)
		}
	}
	return n, err
}

func (r *reader) ask(first int64) error {
	r.req.Topics[0].Partitions[0].FetchOffset = r.offset(first)
	_, err := r.wire.Write(encode(r.req))
	return err
}

// take counts the batches of the next answer, which should start with first.
func (r *reader) take(first int64) (n int64, err error) {
	resp := r.resp
	if err := r.wire.receive(resp); err != nil {
		return 0, err
	}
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
	if end := r.offset(r.batches); p.HighWatermark != end {
		return 0, fmt.Errorf("the log ends at %d, not at %d", p.HighWatermark, end)
	}
	// A server may end an answer with part of a batch.
	for rest := p.RecordBatches; len(rest) >= len(r.batch); rest, n = rest[len(r.batch):], n+1 {
		batch, offset := record.Batch(rest[:len(r.batch)]), r.offset(first+n)
		if batch.BaseOffset() != offset {
			return n, fmt.Errorf("the batch at offset %d came in place of the one at %d", batch.BaseOffset(), offset)
		}
		if err := batch.Verify(); err != nil {
			return n, fmt.Errorf("at offset %d: %w", offset, err)
		}
		if !bytes.Equal(batch[checksumAt:record.HeaderSize], r.batch[checksumAt:record.HeaderSize]) {
			return n, fmt.Errorf("the batch at offset %d is not the one that was sent", offset)
		}
	}
	return n, nil
}
