package remote

import (
	"cmp"
	"context"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// A pager is a store that can list a part of a directory. With one, a long log is
// surveyed a page at a time between its commits, which then never wait for all of it.
type pager interface {
	// ListPage lists some of the objects in dir whose names begin with stem. The
	// cursor is empty for the first page, and next is after the last.
	ListPage(ctx context.Context, dir, stem, cursor string) (page []store.Object, next string, err error)
}

// beginCensus lists the manifests before a Writer's first write, as they are what
// shows an etcd that has gone back. The other objects can wait.
func (w *Writer) beginCensus(ctx context.Context, p pager, c *census) error {
	if w.surveyed.IsZero() {
		var manifests census
		for more := true; more; more = manifests.cursor != "" {
			if err := w.countPage(ctx, p, manifest.Stem, &manifests); err != nil {
				return err
			}
		}
		if err := w.checkSequence(ctx, manifests.highest); err != nil {
			return err
		}
	}
	w.census, w.surveyed = c, c.began
	return nil
}

// continueCensus takes in one page, and concludes after the last. A failure ends
// the census, so that sweeps get their turn before the next one.
func (w *Writer) continueCensus(ctx context.Context) error {
	c := w.census
	err := w.countPage(ctx, w.bucket.cfg.Store.(pager), "", c)
	if err == nil && c.cursor != "" {
		return w.missing
	}
	var uploads []store.Upload
	if err == nil {
		err = within(ctx, w.bucket.chores, func() (err error) {
			uploads, err = w.bucket.cfg.Store.Unfinished(ctx, w.dir)
			return err
		})
	}
	if err == nil {
		err = w.conclude(ctx, c, uploads)
	}
	if w.census = nil; err != nil {
		w.surveyAt = time.Now()
	}
	return cmp.Or(err, w.missing)
}

func (w *Writer) countPage(ctx context.Context, p pager, stem string, c *census) error {
	return within(ctx, w.bucket.chores, func() error {
		page, next, err := p.ListPage(ctx, w.dir, stem, c.cursor)
		if err != nil {
			return err
		}
		for _, o := range page {
			w.count(c, o.Key)
		}
		c.cursor = next
		return nil
	})
}
