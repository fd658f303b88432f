package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// object is an object in a partition's directory that Firn wrote.
type object struct {
	name string
	manifest.Origin
}

// survey condemns what the bucket holds and the manifest does not list. It
// spares later epochs' objects, and any that Firn would not have written.
func (w *Writer) survey(ctx context.Context) error {
	began := time.Now()
	keys, uploads, err := w.bucket.inventory(ctx, w.dir)
	if err == nil {
		err = w.checkSequence(ctx, highestSequence(keys))
	}
	if err != nil {
		return err
	}
	var objects []object
	for _, key := range keys {
		name := strings.TrimPrefix(key, w.dir)
		if origin, ours := manifest.ParseName(name); ours && origin.Epoch <= w.epoch {
			objects = append(objects, object{name, origin})
		}
	}
	slices.SortFunc(objects, func(a, b object) int { return cmp.Compare(a.Base, b.Base) })

	spared := map[string]bool{w.current.Name: true}
	for _, l := range w.condemned {
		for _, name := range l.names {
			spared[name] = true
		}
	}
	if err := w.spare(ctx, w.current.Entries, objects, spared); err != nil {
		return err
	}
	var orphans []string
	for _, o := range objects {
		if !spared[o.name] {
			orphans = append(orphans, o.name)
		}
	}
	w.condemn(orphans, slices.DeleteFunc(uploads, func(u store.Upload) bool {
		origin, ours := manifest.ParseName(strings.TrimPrefix(u.Key, w.dir))
		return !ours || origin.Epoch > w.epoch
	}))

	w.surveyed, w.surveyAt = began, w.nextSurvey(began)
	if w.missing = w.findMissing(objects); w.missing != nil {
		w.surveyAt = time.Now().Add(w.bucket.cfg.Delay)
	}
	return nil
}

// findMissing counts the objects of each entry that the manifest lists. Without
// it, a hole in a copied bucket would show only once a consumer had come to it.
func (w *Writer) findMissing(objects []object) error {
	for _, e := range w.current.Entries {
		found := 0
		for _, o := range between(objects, e) {
			if e.IsPage() && o.Kind == manifest.KindSegment || o.name == e.Log() || o.name == e.Meta() {
				found++
			}
		}
		if found < 2*e.Segments {
			return fmt.Errorf("the bucket lacks objects that hold offsets between %d and %d, in %s. "+
				"Finish copying them to it, or give those records up with DeleteRecords", e.Base, e.End-1, w.dir)
		}
	}
	return nil
}

// between returns those of the sorted objects that begin within an entry's offsets.
func between(objects []object, e manifest.Entry) []object {
	from := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(objects, offset, func(o object, offset int64) int { return cmp.Compare(o.Base, offset) })
		return i
	}
	return objects[from(e.Base):from(e.End)]
}

// spare marks the objects that entries list, or may. It opens a page only if the
// number of objects in its range leaves room for an orphan, so that a survey of
// a long log costs little more than its listing.
func (w *Writer) spare(ctx context.Context, entries manifest.Entries, objects []object, spared map[string]bool) error {
	for _, e := range entries {
		for _, name := range e.Objects() {
			spared[name] = true
		}
		if !e.IsPage() {
			continue
		}
		var unexplained []string
		for _, o := range between(objects, e) {
			if o.Kind != manifest.KindManifest && !spared[o.name] {
				unexplained = append(unexplained, o.name)
			}
		}
		if e.Level > 1 || len(unexplained) > 2*e.Segments {
			listed, err := w.bucket.pages(ctx, w.dir)(e)
			if err == nil {
				err, unexplained = w.spare(ctx, listed, objects, spared), nil
			}
			if err != nil && !Lost(err) {
				return err
			}
		}
		for _, name := range unexplained {
			spared[name] = true
		}
	}
	return nil
}

// checkSequence asks etcd about a manifest that is far ahead of this Writer's,
// which a later leader may have committed.
func (w *Writer) checkSequence(ctx context.Context, highest int64) error {
	if judgeSequence(w.dir, w.current.Sequence, highest) == nil {
		return nil
	}
	committed, err := w.fence.Sequence(ctx)
	if err != nil {
		return err
	}
	return judgeSequence(w.dir, committed, highest)
}
