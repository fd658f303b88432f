package remote

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

const (
	// maxCensuses bounds the memory of listings under way, about 200 bytes a segment each.
	maxCensuses = 8
	censusRetry = time.Second
)

// ErrUnfinished is neither success nor failure: Tidy has more to do, at TidyAt.
var ErrUnfinished = errors.New("the survey goes on")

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
		// They must go before whatever a commit drops during the census.
		var stale []string
		for _, o := range manifests.objects {
			if o.name != w.current.Name {
				stale = append(stale, o.name)
			}
		}
		w.condemn(stale, nil)
	}
	w.census, w.surveyed = c, c.began
	return nil
}

// continueCensus takes in one page, and concludes after the last. A failure ends
// the census, so that sweeps get their turn before the next one.
func (w *Writer) continueCensus(ctx context.Context) error {
	c := w.census
	if !c.enter(ctx, w.bucket) {
		return ErrUnfinished
	}
	err := w.countPage(ctx, w.bucket.cfg.Store.(pager), "", c)
	if err == nil && c.cursor != "" {
		return ErrUnfinished
	}
	defer c.leave()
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

// enter reports whether c has its place among the censuses under way, which it keeps until
// it leaves or term ends. It never waits, as commits would wait with it.
func (c *census) enter(term context.Context, b *Bucket) bool {
	if c.leave != nil {
		return true
	}
	if !b.censuses.TryAcquire(1) {
		c.resumeAt = time.Now().Add(censusRetry)
		return false
	}
	release := sync.OnceFunc(func() { b.censuses.Release(1) })
	unbind := context.AfterFunc(term, release)
	c.leave = func() {
		unbind()
		release()
	}
	return true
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
