//go:build linux

package torture

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/history"
)

const (
	// window is how many of a partition's records may be unanswered. One that is
	// stalled skips its turn, and so holds up no other.
	window = 1000
	keys   = 300
	// transactionTimeout is what an abandoned transaction holds readers and uploads back for.
	transactionTimeout = 4 * time.Second
)

// record makes a partition's next record, and enters it in the history.
func (w *worker) record(t *topic, index int32, write history.Write) *kgo.Record {
	r := &kgo.Record{Topic: t.name, Partition: index, Value: harness.Text(w.random, t.valueBytes)}
	if t.policy.Compacted {
		// A key falls out of use after a while, or its deletion would never be the last word.
		r.Key = strconv.AppendInt(nil, w.tally.of(acks)/200+w.random.Int64N(keys), 10)
		if w.random.IntN(4) == 0 {
			r.Value = nil
		}
	}
	write.Writer = w.name
	return t.logs[index].Send(r, write)
}

func (w *worker) ack(t *topic, r *kgo.Record) {
	t.logs[r.Partition].Ack(r)
	w.tally.add(acks, 1)
}

// write is an idempotent producer with acks=all, which sends each partition about
// that many records a beat. All must be acknowledged in the end.
func write(t *topic, perBeat int, codec kgo.CompressionCodec) job {
	return func(w *worker) error {
		client, err := kgo.NewClient(w.options(kgo.ProducerBatchCompression(codec), kgo.StopProducerOnDataLossDetected())...)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, fail := context.WithCancelCause(w.t.Context())
		defer fail(nil)
		unanswered := make([]atomic.Int32, t.partitions)
		settle := func(r *kgo.Record, err error) {
			if unanswered[r.Partition].Add(-1); err != nil {
				fail(fmt.Errorf("produce to partition %d: %w", r.Partition, err))
				return
			}
			w.ack(t, r)
			w.steps.Add(1)
		}
		for ctx.Err() == nil && w.rest(1) {
			for index := range t.partitions {
				for n := w.random.IntN(2 * perBeat); n > 0 && unanswered[index].Load() < window; n-- {
					unanswered[index].Add(1)
					client.Produce(ctx, w.record(t, index, history.Write{}), settle)
				}
			}
		}
		if t.doomed.Load() {
			client.Close() // It fails what is unanswered.
		}
		patient, cancel := context.WithTimeout(ctx, harness.Patience)
		defer cancel()
		err = client.Flush(patient)
		return cmp.Or(context.Cause(ctx), err)
	}
}

// send produces a transaction's records, and waits for their answers. Only the client's
// closing makes it give up on a record that it has sent.
func (w *worker) send(client *kgo.Client, records []*kgo.Record, topics ...*topic) error {
	closeOnce := sync.OnceFunc(client.Close)
	stop := context.AfterFunc(w.t.Context(), closeOnce)
	defer func() {
		if !stop() {
			closeOnce() // It waits for the first call, with which the caller's Close would race.
		}
	}()
	results := client.ProduceSync(w.ctx, records...)
	for _, result := range results {
		for _, t := range topics {
			if result.Err == nil && result.Record.Topic == t.name {
				w.ack(t, result.Record)
			}
		}
	}
	return results.FirstErr()
}

func (w *worker) begin() *history.Txn {
	return &history.Txn{Name: fmt.Sprintf("the transaction of %s at %s", w.name, time.Now().Format("15:04:05.000")), Outcome: history.Uncommitted}
}

// transact writes transactions that span a tiered topic and compacted ones. It commits
// most, aborts some, and abandons a few: to its successor, or to their timeout.
func transact(flow harness.Flow, tiered *topic, compacted ...*topic) job {
	all := append([]*topic{tiered}, compacted...)
	return func(w *worker) error {
		id := fmt.Sprint(w.name, "-", w.steps.Load()/150)
		client, err := kgo.NewClient(w.options(flow.Opt(), kgo.TransactionalID(id), kgo.TransactionTimeout(w.timeout(transactionTimeout)))...)
		if err != nil {
			return err
		}
		defer client.Close()
		for w.rest(2) {
			txn := w.begin()
			var records []*kgo.Record
			// The tiered topic always has a record, by which a commit in doubt shows.
			for t, n := tiered, 1+w.random.IntN(30); n > 0; t, n = pick(w.random, all...), n-1 {
				records = append(records, w.record(t, w.random.Int32N(t.partitions), history.Write{Txn: txn}))
			}
			if err := client.BeginTransaction(); err != nil {
				return restartAfter(err)
			}
			if err := w.send(client, records, all...); err != nil {
				return restartAfter(err)
			}
			if w.random.IntN(40) == 0 {
				return nil
			}
			commit := w.random.IntN(4) > 0
			if commit {
				txn.Outcome = history.InDoubt
			}
			if err := client.EndTransaction(w.ctx, kgo.TransactionEndTry(commit)); err != nil {
				return restartAfter(err)
			}
			if w.steps.Add(1); commit {
				txn.Outcome = history.Committed
			}
		}
		return nil
	}
}

// copyOnce is a member of a group that copies a topic, and commits its offsets in
// the same transactions.
func copyOnce(flow harness.Flow, from, to *topic) job {
	return func(w *worker) error {
		session, err := kgo.NewGroupTransactSession(w.options(append(w.membership(from, "copiers"),
			flow.Opt(), kgo.TransactionalID(w.name), kgo.TransactionTimeout(w.timeout(transactionTimeout)), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)...)
		if err != nil {
			return err
		}
		defer session.Close()
		for w.rest(2) {
			fetches := session.PollRecords(w.ctx, window)
			if err := w.judge(fetches); err != nil {
				return err
			}
			if fetches.NumRecords() == 0 {
				continue
			}
			txn := w.begin()
			var records []*kgo.Record
			for r := range fetches.RecordsAll() {
				records = append(records, w.record(to, r.Partition, history.Write{Txn: txn, Source: r.Offset}))
			}
			if err := session.Begin(); err != nil {
				return restartAfter(err)
			}
			if err := w.send(session.Client(), records, to); err != nil {
				return restartAfter(err)
			}
			commit := w.random.IntN(8) > 0
			if commit {
				txn.Outcome = history.InDoubt
			}
			committed, err := session.End(w.ctx, kgo.TransactionEndTry(commit))
			if err != nil {
				return restartAfter(err)
			}
			if txn.Outcome = history.Uncommitted; committed {
				txn.Outcome = history.Committed
				w.steps.Add(1)
			}
		}
		return nil
	}
}
