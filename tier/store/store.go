// Package store is the object store under the cold tier: one small interface,
// with drivers for S3, MinIO and a local directory.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// ErrNotFound means that the store answered, and that its bucket holds no such
// key. A missing bucket, a refusal or a timeout is never ErrNotFound.
var ErrNotFound = errors.New("no such object")

// ErrShort means that the store answered, and that the object ends before the
// range that was asked for does. A response that breaks off is never ErrShort.
var ErrShort = errors.New("the object is too short")

// Store holds immutable objects under slash-separated keys, which are relative
// to the prefix that it was opened with. It is safe for concurrent use.
type Store interface {
	// Probe checks that the bucket can be reached and read. Its error says in
	// plain words what is wrong and which setting to change.
	Probe(ctx context.Context) error

	// Put stores all of body, durably and atomically. It streams: memory use
	// does not depend on the size of the object.
	Put(ctx context.Context, key string, body *io.SectionReader, class Class) error

	// Get reads length bytes from offset on, or all that follow if length is
	// negative. The reader yields exactly those bytes or an error.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)

	// List yields the objects at any depth below dir, which ends in a slash,
	// in no promised order. An error ends the sequence.
	List(ctx context.Context, dir string) iter.Seq2[Object, error]

	// Delete removes any number of objects. A key that is absent is no error.
	Delete(ctx context.Context, keys []string) error

	// Unfinished lists the uploads below dir that were begun and neither
	// completed nor aborted. They hold space, but List does not show them.
	Unfinished(ctx context.Context, dir string) ([]Upload, error)

	// Abort discards an unfinished upload. One that is gone is no error.
	Abort(ctx context.Context, upload Upload) error
}

// Class says whether a store that is short of space may refuse an object.
type Class int

const (
	// Bulk objects hold records, and may be refused.
	Bulk Class = iota
	// Vital objects are small, and space cannot be freed without them.
	Vital
)

// Object is one entry of a listing.
type Object struct {
	Key  string
	Size int64
	// Modified is when it was stored, by the store's clock, or zero if that is not known.
	Modified time.Time
}

// Upload names an unfinished upload.
type Upload struct {
	Key string
	ID  string
}
