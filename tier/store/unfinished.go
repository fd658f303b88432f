package store

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// Unfinished implements [Store].
//
// MinIO takes the prefix of a listing of uploads for one whole key, so this
// also asks by name about each key that might have one. It misses only an upload
// that another process left behind before MinIO restarted, and MinIO expires
// those by itself.
func (b *Bucket) Unfinished(ctx context.Context, dir string) ([]Upload, error) {
	if err := checkDir(dir); err != nil {
		return nil, err
	}
	prefix := b.loc.prefix + dir
	found, err := b.listUploads(ctx, dir, prefix)
	if err != nil {
		return nil, err
	}
	suspects, err := b.suspects(ctx, dir, found)
	if err != nil {
		return nil, err
	}
	for _, key := range suspects {
		exact, err := b.listUploads(ctx, dir, key)
		if err != nil {
			return nil, err
		}
		if exact = slices.DeleteFunc(exact, func(u Upload) bool { return u.Key != key }); len(exact) == 0 {
			b.abandoned.forget(key)
		}
		found = append(slices.DeleteFunc(found, func(u Upload) bool { return u.Key == key }), exact...)
	}
	// Callers abort what they get, so a store that ignores the prefix is not believed.
	found = slices.DeleteFunc(found, func(u Upload) bool { return !strings.HasPrefix(u.Key, prefix) })
	for i := range found {
		found[i].Key = strings.TrimPrefix(found[i].Key, b.loc.prefix)
	}
	return slices.DeleteFunc(found, func(u Upload) bool { return !validKey(u.Key) }), nil
}

// suspects returns the full keys below dir for which found, the answer to a
// listing by prefix, cannot be trusted.
func (b *Bucket) suspects(ctx context.Context, dir string, found []Upload) ([]string, error) {
	if b.transport == nil {
		return nil, nil
	}
	prefix, keys := b.loc.prefix+dir, b.abandoned.all()
	if len(found) == 0 || prefix == "" {
		// Given no prefix, MinIO lists in one page what was begun since it
		// started, some versions for every bucket. A store that has more pages,
		// or forbids the question, has honoured the prefix.
		recent, _, err := b.uploadsPage(ctx, dir, "", Upload{})
		if err != nil && !refusedWith(err, codeAccessDenied) {
			return nil, err
		}
		for _, u := range recent {
			keys = append(keys, u.Key)
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// listUploads returns the uploads that the store lists for prefix.
func (b *Bucket) listUploads(ctx context.Context, dir, prefix string) ([]Upload, error) {
	var all []Upload
	for cursor := (Upload{}); ; {
		page, next, err := b.uploadsPage(ctx, dir, prefix, cursor)
		all = append(all, page...)
		if err != nil || next == (Upload{}) || next == cursor {
			return all, err
		}
		cursor = next
	}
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
	if refusedWith(err, codeNoSuchUpload) || refusedWith(err, codeNoSuchKey) {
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

func (a *abandoned) all() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.keys)
}
