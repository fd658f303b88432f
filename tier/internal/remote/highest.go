package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// maxLooks bounds how often a reader begins again because a running cluster has deleted
// what it had just listed.
const maxLooks = 8

// Highest is what a partition's directory says of itself, without its pointer.
type Highest struct {
	// Manifest is the highest that is whole or, failing that, the highest that can be read.
	// It is nil if there is none.
	Manifest *manifest.Manifest
	// Frontier is the state at its end.
	Frontier manifest.Frontier
	// Start is the highest log start of any manifest that was read. Each had been committed
	// to etcd, whatever became of the manifest.
	Start int64
	// Epoch is the highest leader epoch in which a manifest was written.
	Epoch int32
	// Skipped says of each higher manifest which of its added objects is missing.
	Skipped []error
	// Damage is set if no history of a sound bucket explains what was found.
	Damage error
}

// Highest finds a partition's highest manifest, by epoch and then sequence, whose added
// objects exist. It fails if the store does, or on a later format.
//
// A leader deletes a manifest before the objects that it lists. So what seems lost was
// lost only if the manifests are the same afterwards, and otherwise the search begins again.
func (b *Bucket) Highest(ctx context.Context, dir string) (Highest, error) {
	listed, err := b.listManifests(ctx, dir)
	for looks := 1; err == nil; looks++ {
		h, read, failure := b.choose(ctx, dir, listed)
		if failure != nil && !errors.Is(failure, store.ErrNotFound) || failure == nil && h.Damage == nil && len(h.Skipped) == 0 {
			return h, failure
		}
		listed, err = b.listManifests(ctx, dir)
		moved := failure != nil || slices.ContainsFunc(read, func(m rankedManifest) bool { return !slices.Contains(listed, m) })
		switch {
		case err != nil:
		case !moved:
			return h, nil
		case looks == maxLooks:
			err = fmt.Errorf("the manifests in %s were deleted before they could be read, %d times: "+
				"try again, or raise the brokers' remote.storage.delete.delay.ms", dir, maxLooks)
		}
	}
	return Highest{}, err
}

// rankedManifest is a manifest's name, and what that says.
type rankedManifest struct {
	name string
	manifest.Origin
}

// listManifests returns the highest first.
func (b *Bucket) listManifests(ctx context.Context, dir string) (listed []rankedManifest, err error) {
	names, err := b.listStem(ctx, dir, manifest.Stem)
	for _, name := range names {
		if origin, ok := manifest.ParseName(name); ok {
			listed = append(listed, rankedManifest{name, origin})
		}
	}
	slices.SortFunc(listed, func(x, y rankedManifest) int {
		return cmp.Or(cmp.Compare(y.Epoch, x.Epoch), cmp.Compare(y.Sequence, x.Sequence), cmp.Compare(x.name, y.name))
	})
	return listed, err
}

// choose reads down the list as far as it must, and returns that part of it too. It fails
// with store.ErrNotFound if a listed manifest is gone.
//
// A manifest whose upload was given up on may have landed all the same, and then shares its
// rank with the one that was committed. Both hold the same records at the same offsets, so
// the one that reaches further is taken.
func (b *Bucket) choose(ctx context.Context, dir string, listed []rankedManifest) (h Highest, read []rankedManifest, err error) {
	h.Epoch = epoch.None
	var legible *manifest.Manifest
	for i, candidate := range listed {
		if h.Manifest != nil && candidate.Origin != listed[i-1].Origin {
			break
		}
		h.Epoch, read = max(h.Epoch, candidate.Epoch), listed[:i+1]
		m, err := b.Manifest(ctx, dir, candidate.name)
		if Lost(err) && !errors.Is(err, store.ErrNotFound) {
			h.Damage = errors.Join(h.Damage, err)
			continue
		}
		if err != nil {
			return Highest{}, nil, err
		}
		legible, h.Start = cmp.Or(legible, m), max(h.Start, m.Start)
		switch missing, err := b.missing(ctx, dir, m.Added); {
		case err != nil:
			return Highest{}, nil, err
		case missing != "":
			h.Skipped = append(h.Skipped, fmt.Errorf("%s%s adds %s, which is missing", dir, m.Name, missing))
		case h.Manifest == nil || m.End > h.Manifest.End:
			h.Manifest = m
		}
	}
	if h.Manifest == nil {
		// A leader deletes nothing until it has committed, and that manifest is whole.
		h.Manifest, h.Damage, h.Skipped = legible, errors.Join(h.Damage, errors.Join(h.Skipped...)), nil
	}
	if h.Manifest != nil {
		if h.Frontier, err = b.lastFrontier(ctx, dir, h.Manifest); Lost(err) {
			h.Frontier, h.Damage, err = h.Manifest.Frontier, cmp.Or(h.Damage, err), nil
		}
	}
	return h, read, err
}

// missing returns one of names that dir lacks, or "". It only lists, once for both objects
// of a segment.
func (b *Bucket) missing(ctx context.Context, dir string, names []string) (string, error) {
	var stems []string
	for _, name := range names {
		stems = append(stems, name[:strings.LastIndex(name, ".")+1])
	}
	stems = slices.Compact(stems)
	found := make([][]string, len(stems))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls)
	for i, stem := range stems {
		group.Go(func() (err error) {
			found[i], err = b.listStem(ctx, dir, stem)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	present := slices.Concat(found...)
	if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(present, name) }); i >= 0 {
		return names[i], nil
	}
	return "", nil
}
