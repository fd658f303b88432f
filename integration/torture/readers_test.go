//go:build linux

package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/history"
)

// judge returns the first of a poll's errors that a fault does not excuse.
func (w *worker) judge(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		err := failure.Err
		_, dropped := errors.AsType[*kgo.ErrGroupSession](err)
		_, unreachable := errors.AsType[net.Error](err)
		switch {
		case errors.Is(err, context.Canceled):
		case dropped || unreachable || errors.Is(err, io.EOF) || kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage):
			w.diary.note(fmt.Sprintf("%s: goes on after: %v", w.name, err))
		default:
			return fmt.Errorf("consume partition %d: %w", failure.Partition, err)
		}
	}
	return nil
}

// tail follows a topic from its start with read_committed, so that a record that
// shows for a moment is known.
func tail(t *topic) job {
	return func(w *worker) error {
		offsets, passes := map[int32]kgo.Offset{}, map[int32]*history.Pass{}
		for index := range t.partitions {
			offsets[index], passes[index] = kgo.NoResetOffset().At(0), t.logs[index].Begin(history.Pass{Reader: w.name, Isolated: true})
		}
		client, err := kgo.NewClient(w.options(
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: offsets}), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
		if err != nil {
			return err
		}
		defer client.Close()
		for err == nil && w.rest(1) {
			fetches := client.PollFetches(w.ctx)
			for r := range fetches.RecordsAll() {
				passes[r.Partition].See(r)
				w.steps.Add(1)
			}
			err = w.judge(fetches)
		}
		return err
	}
}

func (w *worker) membership(t *topic, group string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(t.name), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(w.timeout(3 * time.Second)), kgo.HeartbeatInterval(300 * time.Millisecond), kgo.RebalanceTimeout(w.timeout(5 * time.Second)),
	}
}

// share is a member of a group that commits what it has read, and leaves after a while.
func share(t *topic, group string, protocol ...kgo.Opt) job {
	return func(w *worker) error {
		var mu sync.Mutex
		passes := map[int32]*history.Pass{}
		assigned := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			mu.Lock()
			defer mu.Unlock()
			for _, index := range partitions[t.name] {
				passes[index] = t.logs[index].Begin(history.Pass{Reader: w.name, Group: group, From: history.Unknown})
			}
		}
		client, err := kgo.NewClient(w.options(slices.Concat(w.membership(t, group), protocol,
			[]kgo.Opt{kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsAssigned(assigned)})...)...)
		if err != nil {
			return err
		}
		defer client.CloseAllowingRebalance()
		shift, cancel := context.WithTimeout(w.ctx, time.Duration(5+w.random.IntN(15))*time.Second)
		defer cancel()
		for err == nil && shift.Err() == nil && w.rest(4) {
			fetches := client.PollFetches(shift)
			mu.Lock()
			w.process(client, fetches, passes)
			mu.Unlock()
			client.AllowRebalance()
			err = w.judge(fetches)
		}
		return err
	}
}

func (w *worker) process(client *kgo.Client, fetches kgo.Fetches, passes map[int32]*history.Pass) {
	last := map[int32]*kgo.Record{}
	for r := range fetches.RecordsAll() {
		passes[r.Partition].See(r)
		last[r.Partition] = r
	}
	if len(last) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(w.ctx, requestTimeout)
	defer cancel()
	var acked time.Time
	if err := client.CommitRecords(ctx, slices.Collect(maps.Values(last))...); err == nil {
		acked = time.Now()
		w.steps.Add(1)
	}
	for index, r := range last {
		passes[index].Commits = append(passes[index].Commits, history.Commit{Offset: r.Offset + 1, Acked: acked})
	}
}
