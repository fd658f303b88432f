package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Bucket is a [Store] on S3, MinIO or a local directory. It cancels requests
// that stall, retries passing faults a few times, and counts every request.
type Bucket struct {
	cfg Config
	loc location
	// driver builds the client on first use, since that reads files.
	driver    func() (driver, error)
	transport *transport // nil for a directory
	keyring   *keyring   // likewise

	backoff  time.Duration // before the first retry
	partSize int64
	pageSize int

	// digestAll is set once large bodies are known to need Content-MD5 too.
	digestAll atomic.Bool
	// unencrypted is set once the store has ignored a request to encrypt.
	unencrypted atomic.Bool

	abandoned abandoned
	counters  counters

	latencies latencies
}

var _ Store = (*Bucket)(nil)

// Open returns the bucket that cfg describes. It fails only as [Config.Check] does, or
// on [Config.CAFile], which is all that it reads; [Bucket.Probe] tells whether the
// bucket is there.
func Open(cfg Config) (*Bucket, error) {
	loc, err := cfg.locate()
	if err != nil {
		return nil, err
	}
	cfg.StallTimeout = cmp.Or(max(cfg.StallTimeout, 0), defaultStallTimeout)
	b := &Bucket{cfg: cfg, loc: loc, backoff: firstBackoff, partSize: partSize, pageSize: pageSize}
	b.driver = sync.OnceValues(b.newDriver)
	if loc.scheme != "file" {
		if b.transport, err = newTransport(cfg); err != nil {
			return nil, err
		}
		find := func(ctx context.Context) (*keys, error) { return findKeys(ctx, cfg, loc.scheme) }
		b.keyring = newKeyring(find, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)))
		b.digestAll.Store(unprotected(loc.endpoint))
	}
	return b, nil
}

func (b *Bucket) newDriver() (driver, error) {
	switch b.loc.scheme {
	case "s3":
		return newS3(b.cfg, b.loc, b.transport, b.keyring)
	case "minio":
		return newMinio(b.cfg, b.loc, b.transport, b.keyring)
	default:
		return &fileDriver{root: b.loc.bucket, minFree: b.cfg.MinFreeBytes}, nil
	}
}

// String returns the bucket's URL.
func (b *Bucket) String() string { return b.loc.String() }

// Close drops idle connections, and stops renewing credentials. Calls in flight end with their contexts.
func (b *Bucket) Close() {
	if b.transport != nil {
		b.keyring.close()
		b.transport.pool.CloseIdleConnections()
	}
}

// List implements [Store]. The empty dir is the whole prefix.
func (b *Bucket) List(ctx context.Context, dir string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := checkDir(dir); err != nil {
			yield(Object{}, err)
			return
		}
		for cursor := ""; ; {
			page, next, err := b.listPage(ctx, opList, dir, cursor, b.pageSize)
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, object := range page {
				if !yield(object, nil) {
					return
				}
			}
			if cursor = next; cursor == "" {
				return
			}
		}
	}
}

// listPage leaves out what no Put could have written, such as the empty
// objects by which consoles mark folders.
func (b *Bucket) listPage(ctx context.Context, op op, prefix, cursor string, limit int) (page []Object, next string, err error) {
	err = b.request(ctx, op, prefix, func(ctx context.Context, d driver) (err error) {
		page, next, err = d.list(ctx, b.loc.prefix+prefix, cursor, limit)
		return err
	})
	for i := range page {
		page[i].Key = strings.TrimPrefix(page[i].Key, b.loc.prefix)
	}
	return slices.DeleteFunc(page, func(o Object) bool { return !validKey(o.Key) }), next, err
}

// exists looks for key in a listing, where it sorts before all that extend it.
func (b *Bucket) exists(ctx context.Context, key string) (bool, error) {
	page, _, err := b.listPage(ctx, opList, key, "", 1)
	return len(page) > 0 && page[0].Key == key, err
}

// Delete implements [Store].
func (b *Bucket) Delete(ctx context.Context, keys []string) error {
	full := make([]string, len(keys))
	for i, key := range keys {
		if err := checkKey(key); err != nil {
			return err
		}
		full[i] = b.loc.prefix + key
	}
	for batch := range slices.Chunk(full, b.pageSize) {
		err := b.request(ctx, opDelete, "", func(ctx context.Context, d driver) (err error) {
			batch, err = d.remove(ctx, batch)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func checkKey(key string) error {
	if !validKey(key) {
		return fmt.Errorf("%q is not a valid object key", key)
	}
	return nil
}

func checkDir(dir string) error {
	if name, ok := strings.CutSuffix(dir, "/"); dir != "" && (!ok || !validKey(name)) {
		return fmt.Errorf("%q is not a valid object key followed by a slash", dir)
	}
	return nil
}
