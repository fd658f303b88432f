//go:build linux

package torture

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/history"
)

// A replica is a broker's copy of a partition, in the epoch that some broker knows.
type replica struct {
	*node
	conn  *kgo.Broker
	topic *topic
	index int32
	epoch int32
}

func (r *run) replica(a *admin, t *topic, p kmsg.MetadataResponseTopicPartition, id int32) replica {
	return replica{r.nodes[id-1], a.brokers[id], t, p.Partition, p.LeaderEpoch}
}

// inspect asks a partition's leader where its log begins and ends, and then has
// any replica in sync serve a stretch of it, which is most often cold.
func inspect(t *topic) job {
	return func(w *worker) error {
		a := w.newAdmin()
		defer a.close()
		for w.rest(2) {
			ctx, cancel := context.WithTimeout(w.ctx, requestTimeout)
			err := w.sample(ctx, a, t)
			if cancel(); errors.Is(err, errUnsound) {
				return err
			}
			if err == nil {
				w.steps.Add(1)
			}
		}
		return nil
	}
}

// errUnsound marks an answer that no fault excuses.
var errUnsound = errors.New("an unsound answer")

func (w *worker) sample(ctx context.Context, a *admin, t *topic) error {
	described, err := describe(ctx, a.next(), t.name)
	if err != nil {
		return err
	}
	p := pick(w.random, described.Partitions...)
	if p.Leader < 0 || len(p.ISR) == 0 {
		return kerr.LeaderNotAvailable
	}
	places, err := w.replica(a, t, p, p.Leader).mark(ctx)
	if err != nil || places[history.Start] >= places[history.Stable] {
		return err
	}
	source := w.replica(a, t, p, pick(w.random, p.ISR...))
	pass := t.logs[p.Partition].Begin(history.Pass{
		Reader: fmt.Sprintf("%s on broker %d", w.name, source.ID), Isolated: w.random.IntN(2) == 0,
		From: places[history.Start] + w.random.Int64N(places[history.Stable]-places[history.Start]),
	})
	local := source.LocalSegments(t.name, p.Partition)
	for range 2 {
		records, err := source.fetch(ctx, pass, 48<<10)
		// A follower may lack the offset, and retention may have taken it.
		if errors.Is(err, kerr.OffsetOutOfRange) && source.ID == p.Leader && t.policy.Keep == 0 {
			return fmt.Errorf("%w: the leader of epoch %d has %v, and says of offset %d: %w", errUnsound, p.LeaderEpoch, places, pass.To, err)
		}
		if err != nil || len(records) == 0 {
			return err
		}
		if len(local) > 0 && pass.To <= local[0] {
			w.tally.add(coldReads, int64(len(records)))
		}
	}
	return nil
}

// mark asks a leader for each place, and enters the answers in the history.
func (r replica) mark(ctx context.Context) (map[history.Place]int64, error) {
	places := map[history.Place]int64{}
	for _, ask := range []struct {
		place     history.Place
		timestamp int64
		isolation int8
	}{{history.Start, harness.Earliest, 0}, {history.Tiered, harness.LatestTiered, 0}, {history.Stable, harness.Latest, 1}, {history.End, harness.Latest, 0}} {
		if ask.place == history.Tiered && r.topic.policy.Keep > 0 {
			continue // Retention may empty the bucket.
		}
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel, req.Topics = ask.isolation, []kmsg.ListOffsetsRequestTopic{{
			Topic:      r.topic.name,
			Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: r.index, CurrentLeaderEpoch: r.epoch, Timestamp: ask.timestamp}},
		}}
		resp, err := req.RequestWith(ctx, r.conn)
		if err != nil {
			return nil, err
		}
		answer := resp.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return nil, err
		}
		places[ask.place] = answer.Offset
		r.topic.logs[r.index].Mark(ask.place, r.epoch, answer.Offset)
	}
	return places, nil
}

// fetch takes a pass further by one request.
func (r replica) fetch(ctx context.Context, pass *history.Pass, maxBytes int32) ([]*kgo.Record, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.FetchOffset, wanted.PartitionMaxBytes = r.index, r.epoch, pass.To, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, 300
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: r.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	opts := kgo.ProcessFetchPartitionOpts{Offset: pass.To}
	if pass.Isolated {
		req.IsolationLevel, opts.IsolationLevel = 1, kgo.ReadCommitted()
	}
	resp, err := req.RequestWith(ctx, r.conn)
	if err != nil || len(resp.Topics) == 0 {
		return nil, err
	}
	answer := &resp.Topics[0].Partitions[0]
	refusal := kerr.ErrorForCode(answer.ErrorCode)
	if kerr.IsRetriable(refusal) || errors.Is(refusal, kerr.OffsetOutOfRange) {
		return nil, refusal
	}
	got, next := kgo.ProcessFetchPartition(opts, answer, kgo.DefaultDecompressor(), nil)
	if got.Err != nil {
		return nil, fmt.Errorf("%w from broker %d, at offset %d of partition %d: %w", errUnsound, r.ID, pass.To, r.index, got.Err)
	}
	for _, record := range got.Records {
		pass.See(record)
	}
	pass.To = next
	return got.Records, nil
}
