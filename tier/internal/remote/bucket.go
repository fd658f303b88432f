// Package remote is the write side of the cold tier: it uploads segments,
// commits manifests, and deletes what they no longer list.
package remote

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/store"
)

const (
	// Segments, listings and deletions, and small objects have separate bounds,
	// so that a manifest never queues behind gigabytes or a long listing.
	maxUploads = 32
	maxChores  = 64
	maxCalls   = 128
	// maxSmallUploads is for the segments of an upload interval, which must not queue either.
	maxSmallUploads = 64

	// maxTopicInKey leaves room for the topic id in one name of a file system.
	maxTopicInKey = 200
)

// Config says whose objects a Bucket holds.
type Config struct {
	Store      store.Store
	ClusterID  string
	Generation int32
	// Delay is how long an object stays once nothing lists it.
	Delay time.Duration
	// Committed returns the keys of all committed manifests, read afresh.
	Committed func(context.Context) ([]string, error)
	// UploadLimit paces the batches of segments, and nothing else.
	UploadLimit *pace.Limiter
	Logger      *slog.Logger
}

// Bucket is one cluster's part of a store. It is safe for concurrent use.
type Bucket struct {
	cfg                    Config
	root                   string
	uploads, chores, calls *semaphore.Weighted
	smallUploads, censuses *semaphore.Weighted
	removals               *semaphore.Weighted

	UploadedSegments, UploadedBytes, SweptObjects atomic.Int64

	checking *semaphore.Weighted // held through a check
	found    map[string]bool     // guarded by checking; the manifests that an unfinished verification has seen
	stash    stash
	mu       sync.Mutex
	verdict  verdict
	// legible holds the keys of the descriptions that are known not to be in a later format.
	legible map[string]bool
}

// NewBucket does no I/O.
func NewBucket(cfg Config) *Bucket {
	return &Bucket{
		cfg: cfg, root: cfg.ClusterID + "/",
		uploads: semaphore.NewWeighted(maxUploads), chores: semaphore.NewWeighted(maxChores),
		calls: semaphore.NewWeighted(maxCalls), smallUploads: semaphore.NewWeighted(maxSmallUploads), removals: semaphore.NewWeighted(maxRemovals),
		censuses: semaphore.NewWeighted(maxCensuses), checking: semaphore.NewWeighted(1), found: map[string]bool{}, legible: map[string]bool{},
	}
}

// PartitionDir returns the start of the keys of a partition's objects.
func (b *Bucket) PartitionDir(topic string, id [16]byte, partition int32) string {
	return fmt.Sprintf("%s%d/", b.topicDir(topic, id), partition)
}

func (b *Bucket) topicDir(topic string, id [16]byte) string {
	return fmt.Sprintf("%stopics/%.*s-%s/", b.root, maxTopicInKey, topic, base64.RawURLEncoding.EncodeToString(id[:]))
}

// within calls do while it holds one of slots.
func within(ctx context.Context, slots *semaphore.Weighted, do func() error) error {
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	return do()
}

func (b *Bucket) get(ctx context.Context, key string) (data []byte, err error) {
	err = within(ctx, b.calls, func() error {
		body, err := b.cfg.Store.Get(ctx, key, 0, -1)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(body)
		return err
	})
	return data, err
}

func (b *Bucket) put(ctx context.Context, key string, data []byte, class store.Class) error {
	return within(ctx, b.calls, func() error {
		return b.cfg.Store.Put(ctx, key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), class)
	})
}

// list returns the keys below dir.
func (b *Bucket) list(ctx context.Context, dir string) (keys []string, err error) {
	for object, err := range b.cfg.Store.List(ctx, dir) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}

// listStem returns the names in dir that begin with stem. It lists no
// others unless the store leaves no choice.
func (b *Bucket) listStem(ctx context.Context, dir, stem string) (names []string, err error) {
	err = within(ctx, b.calls, func() error {
		p, ok := b.cfg.Store.(pager)
		if !ok {
			names, err = b.list(ctx, dir)
			return err
		}
		for cursor := ""; ; {
			page, next, err := p.ListPage(ctx, dir, stem, cursor)
			for _, object := range page {
				names = append(names, object.Key)
			}
			if cursor = next; err != nil || cursor == "" {
				return err
			}
		}
	})
	for i, key := range names {
		names[i] = strings.TrimPrefix(key, dir)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, stem) }), err
}

// keys is list as a chore.
func (b *Bucket) keys(ctx context.Context, dir string) (keys []string, err error) {
	err = within(ctx, b.chores, func() error {
		keys, err = b.list(ctx, dir)
		return err
	})
	return keys, err
}

// inventory returns the keys and the unfinished uploads below dir.
func (b *Bucket) inventory(ctx context.Context, dir string) (keys []string, uploads []store.Upload, err error) {
	err = within(ctx, b.chores, func() error {
		if keys, err = b.list(ctx, dir); err == nil {
			uploads, err = b.cfg.Store.Unfinished(ctx, dir)
		}
		return err
	})
	return keys, uploads, err
}
