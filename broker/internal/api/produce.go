// Produce, versions 3 to 13. Versions 0 to 2 are listed and refused.

package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// The first versions of Produce with each feature.
const (
	produceBatches      = 3
	produceStorageError = 4
	produceZstd         = 7
	produceAbortable    = 11
	produceAdds         = 12
	produceTopicIDs     = 13
)

// produce appends each partition's batch in the order of the request, those of a
// transaction last. A request that exceeds its quota is carried out like any other,
// and the pause follows.
func (h *Handler) produce(ctx context.Context, r server.Request) (server.Answer, error) {
	req := r.Body.(*kmsg.ProduceRequest)
	client := h.access.Recall(r.Memo, r.Principal, r.Host)
	refusal := checkProduce(client, req)
	keepLastBatches(req)
	a := newProduced(req)
	a.handler, a.listener, a.host = h, r.Listener, r.Host
	a.resp.ThrottleMillis = int32(h.quotas.Produced(payer(r), r.Size).Milliseconds())
	var writes []write
	var held []heldBatch // one for each of writes
	for i := range req.Topics {
		topic := &req.Topics[i]
		refusal := refusal
		if refusal == nil {
			refusal = checkTopic(h.replicas.Image(), client, req, topic)
		}
		for j := range topic.Partitions {
			in, out := &topic.Partitions[j], &a.resp.Topics[i].Partitions[j]
			if refusal != nil {
				a.fail(out, refusal)
				continue
			}
			switch p, err := h.destination(req, topic, in); {
			case err != nil:
				a.fail(out, err)
			case record.Batch(in.Records).Transactional() && record.Batch(in.Records).ProducerID() >= 0:
				writes = append(writes, write{partition: p, to: txn.Partition{Topic: topic.Topic, Index: in.Partition}, producer: record.Batch(in.Records).Producer()})
				held = append(held, heldBatch{in.Records, out})
			default:
				a.append(p, in.Records, req.Acks, nil, out)
			}
		}
	}
	if len(writes) > 0 {
		h.admit(ctx, admission{id: *req.TransactionID, adds: req.Version >= produceAdds, abortable: req.Version >= produceAbortable, beforeWait: r.Flush}, writes)
	}
	for i, w := range writes {
		if w.err != nil {
			a.fail(held[i].out, w.err)
		} else {
			a.append(w.partition, held[i].records, req.Acks, w.guard, held[i].out)
		}
	}
	if a.silent && a.err != nil {
		// Nothing else makes such a producer refresh its metadata.
		return nil, fmt.Errorf("produce with acks=0: %w", a.err)
	}
	if err := r.Hold(a.flaws * flawBytes); err != nil {
		return nil, err
	}
	if len(a.waits) > 0 {
		a.deadline = time.Now().Add(timeout(req.TimeoutMillis))
	}
	return a, nil
}

// A heldBatch waits to be admitted to its transaction.
type heldBatch struct {
	records []byte
	out     *kmsg.ProduceResponseTopicPartition
}

// append hands a batch to its partition, and enters the outcome in out.
func (a *produced) append(p *replica.Partition, records []byte, acks int16, guard *tier.Guard, out *kmsg.ProduceResponseTopicPartition) {
	switch appended, err := p.AppendGuarded(records, acks, guard); {
	case err != nil:
		if a.fail(out, err); tellsLogStart(err) {
			out.LogStartOffset = p.LogStart()
		}
	case appended.Pending && !a.silent:
		a.waits = append(a.waits, produceWait{p, appended, out})
	default:
		acknowledge(out, appended)
	}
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

// checkTopic refuses a topic that the client may not write to, whether it exists or not.
// It fills in the name in the versions that give an id.
func checkTopic(im *meta.Image, client acl.Client, req *kmsg.ProduceRequest, topic *kmsg.ProduceRequestTopic) error {
	if req.Version >= produceTopicIDs {
		t := im.TopicByID(topic.TopicID)
		if t == nil {
			return im.Lacks(kerr.UnknownTopicID) // A later image may have it, but it has not been checked.
		}
		topic.Topic = t.Name
	}
	return client.Check(acl.Write, acl.Topic(topic.Topic))
}

// destination returns the partition for a batch that has a header. It looks for faults
// in Kafka's order, since some are retriable and some are not.
func (h *Handler) destination(req *kmsg.ProduceRequest, topic *kmsg.ProduceRequestTopic, in *kmsg.ProduceRequestTopicPartition) (p *replica.Partition, err error) {
	if req.Version >= produceTopicIDs {
		p, err = h.replicas.PartitionByID(topic.TopicID, in.Partition)
	} else {
		p, err = h.replicas.Partition(topic.Topic, in.Partition)
	}
	if !unknown(err) {
		err = cmp.Or(checkBatch(req, topic.Topic, in.Records), err)
	}
	return p, err
}

// unknown reports whether err says that a partition is nowhere in the cluster.
func unknown(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// checkProduce finds the faults for which Kafka refuses every batch of a request.
func checkProduce(client acl.Client, req *kmsg.ProduceRequest) error {
	if req.Version < produceBatches {
		return meta.Refuse(kerr.UnsupportedVersion, "Produce version %d carries a record format older than Kafka 0.11's", req.Version)
	}
	authorized := false
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			switch batch, err := record.SoleBatch(p.Records); {
			case batch == nil && errors.Is(err, kerr.CorruptMessage):
				return err
			case batch == nil || !batch.Transactional() || authorized:
			case req.TransactionID == nil:
				return meta.Refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id")
			default:
				if err := client.Check(acl.Write, acl.TransactionalID(*req.TransactionID)); err != nil {
					return err
				}
				authorized = true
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
