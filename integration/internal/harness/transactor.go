package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/protocol/record"
)

// Flow is one of the two protocols for transactions.
type Flow string

// In the Older flow a client adds its partitions itself, and keeps its epoch. In
// Version2 the leaders add them, and every transaction has an epoch of its own.
const (
	Older    Flow = "older"
	Version2 Flow = "v2"
)

// Flows returns both.
func Flows() []Flow { return []Flow{Older, Version2} }

// Opt keeps a client to the flow.
func (f Flow) Opt() kgo.Opt {
	versions := kversion.V4_0_0()
	if f == Older {
		versions = kversion.V3_5_0()
	}
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3) // The later ones are for brokers.
	return kgo.MaxVersions(versions)
}

// Transactor is a transactional producer that takes one step at a time, and
// enters it in a journal. Like any client it repeats a request for as long as
// the error is retriable. It belongs to one goroutine, which may be any.
type Transactor struct {
	ID         string // also the name of its group
	Flow       Flow
	ProducerID int64
	Epoch      int16

	// These apply to the records that follow.
	Key     []byte
	Padding int

	client    *kgo.Client
	journal   *Journal
	current   *Transaction // nil between transactions
	added     map[int32]bool
	sequences map[int32]int32
}

// Transactor takes a transactional id over. Its transactions time out after
// timeout, or if that is 0 only after any test has ended.
func (e *Endpoint) Transactor(j *Journal, id string, flow Flow, timeout time.Duration) *Transactor {
	e.t.Helper()
	if timeout == 0 {
		timeout = 15 * time.Minute
	}
	x := &Transactor{ID: id, Flow: flow, ProducerID: -1, Epoch: -1, client: e.Client(flow.Opt()), journal: j}
	must(e.t, "take over "+id, x.Init(e.t.Context(), timeout))
	return x
}

// persist repeats a request until it succeeds, is refused for good or has used up Patience.
func persist(ctx context.Context, what string, send func(context.Context) (code int16, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		code, err := send(ctx)
		if err == nil {
			err = kerr.ErrorForCode(code)
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%s: %w", what, errors.Join(last, err))
		}
		last = err
		if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable && refusal != kerr.ConcurrentTransactions {
			return fmt.Errorf("%s: %w", what, err)
		}
		time.Sleep(pause)
	}
}

// A coordinator is looked up for each request. For AddPartitionsToTxn, franz-go
// would go on calling the one that it knows, even a dead one.
type coordinator struct {
	client *kgo.Client
	id     string
	kind   int8
}

// The kinds of coordinator.
const (
	ofGroup = iota
	ofTransaction
)

func (x *Transactor) coordinator(kind int8) coordinator { return coordinator{x.client, x.ID, kind} }

func (c coordinator) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	find := kmsg.FindCoordinatorRequest{CoordinatorKey: c.id, CoordinatorType: c.kind}
	found, err := find.RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(found.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	return c.client.Broker(int(found.NodeID)).Request(ctx, req)
}

// Init asks for a new epoch, and names the present one if there is any.
func (x *Transactor) Init(ctx context.Context, timeout time.Duration) error {
	return persist(ctx, x.ID+" begins", func(ctx context.Context) (int16, error) {
		req := kmsg.InitProducerIDRequest{
			TransactionalID: &x.ID, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: x.ProducerID, ProducerEpoch: x.Epoch,
		}
		resp, err := req.RequestWith(ctx, x.coordinator(ofTransaction))
		if err != nil {
			return 0, err
		}
		if resp.ErrorCode == 0 {
			x.ProducerID, x.Epoch, x.sequences, x.current = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}, nil
		}
		return resp.ErrorCode, nil
	})
}

func (x *Transactor) transaction() *Transaction {
	if x.current == nil {
		x.current, x.added = x.journal.Begin(x.ID), map[int32]bool{}
	}
	return x.current
}

