package remote

import (
	"context"
	"path"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// remove is the only way that objects leave the bucket. The caller has recorded
// the drop there already, so a restore either saw that record, or wrote its
// generation in time for this check to see it.
func (b *Bucket) remove(ctx context.Context, keys []string, uploads []store.Upload) error {
	if len(keys)+len(uploads) == 0 {
		return nil
	}
	if err := b.check(ctx, time.Now()); err != nil {
		return err
	}
	// No manifest or page may outlast an object that it lists.
	var byKind [manifest.KindSegment + 1][]string
	for _, key := range keys {
		origin, _ := manifest.ParseName(path.Base(key))
		byKind[origin.Kind] = append(byKind[origin.Kind], key)
	}
	return within(ctx, b.chores, func() error {
		for _, keys := range byKind {
			if err := b.cfg.Store.Delete(ctx, keys); err != nil {
				return err
			}
			b.SweptObjects.Add(int64(len(keys)))
		}
		for _, upload := range uploads {
			if err := b.cfg.Store.Abort(ctx, upload); err != nil {
				return err
			}
		}
		return nil
	})
}

// PurgeTopic deletes a topic's objects and unfinished uploads, and counts them.
func (b *Bucket) PurgeTopic(ctx context.Context, topic string, id [16]byte) (int, error) {
	if err := b.Check(ctx); err != nil {
		return 0, err
	}
	keys, uploads, err := b.inventory(ctx, b.topicDir(topic, id))
	if err != nil {
		return 0, err
	}
	return len(keys) + len(uploads), b.remove(ctx, keys, uploads)
}
