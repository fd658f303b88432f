package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// ErrUndescribed says that a cluster has objects of topics, and nothing to say whose they are.
var ErrUndescribed = errors.New("the cluster's description is missing")

// Description is one of the cluster's descriptions.
type Description struct {
	Key        string
	Generation int32
	Revision   int64
	Body       []byte
}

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

// Described returns the revision of this generation's newest description, or 0. It fails if
// that is in a later format, whose content a successor from this code would drop.
func (b *Bucket) Described(ctx context.Context) (newest int64, err error) {
	all, err := b.descriptions(ctx)
	for _, d := range all {
		if err == nil && d.Generation == b.cfg.Generation && d.Revision >= newest {
			newest, err = d.Revision, b.checkDescription(ctx, d.Key)
		}
	}
	return newest, err
}

// PruneDescriptions deletes the descriptions of revisions below before, unless one is in a
// later format. Those of earlier generations go too, once this one has its own.
func (b *Bucket) PruneDescriptions(ctx context.Context, before int64) error {
	all, err := b.descriptions(ctx)
	if err != nil || len(all) == 0 || all[0].Generation != b.cfg.Generation {
		return err
	}
	var keys []string
	for _, d := range all {
		if d.Generation == b.cfg.Generation && d.Revision >= before {
			continue
		}
		if err := b.checkDescription(ctx, d.Key); err != nil {
			return err
		}
		keys = append(keys, d.Key)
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

// descriptions is listDescriptions for a cluster that owns the bucket.
func (b *Bucket) descriptions(ctx context.Context) ([]Description, error) {
	if err := b.Check(ctx); err != nil {
		return nil, err
	}
	all, err := b.listDescriptions(ctx)
	if err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	for _, d := range all {
		listed[d.Key] = true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.legible, func(key string, _ bool) bool { return !listed[key] })
	return all, nil
}

// listDescriptions returns those of every generation, newest first and without their bodies.
func (b *Bucket) listDescriptions(ctx context.Context) (all []Description, err error) {
	dir := b.root + "cluster/"
	keys, err := b.list(ctx, dir)
	for _, key := range keys {
		d := Description{Key: key}
		if _, err := fmt.Sscanf(key[len(dir):], "%d.%d-", &d.Generation, &d.Revision); err == nil {
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(x, y Description) int {
		return cmp.Or(cmp.Compare(y.Generation, x.Generation), cmp.Compare(y.Revision, x.Revision), cmp.Compare(x.Key, y.Key))
	})
	return all, err
}

// NewestDescription returns the highest by generation, then revision. It is zero for a
// cluster that has written none, and so has uploaded nothing.
func (b *Bucket) NewestDescription(ctx context.Context) (Description, error) {
	for looks, uploaded := 1, false; ; looks++ {
		all, err := b.listDescriptions(ctx)
		if err == nil && len(all) == 0 && !uploaded {
			if uploaded, err = b.holdsAny(ctx, b.root+"topics/"); uploaded {
				continue // The description that comes before a first upload may be as new as that.
			}
		}
		switch {
		case err == nil && len(all) == 0 && uploaded:
			return Description{}, fmt.Errorf("%w: %scluster/ is empty, and %[2]stopics/ is not. If the bucket is a copy, finish copying it", ErrUndescribed, b.root)
		case err != nil || len(all) == 0:
			return Description{}, err
		}
		d := all[0]
		if d.Body, err = b.get(ctx, d.Key); err == nil {
			return d, d.checkFormat()
		}
		// A running cluster deletes one only when it has written a newer.
		if !errors.Is(err, store.ErrNotFound) || looks >= maxLooks {
			return Description{}, err
		}
	}
}

// checkFormat leaves it to whoever decodes the body to find that it is damaged.
func (d Description) checkFormat() error {
	var object struct {
		Version int `json:"version"`
	}
	_ = json.Unmarshal(d.Body, &object)
	return segment.CheckVersion(d.Key, object.Version, DescriptionVersion)
}
