package remote

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

// shelved is an object that Firn wrote in a partition's directory.
type shelved struct {
	name   string
	size   int64
	young  bool // it may be part of work in progress
	listed bool // by a manifest or page that has been read
}

// A shelf is one listing of a partition's directory, by name. The listing took time, so what
// it lacks may exist.
type shelf []shelved

func (b *Bucket) listShelf(ctx context.Context, dir string, grace time.Duration) (s shelf, err error) {
	for object, err := range b.cfg.Store.List(ctx, dir) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(object.Key, dir)
		if _, ours := manifest.ParseName(name); ours {
			s = append(s, shelved{name: strings.Clone(name), size: object.Size, young: grace > 0 && time.Since(object.Modified) < grace})
		}
	}
	slices.SortFunc(s, func(x, y shelved) int { return cmp.Compare(x.name, y.name) })
	return s, nil
}

// find reads only names, and copies no element, so it is safe while another goroutine marks.
func (s shelf) find(name string) *shelved {
	if i, found := sort.Find(len(s), func(i int) int { return cmp.Compare(name, s[i].name) }); found {
		return &s[i]
	}
	return nil
}

// size returns -1 for an object that the listing lacked.
func (s shelf) size(name string) int64 {
	if o := s.find(name); o != nil {
		return o.size
	}
	return -1
}

// mark notes that objects are listed, and reports whether any was not known to be.
func (s shelf) mark(names ...string) (news bool) {
	for _, name := range names {
		o := s.find(name)
		if news = news || o == nil || !o.listed; o != nil {
			o.listed = true
		}
	}
	return news
}

// manifests returns the highest first.
func (s shelf) manifests() (ranked []rankedManifest) {
	for _, o := range s {
		if strings.HasPrefix(o.name, manifest.Stem) {
			origin, _ := manifest.ParseName(o.name)
			ranked = append(ranked, rankedManifest{o.name, origin})
		}
	}
	slices.SortStableFunc(ranked, func(x, y rankedManifest) int {
		return cmp.Or(cmp.Compare(y.Epoch, x.Epoch), cmp.Compare(y.Sequence, x.Sequence))
	})
	return ranked
}

// uploading reports whether the batches of a segment are on their way: its index goes first.
func (s shelf) uploading() bool {
	return slices.ContainsFunc(s, func(o shelved) bool {
		stem, index := strings.CutSuffix(o.name, ".meta")
		return index && o.young && s.find(manifest.Entry{Name: stem}.Log()) == nil
	})
}

// spans are offsets, in order and apart.
type spans [][2]int64

// spansOf returns the offsets of the entries that findings are about.
func spansOf(findings []Finding) (merged spans) {
	all := make(spans, len(findings))
	for i, f := range findings {
		all[i] = [2]int64{f.Entry.Base, f.Entry.End}
	}
	slices.SortFunc(all, func(x, y [2]int64) int { return cmp.Compare(x[0], y[0]) })
	for _, span := range all {
		if last := len(merged) - 1; last >= 0 && span[0] <= merged[last][1] {
			merged[last][1] = max(merged[last][1], span[1])
		} else if span[0] < span[1] {
			merged = append(merged, span)
		}
	}
	return merged
}

func (s spans) overlap(from, to int64) bool {
	i, _ := slices.BinarySearchFunc(s, from+1, func(span [2]int64, offset int64) int { return cmp.Compare(span[1], offset) })
	return i < len(s) && s[i][0] < to
}
