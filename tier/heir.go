package tier

import (
	"context"
	"fmt"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/store"
)

// ErrContested says that a restore has met another of the same cluster.
var ErrContested = remote.ErrContested

// FreeGeneration returns the generation that a restore may take. That is begun, if the
// restore had begun with it under token and no other has come since. A new one passes 0.
func (r *ArchiveReader) FreeGeneration(ctx context.Context, begun int32, token string) (int32, error) {
	return r.bucket.FreeGeneration(ctx, begun, token)
}

// Heir is a generation that is being restored, and has no broker yet.
type Heir struct{ bucket *remote.Bucket }

// Succeed gives a cluster's part of the store to a generation. Once it returns, earlier
// generations delete nothing that the bucket does not show to be dropped. Of restores that
// want the same generation under different tokens, at most one succeeds.
func Succeed(ctx context.Context, s store.Store, clusterID string, generation int32, token string) (Heir, error) {
	h := Heir{remote.NewBucket(remote.Config{
		Store: s, ClusterID: clusterID, Generation: generation, Logger: slog.New(slog.DiscardHandler),
		Committed: func(context.Context) ([]string, error) { return nil, nil },
	})}
	return h, h.bucket.Take(ctx, token)
}

// Archive returns the bucket as the generation's brokers will have it.
func (h Heir) Archive() Archive { return Archive(h) }

// Confirm returns ErrContested if a later generation has begun.
func (h Heir) Confirm(ctx context.Context) error { return h.bucket.Confirm(ctx) }

// Inherit stores for each log a manifest of the generation's own, in one of its leader epochs,
// and returns their pointers. Whatever an earlier generation goes on to write, a later
// restore then prefers what this one has served, even if that is nothing.
func (h Heir) Inherit(ctx context.Context, logs []ArchivedLog, epoch int32) ([]Pointer, error) {
	pointers := make([]Pointer, len(logs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(surveyedAtOnce)
	for i, l := range logs {
		group.Go(func() error {
			m, err := h.bucket.Inherit(ctx, l.dir, l.manifest, l.frontier, l.Start, epoch)
			if err != nil {
				return fmt.Errorf("cannot store a manifest of partition %s: %w", l.ID, err)
			}
			pointers[i] = pointerTo(m)
			return nil
		})
	}
	return pointers, group.Wait()
}
