package tier

import (
	"context"
	"log/slog"

	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/store"
)

// ErrUndescribed says that a bucket has lost the description of a cluster that has uploaded.
var ErrUndescribed = remote.ErrUndescribed

// ArchivedClusters returns, in order, the ids of the clusters that a store holds.
func ArchivedClusters(ctx context.Context, s store.Store) ([]string, error) {
	return remote.Clusters(ctx, s)
}

// ArchiveReader reads one cluster's part of a store, with no Engine and no Catalog. The
// cluster may be running. It only lists and gets, and is safe for concurrent use.
type ArchiveReader struct {
	store  store.Store
	bucket *remote.Bucket
}

// NewArchiveReader does no I/O.
func NewArchiveReader(s store.Store, clusterID string) *ArchiveReader {
	return &ArchiveReader{s, remote.NewBucket(remote.Config{
		Store: s, ClusterID: clusterID, Logger: slog.New(slog.DiscardHandler),
	})}
}

// Generations returns those that have claimed the cluster's part of the store, in order. The
// last owns it. There is none if the store does not hold the cluster.
func (r *ArchiveReader) Generations(ctx context.Context) ([]int32, error) {
	return r.bucket.Generations(ctx)
}

// ArchivedDescription is what [Archive.Describe] stored.
type ArchivedDescription struct {
	Key        string
	Generation int32
	Revision   int64
	Body       []byte
}

// Description returns the newest, by generation and then revision. It is zero if the cluster
// never wrote one. It never falls back on an older one, which could show a deleted topic.
func (r *ArchiveReader) Description(ctx context.Context) (ArchivedDescription, error) {
	d, err := r.bucket.NewestDescription(ctx)
	return ArchivedDescription(d), err
}
