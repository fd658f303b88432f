package main

import (
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const memoryBucket = "bucket"

// startMemoryStore serves S3's API from this process, for more objects than MinIO
// would store in a few minutes.
func startMemoryStore(t *scope) *httptest.Server {
	backend := &indexed{Backend: s3mem.New()}
	t.must("make a bucket", backend.CreateBucket(memoryBucket))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	return server
}

// indexed makes a page of a listing cost the same in a bucket of any size, as in S3.
// The back end alone would look at every object.
type indexed struct {
	gofakes3.Backend

	mu      sync.Mutex
	objects []*gofakes3.Content // by key
}

func (x *indexed) find(key string) (int, bool) {
	return slices.BinarySearchFunc(x.objects, key, func(o *gofakes3.Content, key string) int { return strings.Compare(o.Key, key) })
}

func (x *indexed) PutObject(bucket, key string, meta map[string]string, body io.Reader, size int64, conditions *gofakes3.PutConditions) (gofakes3.PutObjectResult, error) {
	result, err := x.Backend.PutObject(bucket, key, meta, body, size, conditions)
	x.mu.Lock()
	defer x.mu.Unlock()
	if at, found := x.find(key); err == nil && !found {
		x.objects = slices.Insert(x.objects, at, &gofakes3.Content{Key: key, Size: size})
	}
	return result, err
}

func (x *indexed) DeleteMulti(bucket string, keys ...string) (gofakes3.MultiDeleteResult, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, key := range keys {
		if at, found := x.find(key); found {
			x.objects = slices.Delete(x.objects, at, at+1)
		}
	}
	return x.Backend.DeleteMulti(bucket, keys...)
}

func (x *indexed) ListBucket(bucket string, prefix *gofakes3.Prefix, page gofakes3.ListBucketPage) (*gofakes3.ObjectList, error) {
	if prefix == nil || prefix.Delimiter != "" {
		return x.Backend.ListBucket(bucket, prefix, page)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	list := gofakes3.NewObjectList()
	at, _ := x.find(max(prefix.Prefix, page.Marker+"\x00"))
	for _, o := range x.objects[at:] {
		if !strings.HasPrefix(o.Key, prefix.Prefix) {
			break
		}
		if n := int64(len(list.Contents)); n > 0 && n == page.MaxKeys {
			list.IsTruncated, list.NextMarker = true, list.Contents[n-1].Key
			break
		}
		list.Add(new(*o))
	}
	return list, nil
}
