//go:build linux

package torture

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/history"
)

// clerk reads a group's offset and commits a higher one, again and again. A real
// member would overwrite a commit that was lost before anyone had looked.
func clerk(t *topic) job {
	return func(w *worker) error {
		a := w.newAdmin()
		defer a.close()
		for offset := int64(1); w.rest(3); offset++ {
			ctx, cancel := context.WithTimeout(w.ctx, requestTimeout)
			if w.advance(ctx, a, t, offset) == nil {
				w.steps.Add(1)
			}
			cancel()
		}
		return nil
	}
}

// advance asks one broker for both, so that the commit vouches for the reading.
func (w *worker) advance(ctx context.Context, a *admin, t *topic, offset int64) error {
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{w.name}}).RequestWith(ctx, a.next())
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(found.Coordinators[0].ErrorCode); err != nil {
		return err
	}
	coordinator := a.brokers[found.Coordinators[0].NodeID]
	pass := t.logs[0].Begin(history.Pass{Reader: w.name, Group: w.name, From: history.Unknown})
	if pass.From, err = fetchOffset(ctx, coordinator, w.name); err != nil {
		return err
	}

	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Topics = w.name, []kmsg.OffsetCommitRequestTopic{{
		TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}
	pass.Commits = []history.Commit{{Offset: offset}}
	resp, err := req.RequestWith(ctx, coordinator)
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	if err == nil {
		pass.Commits[0].Acked = time.Now()
	}
	return err
}

// fetchOffset returns the only offset that a group has, or 0.
func fetchOffset(ctx context.Context, coordinator *kgo.Broker, group string) (int64, error) {
	req := kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	resp, err := req.RequestWith(ctx, coordinator)
	if err == nil {
		err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	}
	switch {
	case err != nil:
		return history.Unknown, err
	case len(resp.Groups[0].Topics) == 0:
		return 0, nil
	}
	return resp.Groups[0].Topics[0].Partitions[0].Offset, nil
}
