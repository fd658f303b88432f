package api

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
)

const (
	// maxFlaws is where an answer stops naming bad records: a compressed batch brings a
	// thousand in a few bytes each, and each takes about flawBytes.
	maxFlaws  = 10_000
	flawBytes = 256

	// maxPooledItems keeps one wide request from setting the size of a pooled answer.
	maxPooledItems = 4096
)

// produced is the answer to a produce request. Answers are pooled, with their
// slices, since a broker makes one for every batch that it takes.
type produced struct {
	handler  *Handler
	listener string
	host     string
	resp     kmsg.ProduceResponse
	silent   bool  // acks=0: no response is sent
	err      error // of the last partition that failed
	flaws    int   // records that the answer names
	waits    []produceWait
	settled  int       // how many of the waits are over
	deadline time.Time // for the waits
}

// A produceWait is an append that cannot be acknowledged yet.
type produceWait struct {
	partition *replica.Partition
	appended  replica.Appended
	out       *kmsg.ProduceResponseTopicPartition
}

var producedPool = sync.Pool{New: func() any { return new(produced) }}

// newProduced returns an answer in the shape of req, with every offset at -1.
func newProduced(req *kmsg.ProduceRequest) *produced {
	a := producedPool.Get().(*produced)
	a.resp.Version, a.silent = req.Version, req.Acks == 0
	a.resp.Topics = resize(a.resp.Topics, len(req.Topics))
	for i := range req.Topics {
		in, out := &req.Topics[i], &a.resp.Topics[i]
		out.Topic, out.TopicID = in.Topic, in.TopicID
		out.Partitions = resize(out.Partitions, len(in.Partitions))
		for j := range in.Partitions {
			out.Partitions[j] = kmsg.NewProduceResponseTopicPartition()
			out.Partitions[j].Partition, out.Partitions[j].BaseOffset = in.Partitions[j].Partition, -1
		}
	}
	return a
}

// resize returns n elements, reusing those of s as they are.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func acknowledge(out *kmsg.ProduceResponseTopicPartition, appended replica.Appended) {
	out.BaseOffset, out.LogAppendTime, out.LogStartOffset = appended.BaseOffset, appended.LogAppendTime, appended.LogStart
}

func (a *produced) fail(out *kmsg.ProduceResponseTopicPartition, err error) {
	a.err = err
	a.handler.refusals.Note(overExpansion(err), a.host)
	kind := kafkaError(err, kerr.KafkaStorageError)
	if kind == kerr.KafkaStorageError && a.resp.Version < produceStorageError {
		kind = kerr.NotLeaderForPartition // which older clients know to retry
	}
	out.ErrorCode, out.ErrorMessage = kind.Code, message(err)
	if rejection, ok := errors.AsType[*record.Rejection](err); ok && a.flaws < maxFlaws {
		a.flaws += len(rejection.Flaws)
		for _, f := range rejection.Flaws {
			out.ErrorRecords = append(out.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: f.Index, ErrorMessage: message(f.Err)})
		}
	}
}

// overExpansion names the limit, if err is the refusal of a batch that expands too far.
func overExpansion(err error) error {
	switch {
	case errors.Is(err, record.ErrBatchExpands):
		return limit.DecompressedBatch.Exceeded(err)
	case errors.Is(err, record.ErrRecordExpands):
		return limit.DecompressedRecord.Exceeded(err)
	}
	return err
}

// Pending looks again, as one fetch of a follower often settles several requests. Their
// answers then need no timer, and share one write.
func (a *produced) Pending() bool {
	for ; a.settled < len(a.waits); a.settled++ {
		w := &a.waits[a.settled]
		if !w.partition.Ready(w.appended) {
			return true
		}
		acknowledge(w.out, w.appended)
	}
	return false
}

func (a *produced) Await(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	for _, w := range a.waits[a.settled:] {
		if err := w.partition.Await(ctx, w.appended); err != nil {
			a.fail(w.out, err)
		} else {
			acknowledge(w.out, w.appended)
		}
	}
}

// Throttle implements server.Throttler. With acks=0 the pause is all that the client gets.
func (a *produced) Throttle() time.Duration {
	return time.Duration(a.resp.ThrottleMillis) * time.Millisecond
}

func (a *produced) Failed() bool { return a.err != nil }

func (a *produced) Send(w *protocol.Writer, to protocol.Header) (err error) {
	if a.Failed() && a.resp.Version >= produceHints {
		// Only now: an append that waited may have failed because the leader changed.
		a.handler.newHints(a.listener).addToProduce(&a.resp)
	}
	pooled := a.flaws == 0 && a.items() <= maxPooledItems
	if !a.silent && !pooled {
		return w.Write(to, &a.resp) // A client that is slow to read then holds only the encoding.
	}
	if !a.silent {
		err = w.Write(to, &a.resp)
	}
	clear(a.waits)
	a.handler, a.waits, a.settled, a.err, a.resp.Brokers = nil, a.waits[:0], 0, nil, nil
	if pooled {
		producedPool.Put(a)
	}
	return err
}

// items counts the topics and partitions that the answer has room for.
func (a *produced) items() int {
	n := cap(a.resp.Topics)
	for i := range a.resp.Topics {
		n += cap(a.resp.Topics[i].Partitions)
	}
	return n
}
