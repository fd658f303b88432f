package remote

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/store"
)

// Clusters returns, in order, the ids of the clusters that have claimed a part of s.
func Clusters(ctx context.Context, s store.Store) ([]string, error) {
	ids, err := folders(ctx, s)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls)
	for i, id := range ids {
		group.Go(func() error {
			generations, err := NewBucket(Config{Store: s, ClusterID: id}).Generations(ctx)
			if len(generations) == 0 {
				ids[i] = ""
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" }), nil
}

// folders lists all of s only if that cannot name its folders.
func folders(ctx context.Context, s store.Store) (names []string, err error) {
	if s, ok := s.(interface {
		Folders(context.Context) ([]string, error)
	}); ok {
		return s.Folders(ctx)
	}
	for object, err := range s.List(ctx, "") {
		if err != nil {
			return nil, err
		}
		name, _, nested := strings.Cut(object.Key, "/")
		if at, known := slices.BinarySearch(names, name); nested && !known {
			names = slices.Insert(names, at, name)
		}
	}
	return names, nil
}

// Generations returns those that have claimed the cluster's part of the store, in order.
func (b *Bucket) Generations(ctx context.Context) (generations []int32, err error) {
	keys, err := b.list(ctx, b.root+"generation/")
	for _, key := range keys {
		if n, err := strconv.ParseInt(path.Base(key), 10, 32); err == nil && n >= 0 {
			generations = append(generations, int32(n))
		}
	}
	slices.Sort(generations)
	return generations, err
}

// holdsAny reports whether there is an object below dir.
func (b *Bucket) holdsAny(ctx context.Context, dir string) (bool, error) {
	for _, err := range b.cfg.Store.List(ctx, dir) {
		return err == nil, err
	}
	return false, nil
}
