package tier

import (
	"context"

	"github.com/firn/firn/tier/internal/remote"
)

// DescriptionVersion is the newest `version` of a description, which is JSON, that an
// Archive lets its caller build on or delete.
const DescriptionVersion = remote.DescriptionVersion

// Archive is the cluster's part of the bucket, apart from any one log. It writes
// and deletes only while Check passes.
type Archive struct{ bucket *remote.Bucket }

// Archive returns the Engine's bucket.
func (e *Engine) Archive() Archive { return Archive{e.bucket} }

// Check returns nil if the bucket can be reached, holds every manifest that the
// cluster has committed, and has not been restored into a later generation.
func (a Archive) Check(ctx context.Context) error { return a.bucket.Check(ctx) }

// Err returns the error of the latest check, without making one.
func (a Archive) Err() error { return a.bucket.Err() }

// Describe stores a description of the cluster at a revision of its metadata.
func (a Archive) Describe(ctx context.Context, revision int64, body []byte) error {
	return a.bucket.Describe(ctx, revision, body)
}

// Described returns the revision of the newest description, or 0.
func (a Archive) Described(ctx context.Context) (int64, error) { return a.bucket.Described(ctx) }

// PruneDescriptions deletes the descriptions of revisions below before.
func (a Archive) PruneDescriptions(ctx context.Context, before int64) error {
	return a.bucket.PruneDescriptions(ctx, before)
}

// PurgeTopic deletes a topic's objects and unfinished uploads, and counts them.
// A description must show the topic as deleted first.
func (a Archive) PurgeTopic(ctx context.Context, name string, id [16]byte) (found int, err error) {
	found, err = a.bucket.PurgeTopic(ctx, name, id)
	if err == nil && name == offsetsTopic { // which uploads nothing, and has its copies elsewhere
		return a.GroupObjects(id).Delete(ctx, func(string) bool { return true })
	}
	return found, err
}
