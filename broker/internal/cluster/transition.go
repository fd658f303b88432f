package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/meta"
)

// maxBatchesInFlight lets etcd sync several transactions of a failover at once.
const maxBatchesInFlight = 8

// A Request asks for a transition of one partition.
type Request struct {
	Partition meta.PartitionID
	// Plan returns nil if im calls for none. If resent, an earlier transition went
	// unanswered, and im may show its effect.
	Plan func(im *meta.Image, resent bool) (*meta.Transition, error)
}

// Transit commits what each request makes of the current state, in batches, and
// plans again those whose batch lost a race. It returns each request's refusal,
// if any, and a revision that shows the results, which the mirror has reached.
func (w Writer) Transit(ctx context.Context, requests []Request) (refusals []error, revision int64, err error) {
	im, err := w.conn.Sync(ctx)
	if err != nil {
		return nil, 0, err
	}
	return w.transit(ctx, im, requests)
}

func (w Writer) transit(ctx context.Context, im *meta.Image, requests []Request) ([]error, int64, error) {
	refusals, resent, done := make([]error, len(requests)), make([]bool, len(requests)), make([]bool, len(requests))
	for slices.Contains(done, false) {
		var transitions []meta.Transition
		var owners []int // the request behind each transition
		taken := map[meta.PartitionID]bool{}
		for i, request := range requests {
			// A partition's next request waits for the outcome of this one.
			if done[i] || taken[request.Partition] {
				continue
			}
			if tr, err := request.Plan(im, resent[i]); err != nil || tr == nil {
				refusals[i], done[i] = err, true
			} else {
				taken[request.Partition] = true
				transitions, owners = append(transitions, *tr), append(owners, i)
			}
		}
		batches, err := im.Batch(transitions)
		if err != nil {
			return nil, 0, err
		}
		var outcomes []Outcome
		if outcomes, im, err = w.commitBatches(ctx, batches); err != nil {
			return nil, 0, err
		}
		for j, i := range owners {
			done[i], resent[i] = outcomes[j].Committed, resent[i] || outcomes[j].Resent
		}
	}
	return refusals, im.Revision, nil
}

// commitBatches returns the outcome of each transition in batches, and an image
// that shows what was committed and what made the rest fail.
func (w Writer) commitBatches(ctx context.Context, batches []meta.Batch) ([]Outcome, *meta.Image, error) {
	results := make([]Outcome, len(batches))
	var commits errgroup.Group
	commits.SetLimit(maxBatchesInFlight)
	for i, batch := range batches {
		commits.Go(func() (err error) {
			results[i], err = w.conn.Commit(ctx, batch.Change)
			return err
		})
	}
	if err := commits.Wait(); err != nil {
		return nil, nil, err
	}
	var outcomes []Outcome
	var revision int64
	for i, result := range results {
		outcomes = append(outcomes, slices.Repeat([]Outcome{result}, batches[i].Count)...)
		revision = max(revision, result.Revision)
	}
	im, err := w.conn.Await(ctx, revision)
	return outcomes, im, err
}
