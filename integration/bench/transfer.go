package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	parallelTransfers = 16
	getBytes          = 8 * mib
	putBytes          = 16 * mib
)

// A mover is the limit for a store: it moves bytes to or from a bucket, and does nothing
// else with them.
type mover struct {
	client *minio.Core
	bucket string
}

func newMover(t *scope, url string, bucket *harness.Bucket) mover {
	transport := &http.Transport{MaxIdleConnsPerHost: parallelTransfers}
	t.Cleanup(transport.CloseIdleConnections)
	client, err := minio.NewCore(strings.TrimPrefix(url, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(harness.AccessKey, harness.SecretKey, ""), Region: harness.Region, Transport: transport,
	})
	t.must("make a client for the store", err)
	return mover{client: client, bucket: bucket.Name}
}

type objectRange struct {
	key      string
	from, to int64 // to is exclusive
}

// ranges divides objects into what one GET brings.
func (m mover) ranges(t *scope, keys []string) (ranges []objectRange) {
	for _, key := range keys {
		object, err := m.client.StatObject(harness.Context(t), m.bucket, key, minio.StatObjectOptions{})
		t.must("find the size of "+key, err)
		for from := int64(0); from < object.Size; from += getBytes {
			ranges = append(ranges, objectRange{key, from, min(from+getBytes, object.Size)})
		}
	}
	return ranges
}

func (m mover) download(ctx context.Context, ranges []objectRange) (int64, error) {
	return inParallel(ctx, len(ranges), func(ctx context.Context, i int) (int64, error) { return m.get(ctx, ranges[i]) })
}

func (m mover) get(ctx context.Context, r objectRange) (int64, error) {
	var opts minio.GetObjectOptions
	if err := opts.SetRange(r.from, r.to-1); err != nil {
		return 0, err
	}
	body, _, _, err := m.client.GetObject(ctx, m.bucket, r.key, opts)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	// Left to itself, io.Discard would read 8 KiB at a time.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, make([]byte, readWindow))
	if err == nil && n != r.to-r.from {
		err = fmt.Errorf("bytes %d to %d of %s came as %d bytes", r.from, r.to, r.key, n)
	}
	return n, err
}

func randomObject() []byte {
	object := make([]byte, putBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(object) // it never fails
	return object
}

// upload stores copies of an object, from memory and without a checksum.
func (m mover) upload(ctx context.Context, object []byte, copies int) (int64, error) {
	return inParallel(ctx, copies, func(ctx context.Context, i int) (int64, error) {
		size := int64(len(object))
		_, err := m.client.PutObject(ctx, m.bucket, fmt.Sprint("copy", i), bytes.NewReader(object), size, "", "", minio.PutObjectOptions{DisableContentSha256: true})
		return size, err
	})
}

// inParallel makes n transfers, and returns the sum of their bytes.
func inParallel(ctx context.Context, n int, transfer func(ctx context.Context, i int) (int64, error)) (int64, error) {
	var total atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(parallelTransfers)
	for i := range n {
		all.Go(func() error {
			moved, err := transfer(ctx, i)
			total.Add(moved)
			return err
		})
	}
	err := all.Wait()
	return total.Load(), err
}
