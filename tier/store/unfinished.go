package store

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// Unfinished implements [Store].
//
// MinIO takes the prefix of a listing of uploads for a whole key. Given none,
// it lists those begun since it last started. So this also asks in both of
// those ways, and misses only an upload that another process left behind before
// MinIO restarted. MinIO expires such uploads by itself.
func (b *Bucket) Unfinished(ctx context.Context, dir string) ([]Upload, error) {
	if err := checkDir(dir); err != nil {
		return nil, err
	}
	prefix := b.loc.prefix + dir
	found, err := b.listUploads(ctx, dir, prefix)
	if err == nil && len(found) == 0 && b.transport != nil && prefix != "" {
		found, err = b.recentUploads(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	for _, key := range b.abandoned.below(prefix) {
		exact, err := b.listUploads(ctx, dir, key)
		if err != nil {
			return nil, err
		}
		if len(exact) == 0 {
			b.abandoned.forget(key)
		}
		// The ids of one upload may differ between the two kinds of listing.
		found = slices.DeleteFunc(found, func(u Upload) bool { return u.Key == key })
		found = append(found, exact...)
	}
	var uploads []Upload
	for _, u := range found {
		if key := strings.TrimPrefix(u.Key, b.loc.prefix); strings.HasPrefix(u.Key, prefix) && validKey(key) {
			uploads = append(uploads, Upload{Key: key, ID: u.ID})
		}
	}
	return uploads, nil
}

// listUploads returns the uploads that the store lists for prefix.
func (b *Bucket) listUploads(ctx context.Context, dir, prefix string) ([]Upload, error) {
	var all []Upload
	for cursor := (Upload{}); ; {
		page, next, err := b.uploadsPage(ctx, dir, prefix, cursor)
		all = append(all, page...)
		if cursor = next; err != nil || cursor == (Upload{}) {
			return all, err
		}
	}
}

// recentUploads asks without a prefix. MinIO answers in one page; a store with
// more pages, or one that forbids the question, has honoured the prefix.
func (b *Bucket) recentUploads(ctx context.Context, dir string) ([]Upload, error) {
	page, _, err := b.uploadsPage(ctx, dir, "", Upload{})
	if refusedWith(err, codeAccessDenied) {
		return nil, nil
	}
	return page, err
}

func (b *Bucket) uploadsPage(ctx context.Context, dir, prefix string, cursor Upload) (page []Upload, next Upload, err error) {
	err = b.request(ctx, opList, dir, func(ctx context.Context, d driver) (err error) {
		page, next, err = d.uploads(ctx, prefix, cursor)
		return err
	})
	if refusedWith(err, codeNoSuchUpload) {
		return nil, Upload{}, nil // how some stores say that there are none
	}
	return page, next, err
}

// Abort implements [Store].
func (b *Bucket) Abort(ctx context.Context, upload Upload) error {
	if err := checkKey(upload.Key); err != nil {
		return err
	}
	if upload.ID == "" {
		return nil // To some stores, an abort without an id deletes the object.
	}
	err := b.request(ctx, opAbort, upload.Key, func(ctx context.Context, d driver) error {
		return d.abort(ctx, Upload{Key: b.loc.prefix + upload.Key, ID: upload.ID})
	})
	if resultOf(err) == resultNotFound {
		return nil
	}
	return err
}

const maxAbandoned = 1024

// abandoned holds the full keys under which this process may have left an
// upload behind: the latest maxAbandoned of them.
type abandoned struct {
	mu   sync.Mutex
	keys []string // oldest first
}

func (a *abandoned) add(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.keys, key) {
		a.keys = append(a.keys[max(0, len(a.keys)+1-maxAbandoned):], key)
	}
}

func (a *abandoned) forget(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keys = slices.DeleteFunc(a.keys, func(k string) bool { return k == key })
}

func (a *abandoned) below(prefix string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.keys), func(k string) bool { return !strings.HasPrefix(k, prefix) })
}
