package replica

import (
	"context"
	"errors"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// RevisionOf says how far the metadata had come in im.
func RevisionOf(im *meta.Image) tier.Revision {
	return tier.Revision{Topics: im.CatalogRevision, Latest: im.Revision}
}

// Catalog is the cluster as a [tier.Catalog].
type Catalog struct {
	Cluster *cluster.Cluster
	// Keeper needs the Engine's bucket, so it is set after the Engine has joined
	// and before any log is opened.
	Keeper *backup.Keeper
}

// CommitPointer implements [tier.Catalog].
func (c *Catalog) CommitPointer(ctx context.Context, id tier.ID, epoch int32, prev, next tier.Pointer) error {
	return fenced(c.Cluster.CommitPointer(ctx, id.TopicID, id.Partition, epoch, meta.Pointer(prev), meta.Pointer(next)))
}

// CommitStart implements [tier.Catalog].
func (c *Catalog) CommitStart(ctx context.Context, id tier.ID, epoch int32, start int64) error {
	return fenced(c.Cluster.CommitLogStart(ctx, id.TopicID, id.Partition, epoch, start))
}

// fenced does not tell a commit that was overtaken from one that was refused:
// either way a later leader now decides what stays in the bucket.
func fenced(err error) error {
	if errors.Is(err, cluster.ErrFenced) || errors.Is(err, cluster.ErrOvertaken) {
		return tier.ErrFenced
	}
	return err
}

// Pointers implements [tier.Catalog].
func (c *Catalog) Pointers(ctx context.Context) (map[tier.ID]tier.Pointer, error) {
	im, err := c.Cluster.Sync(ctx)
	if err != nil {
		return nil, err
	}
	pointers := map[tier.ID]tier.Pointer{}
	for _, t := range im.Topics() {
		for index, p := range t.Partitions {
			pointers[tier.ID{Topic: t.Name, TopicID: t.ID, Partition: int32(index)}] = tier.Pointer(p.Pointer)
		}
	}
	return pointers, nil
}

// AwaitDescription implements [tier.Catalog].
func (c *Catalog) AwaitDescription(ctx context.Context, id tier.ID) error {
	return c.Keeper.AwaitTopic(ctx, id.TopicID)
}
