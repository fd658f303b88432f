package remote

import (
	"context"
	"slices"
	"strings"

	"github.com/firn/firn/tier/internal/manifest"
)

// orphansNamed bounds the keys that a verdict has.
const orphansNamed = 10

// Orphans are objects that nothing has listed for longer than a leader takes to delete them.
type Orphans struct {
	Objects int
	Bytes   int64
	// Keys are the first few.
	Keys []string
	// Beyond is set if a segment among them begins at or above the tiered end. An upload that
	// was cut short leaves one, but so does the loss of the newest manifest.
	Beyond bool
}

// orphans goes by the first listing, of which all that the highest manifest leads to is marked.
func (a *audit) orphans(ctx context.Context, v Verdict) (found Orphans, err error) {
	// What a page or the rest of a walk would have listed is not known.
	unknown := spansOf(slices.DeleteFunc(slices.Clone(v.Findings), func(f Finding) bool { return f.Key != a.dir && !f.Entry.IsPage() }))
	stray := func(o shelved) bool {
		if o.listed || o.young {
			return false
		}
		origin, _ := manifest.ParseName(o.name)
		return origin.Kind == manifest.KindManifest || !unknown.overlap(origin.Base, origin.Base+1)
	}
	ranked := a.shelf.manifests()
	for i := 1; i < len(ranked) && a.shelf.find(ranked[i-1].name).young && slices.ContainsFunc(a.shelf, stray); i++ {
		if err := a.spare(ctx, ranked[i].name); err != nil {
			return found, err
		}
	}
	if !slices.ContainsFunc(a.shelf, stray) {
		return found, nil
	}
	// A sweep may have been half done, with the manifests gone and their objects still there.
	still, err := a.bucket.listShelf(ctx, a.dir, a.Grace)
	for _, o := range a.shelf {
		if stray(o) && still.find(o.name) != nil {
			origin, _ := manifest.ParseName(o.name)
			found.Beyond = found.Beyond || strings.HasSuffix(o.name, ".log") && origin.Base >= v.Manifest.End
			if found.Objects, found.Bytes = found.Objects+1, found.Bytes+o.size; found.Objects <= orphansNamed {
				found.Keys = append(found.Keys, a.dir+o.name)
			}
		}
	}
	return found, err
}

// spare marks a manifest that has lately been replaced, and all that it leads to.
func (a *audit) spare(ctx context.Context, name string) error {
	a.shelf.mark(name)
	m, err := a.manifest(ctx, name)
	if err == nil {
		a.descend(ctx, m.Entries, func(e manifest.Entry) bool { return a.shelf.mark(e.Objects()...) }, func(_ manifest.Entry, f *Finding) bool {
			if f != nil && !Lost(f.Err) {
				err = f.Err
			}
			return err == nil
		})
	}
	if Lost(err) {
		return nil
	}
	return err
}
