package remote

import (
	"context"
	"fmt"
	"maps"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// Describe stores a description of the cluster at an etcd revision.
func (b *Bucket) Describe(ctx context.Context, revision int64, body []byte) error {
	if err := b.Check(ctx); err != nil {
		return err
	}
	key := fmt.Sprintf("%scluster/%d.%d-%s.json", b.root, b.cfg.Generation, revision, manifest.Nonce())
	if err := b.put(ctx, key, body, store.Vital); err != nil {
		return err
	}
	b.noteLegible(key)
	return nil
}

// Described returns the revision of the newest description, or 0. It fails if that is
// in a later format, whose content a successor from this code would drop.
func (b *Bucket) Described(ctx context.Context) (newest int64, err error) {
	revisions, err := b.descriptions(ctx)
	for _, revision := range revisions {
		newest = max(newest, revision)
	}
	for key, revision := range revisions {
		if err == nil && revision == newest {
			err = b.checkDescription(ctx, key)
		}
	}
	return newest, err
}

// PruneDescriptions deletes the descriptions of revisions below before, unless one
// is in a later format.
func (b *Bucket) PruneDescriptions(ctx context.Context, before int64) error {
	revisions, err := b.descriptions(ctx)
	if err != nil {
		return err
	}
	var keys []string
	for key, revision := range revisions {
		if revision >= before {
			continue
		}
		if err := b.checkDescription(ctx, key); err != nil {
			return err
		}
		keys = append(keys, key)
	}
	return b.remove(ctx, keys, nil)
}

// checkDescription downloads each description once at most.
func (b *Bucket) checkDescription(ctx context.Context, key string) error {
	b.mu.Lock()
	known := b.legible[key]
	b.mu.Unlock()
	if known {
		return nil
	}
	err := b.checkVersion(ctx, key, DescriptionVersion)
	if err == nil {
		b.noteLegible(key)
	}
	return err
}

func (b *Bucket) noteLegible(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.legible[key] = true
}

// descriptions returns the revisions of this generation's descriptions, by key.
func (b *Bucket) descriptions(ctx context.Context) (map[string]int64, error) {
	if err := b.Check(ctx); err != nil {
		return nil, err
	}
	dir := b.root + "cluster/"
	keys, err := b.list(ctx, dir)
	if err != nil {
		return nil, err
	}
	revisions := map[string]int64{}
	for _, key := range keys {
		var generation int32
		var revision int64
		if _, err := fmt.Sscanf(key[len(dir):], "%d.%d-", &generation, &revision); err == nil && generation == b.cfg.Generation {
			revisions[key] = revision
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.legible, func(key string, _ bool) bool { return revisions[key] == 0 })
	return revisions, nil
}
