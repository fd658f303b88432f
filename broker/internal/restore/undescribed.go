package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// Open returns what belongs in From. Kept disks can do without a bucket that never took
// anything, or has lost its descriptions. A mistyped URL looks the same, though, and would
// cost every evicted record, so that takes an order in so many words.
func (o *Options) Open(ctx context.Context, s store.Store, clusterID string) (*backup.Stored, error) {
	stored, err := backup.Open(ctx, s, clusterID)
	if len(o.Kept) == 0 || !errors.Is(err, backup.ErrNoCluster) && !errors.Is(err, tier.ErrUndescribed) {
		return stored, err
	}
	// A cluster's id is spelled as a topic's is.
	if !o.AllowDamage || new(meta.TopicID).UnmarshalText([]byte(clusterID)) != nil {
		return nil, fmt.Errorf("%w. If you are sure of the bucket, --allow-damage with --cluster and the cluster_id in a log dir's firn.json "+
			"restores what the kept disks hold, without its settings", err)
	}
	return &backup.Stored{
		Store: s, Reader: tier.NewArchiveReader(s, clusterID), Generations: []int32{0},
		Description: backup.Description{Version: backup.FormatVersion, ClusterID: clusterID},
	}, nil
}
