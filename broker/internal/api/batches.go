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
		err := c.cluster.Apply(ctx, func(im *meta.Image) (meta.Change, error) { return plan(im, batch) })
		if err == nil { // The log dirs then remember the change, should etcd lose it.
			err = c.replicas.Await(ctx, c.cluster.Image().Revision)
		}
		if err != nil {
			return done, err
		}
		done += len(batch)
		progress()
	}
	return done, nil
}
