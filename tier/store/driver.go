package store

import (
	"context"
	"io"
)

// driver is one kind of store. Each method is one request, on full keys;
// prefixes, timeouts, retries and counting are the [Bucket]'s.
type driver interface {
	put(ctx context.Context, key string, body payload, class Class) error
	// get asks for the bytes from start up to end, or all if end is negative.
	get(ctx context.Context, key string, start, end int64) (extent, error)
	// list returns a page of about limit objects whose keys begin with prefix,
	// and the cursor of the next page. The empty cursor is both first and last.
	list(ctx context.Context, prefix, cursor string, limit int) (page []Object, next string, err error)
	// folders returns the prefixes that extend prefix to the next slash, unless there are
	// more than limit of those and of the objects beside them.
	folders(ctx context.Context, prefix string, limit int) (found []string, more bool, err error)
	// remove deletes at most pageSize objects. If it fails, left holds those
	// that may remain.
	remove(ctx context.Context, keys []string) (left []string, err error)
	// uploads pages as list does, with the zero Upload as the empty cursor.
	uploads(ctx context.Context, prefix string, cursor Upload) (page []Upload, next Upload, err error)
	abort(ctx context.Context, upload Upload) error
}

// service is a driver that speaks the S3 protocol.
type service interface {
	driver
	createBucket(ctx context.Context) error
	begin(ctx context.Context, key string) (id string, err error)
	// putPart counts parts from 1.
	putPart(ctx context.Context, upload Upload, number int, body payload) (etag string, err error)
	complete(ctx context.Context, upload Upload, etags []string) error

	// The rest is for [Try]. A broker needs none of it.

	// versioning returns Enabled, Suspended, or "" if it was never turned on.
	versioning(ctx context.Context) (string, error)
	// lifecycle returns the rules that are enabled.
	lifecycle(ctx context.Context) ([]rule, error)
	// versions returns a page of the versions and delete markers under prefix.
	versions(ctx context.Context, prefix string) ([]version, error)
	removeVersion(ctx context.Context, v version) error
}

// pageSize is the most keys that S3 lists or deletes in one request.
const pageSize = 1000

// payload is the body of one request.
type payload struct {
	*io.SectionReader
	md5 string // in base64; empty sends none
}

// extent is the answer to a get. It need not be what was asked for: a store
// may ignore the range, or cut it short.
type extent struct {
	io.ReadCloser
	start int64 // where in the object the first byte lies
	total int64 // the object's size; negative if the store did not say
}
