package remote

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/firn/firn/tier/store"
)

// Groups is the objects that hold the copies of one offsets topic. Their names and
// their content are the caller's.
type Groups struct {
	bucket *Bucket
	dir    string
}

// Groups does no I/O.
func (b *Bucket) Groups(topic [16]byte) Groups {
	return Groups{b, b.root + "groups/" + base64.RawURLEncoding.EncodeToString(topic[:]) + "/"}
}

// Key returns where the object of that name lies in the store.
func (g Groups) Key(name string) string { return g.dir + name }

// List returns the objects' names.
func (g Groups) List(ctx context.Context) ([]string, error) {
	names, err := g.bucket.list(ctx, g.dir)
	for i, key := range names {
		names[i] = strings.TrimPrefix(key, g.dir)
	}
	return names, err
}

// Get returns a whole object.
func (g Groups) Get(ctx context.Context, name string) ([]byte, error) {
	return g.bucket.get(ctx, g.Key(name))
}

// Put stores an object, if the bucket is this cluster's to write to.
func (g Groups) Put(ctx context.Context, name string, body []byte) error {
	if err := g.bucket.Check(ctx); err != nil {
		return err
	}
	return g.bucket.put(ctx, g.Key(name), body, store.Vital)
}

// Delete removes the objects and unfinished uploads whose names are doomed, and counts them.
func (g Groups) Delete(ctx context.Context, doomed func(name string) bool) (int, error) {
	keys, uploads, err := g.bucket.inventory(ctx, g.dir)
	if err != nil {
		return 0, err
	}
	spared := func(key string) bool { return !doomed(strings.TrimPrefix(key, g.dir)) }
	keys = slices.DeleteFunc(keys, spared)
	uploads = slices.DeleteFunc(uploads, func(u store.Upload) bool { return spared(u.Key) })
	return len(keys) + len(uploads), g.bucket.remove(ctx, keys, uploads)
}
