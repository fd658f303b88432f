package api

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// inBatches carries out items in their order, as many to a transaction as fit, and
// stops at the first that fails. It returns how many this broker is known to go by.
func inBatches[T any](ctx context.Context, c *call, items []T, plan func(*meta.Image, []T) (meta.Change, error)) (done int, err error) {
	ctx, progress, cancel := untilStalled(ctx)
	defer cancel()
	for batch := range slices.Chunk(items, meta.SetBatch) {
		if c.replicas.Isolated() {
			return done, errIsolated
		}
		if err := c.cluster.Apply(ctx, func(im *meta.Image) (meta.Change, error) { return plan(im, batch) }); err != nil {
			return done, err
		}
		done += len(batch)
		progress()
	}
	return done, nil
}
