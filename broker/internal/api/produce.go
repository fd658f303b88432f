// Produce, versions 3 to 13. Versions 0 to 2 are listed and refused.

package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
)

// The first versions of Produce with each feature.
const (
	produceBatches      = 3
	produceStorageError = 4
	produceZstd         = 7
	produceTopicIDs     = 13
)

// produce appends each partition's batch in the order of the request.
func (h *Handler) produce(_ context.Context, r server.Request) (server.Answer, error) {
	req := r.Body.(*kmsg.ProduceRequest)
	refusal := checkProduce(req)
	keepLastBatches(req)
	a := newProduced(req)
	a.handler, a.listener = h, r.Listener
	for i := range req.Topics {
		topic := &req.Topics[i]
		topic.Topic = producedTopic(h.replicas.Image(), req, topic)
		for j := range topic.Partitions {
			out := &a.resp.Topics[i].Partitions[j]
			if refusal != nil {
				a.fail(out, refusal)
				continue
			}
			p, appended, err := h.appendBatch(req, topic, &topic.Partitions[j])
			switch {
			case err != nil:
				a.fail(out, err)
				if p != nil && tellsLogStart(err) {
					out.LogStartOffset = p.LogStart()
				}
			case appended.Pending && !a.silent:
				a.waits = append(a.waits, produceWait{p, appended, out})
			default:
				acknowledge(out, appended)
			}
		}
	}
	if a.silent && a.err != nil {
		// Nothing else makes such a producer refresh its metadata.
		return nil, fmt.Errorf("produce with acks=0: %w", a.err)
	}
	if a.Pending() {
		a.deadline = time.Now().Add(timeout(req.TimeoutMillis))
	}
	return a, nil
}

// keepLastBatches leaves a request one batch for each partition. As in Kafka, that
// is the last, and the others are neither appended nor answered.
func keepLastBatches(req *kmsg.ProduceRequest) {
	if len(req.Topics) == 1 && len(req.Topics[0].Partitions) == 1 {
		return
	}
	type key struct {
		name      string
		id        meta.TopicID
		partition int32
	}
	left := map[key]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			left[key{t.Topic, t.TopicID, p.Partition}]++
		}
	}
	for i := range req.Topics {
		t := &req.Topics[i]
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool {
			k := key{t.Topic, t.TopicID, p.Partition}
			left[k]--
			return left[k] > 0
		})
	}
}

// producedTopic returns a topic's name, even from the versions that give its id.
func producedTopic(im *meta.Image, req *kmsg.ProduceRequest, topic *kmsg.ProduceRequestTopic) string {
	if req.Version >= produceTopicIDs {
		if t := im.TopicByID(topic.TopicID); t != nil {
			return t.Name
		}
	}
	return topic.Topic
}

// appendBatch looks for faults in Kafka's order, since some are retriable and
// some are not. It returns the partition if the batch got as far as its log.
func (h *Handler) appendBatch(req *kmsg.ProduceRequest, topic *kmsg.ProduceRequestTopic, in *kmsg.ProduceRequestTopicPartition) (p *replica.Partition, appended replica.Appended, err error) {
	if req.Version >= produceTopicIDs {
		p, err = h.replicas.PartitionByID(topic.TopicID, in.Partition)
	} else {
		p, err = h.replicas.Partition(topic.Topic, in.Partition)
	}
	if !unknown(err) {
		err = cmp.Or(checkBatch(req, topic.Topic, in.Records), err)
	}
	if err != nil {
		return nil, appended, err
	}
	appended, err = p.Append(in.Records, req.Acks)
	return p, appended, err
}

// unknown reports whether err says that a partition is nowhere in the cluster.
func unknown(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// checkProduce finds the faults for which Kafka refuses every batch of a request.
func checkProduce(req *kmsg.ProduceRequest) error {
	if req.Version < produceBatches {
		return meta.Refuse(kerr.UnsupportedVersion, "Produce version %d carries a record format older than Kafka 0.11's", req.Version)
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			switch batch, err := record.SoleBatch(p.Records); {
			case batch == nil && errors.Is(err, kerr.CorruptMessage):
				return err
			case batch != nil && batch.Transactional() && req.TransactionID == nil:
				return meta.Refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id")
			}
		}
	}
	return nil
}

// checkBatch refuses what any broker can tell is wrong. The rest is for the
// partition's leader to validate.
func checkBatch(req *kmsg.ProduceRequest, topic string, records []byte) error {
	switch batch, err := record.SoleBatch(records); {
	case batch != nil && batch.Codec() == record.Zstd && req.Version < produceZstd:
		return meta.Refuse(kerr.UnsupportedCompressionType, "zstd needs Produce version %d or later", produceZstd)
	case err != nil:
		return err
	case req.Acks < -1 || req.Acks > 1:
		return meta.Refuse(kerr.InvalidRequiredAcks, "acks must be 0, 1 or -1, not %d", req.Acks)
	case meta.Internal(topic):
		return meta.Refuse(kerr.InvalidTopicException, "clients cannot write to the internal topic %s", topic)
	case batch.Transactional():
		return meta.Refuse(kerr.InvalidTxnState, "no transaction is open, as this broker has no transaction coordinator")
	}
	return nil
}

// tellsLogStart reports whether Kafka gives the log start with a log's refusal.
func tellsLogStart(err error) bool {
	switch kafkaError(err, kerr.KafkaStorageError) {
	case kerr.KafkaStorageError, kerr.NotLeaderForPartition, kerr.CorruptMessage, kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return false
	}
	return true
}

// produced is the answer to a produce request. Answers are pooled, with their
// slices, since a broker makes one for every batch that it takes.
type produced struct {
	handler  *Handler
	listener string
	resp     kmsg.ProduceResponse
	silent   bool  // acks=0: no response is sent
	err      error // of the last partition that failed
	waits    []produceWait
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
	kind := kafkaError(err, kerr.KafkaStorageError)
	if kind == kerr.KafkaStorageError && a.resp.Version < produceStorageError {
		kind = kerr.NotLeaderForPartition // which older clients know to retry
	}
	out.ErrorCode, out.ErrorMessage = kind.Code, message(err)
	if rejection, ok := errors.AsType[*record.Rejection](err); ok {
		for _, f := range rejection.Flaws {
			out.ErrorRecords = append(out.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: f.Index, ErrorMessage: message(f.Err)})
		}
	}
}

func (a *produced) Pending() bool { return len(a.waits) > 0 }

func (a *produced) Await(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	for _, w := range a.waits {
		if err := w.partition.Await(ctx, w.appended); err != nil {
			a.fail(w.out, err)
		} else {
			acknowledge(w.out, w.appended)
		}
	}
}

func (a *produced) Failed() bool { return a.err != nil }

func (a *produced) Send(w *protocol.Writer, to protocol.Header) (err error) {
	if a.Failed() && a.resp.Version >= produceHints {
		// Only now: an append that waited may have failed because the leader changed.
		a.handler.newHints(a.listener).addToProduce(&a.resp)
	}
	if !a.silent {
		err = w.Write(to, &a.resp)
	}
	clear(a.waits)
	a.handler, a.waits, a.err, a.resp.Brokers = nil, a.waits[:0], nil, nil
	producedPool.Put(a)
	return err
}
