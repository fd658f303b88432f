package tier

import (
	"context"
	"log/slog"

	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/store"
)

const offsetsTopic = "__consumer_offsets"

// GroupObjects is the part of the bucket that holds consumer groups' offsets. The
// objects' names and content are the caller's. It writes and deletes only while no later
// generation owns the bucket.
type GroupObjects struct{ dir remote.Groups }

// GroupObjects returns the objects that belong to the offsets topic with that id.
func (a Archive) GroupObjects(topic [16]byte) GroupObjects {
	return GroupObjects{a.bucket.Groups(topic)}
}

// OpenGroupObjects is [Archive.GroupObjects] for a cluster that no broker has joined yet,
// such as one that is being restored into that generation. It does no I/O.
func OpenGroupObjects(s store.Store, clusterID string, generation int32, topic [16]byte) GroupObjects {
	return Archive{remote.NewBucket(remote.Config{
		Store: s, ClusterID: clusterID, Generation: generation, Logger: slog.New(slog.DiscardHandler),
		Committed: func(context.Context) ([]string, error) { return nil, nil },
	})}.GroupObjects(topic)
}

// Key returns where the object of that name lies in the store.
func (g GroupObjects) Key(name string) string { return g.dir.Key(name) }

// List returns the objects' names, in no order.
func (g GroupObjects) List(ctx context.Context) ([]string, error) { return g.dir.List(ctx) }

// Get returns a whole object, or [store.ErrNotFound].
func (g GroupObjects) Get(ctx context.Context, name string) ([]byte, error) {
	return g.dir.Get(ctx, name)
}

// Put stores an object under a name that has never been used.
func (g GroupObjects) Put(ctx context.Context, name string, body []byte) error {
	return g.dir.Put(ctx, name, body)
}

// Delete removes the objects and unfinished uploads whose names are doomed, and counts
// them. The bucket must show already that a restore does not need them.
func (g GroupObjects) Delete(ctx context.Context, doomed func(name string) bool) (int, error) {
	return g.dir.Delete(ctx, doomed)
}