// Add makes a partition part of the transaction. In Version2 it stands for a
// leader that has done so and has yet to append.
func (x *Transactor) Add(ctx context.Context, partition int32) error {
	if x.transaction(); x.added[partition] {
		return nil
	}
	return persist(ctx, x.ID+" adds a partition", func(ctx context.Context) (int16, error) {
		req := kmsg.AddPartitionsToTxnRequest{
			TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: x.journal.Topic, Partitions: []int32{partition}}},
		}
		resp, err := req.RequestWith(ctx, x.coordinator(ofTransaction))
		if err != nil {
			return 0, err
		}
		code := resp.Topics[0].Partitions[0].ErrorCode
		x.added[partition] = code == 0
		return code, nil
	})
}

// Write sends a batch of one record to each of the partitions in turn.
func (x *Transactor) Write(ctx context.Context, partitions ...int32) error {
	for _, partition := range partitions {
		if x.Flow == Older {
			if err := x.Add(ctx, partition); err != nil {
				return err
			}
		}
		r := x.transaction().Next(partition, x.Key, x.Padding)
		producer := record.Producer{ID: x.ProducerID, Epoch: x.Epoch, Sequence: x.sequences[partition], Transactional: true}
		batch := record.Build(record.None, &producer, record.Record{Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value})
		err := persist(ctx, x.ID+" writes", func(ctx context.Context) (int16, error) { return x.produce(ctx, partition, batch) })
		if err != nil {
			return err
		}
		x.sequences[partition]++
	}
	return nil
}

func (x *Transactor) produce(ctx context.Context, partition int32, batch []byte) (int16, error) {
	metadata := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &x.journal.Topic}}}
	described, err := metadata.RequestWith(ctx, x.client)
	if err != nil {
		return 0, err
	}
	for _, p := range described.Topics[0].Partitions {
		if p.Partition != partition || p.Leader < 0 {
			continue
		}
		req := kmsg.ProduceRequest{TransactionID: &x.ID, Topics: []kmsg.ProduceRequestTopic{{
			Topic: x.journal.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
		}}}
		resp, err := req.RequestWith(ctx, x.client.Broker(int(p.Leader)))
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	}
	return 0, kerr.LeaderNotAvailable
}

// StoreOffset has the transaction commit its own number as its group's offset in
// partition 0.
func (x *Transactor) StoreOffset(ctx context.Context) error {
	txn := x.transaction()
	txn.storesOffset()
	if x.Flow == Older {
		err := persist(ctx, x.ID+" adds its group", func(ctx context.Context) (int16, error) {
			req := kmsg.AddOffsetsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: x.ID}
			resp, err := req.RequestWith(ctx, x.coordinator(ofTransaction))
			if err != nil {
				return 0, err
			}
			return resp.ErrorCode, nil
		})
		if err != nil {
			return err
		}
	}
	return persist(ctx, x.ID+" stores an offset", func(ctx context.Context) (int16, error) {
		req := kmsg.TxnOffsetCommitRequest{
			TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: x.ID, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{
				Topic: x.journal.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(txn.number), LeaderEpoch: -1}},
			}},
		}
		resp, err := req.RequestWith(ctx, x.coordinator(ofGroup))
		if err != nil {
			return 0, err
		}
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
}

// End asks for an outcome, Committed or Aborted. If that is refused, the
// transaction stays Open in the journal, and none of it may ever show.
func (x *Transactor) End(ctx context.Context, outcome Outcome) error {
	txn := x.transaction()
	return persist(ctx, x.ID+" ends", func(ctx context.Context) (int16, error) {
		req := kmsg.EndTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Commit: outcome == Committed}
		resp, err := req.RequestWith(ctx, x.coordinator(ofTransaction))
		if err != nil {
			return 0, err
		}
		if resp.ErrorCode != 0 {
			return resp.ErrorCode, nil
		}
		if x.Flow == Version2 {
			x.ProducerID, x.Epoch, x.sequences = resp.ProducerID, resp.ProducerEpoch, map[int32]int32{}
		}
		txn.Settle(outcome)
		x.current = nil
		return 0, nil
	})
}
