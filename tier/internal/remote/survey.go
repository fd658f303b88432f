package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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

// census is what a listing of a partition's directory has found so far.
type census struct {
	began time.Time
	// listed is what the manifest listed then. Nothing is swept during a census, so
	// all of that must turn up.
	listed  manifest.Entries
	objects []object // but for those of later epochs
	highest int64    // of the manifests' sequences
	cursor  string   // where the listing goes on

	resumeAt time.Time
	leave    func() // nil until it has entered
}

func (w *Writer) count(c *census, key string) {
	name := strings.TrimPrefix(key, w.dir)
	origin, ours := manifest.ParseName(name)
	if c.highest = max(c.highest, w.bucket.sequenceOf(origin)); ours && origin.Epoch <= w.epoch {
		c.objects = append(c.objects, object{strings.Clone(name), origin})
	}
}

// survey condemns what the bucket holds and the manifest does not list. It
// spares later epochs' objects, and any that Firn would not have written.
// That of a long log only begins here, and Tidy carries it on.
func (w *Writer) survey(ctx context.Context) error {
	c := &census{began: time.Now(), resumeAt: time.Now(), listed: w.current.Entries}
	if pager, ok := w.bucket.cfg.Store.(pager); ok && slices.ContainsFunc(c.listed, manifest.Entry.IsPage) {
		return w.beginCensus(ctx, pager, c)
	}
	keys, uploads, err := w.inventory(ctx, c.began)
	if err != nil {
		return err
	}
	for _, key := range keys {
		w.count(c, key)
	}
	return w.conclude(ctx, c, uploads)
}

// inventory leaves the unfinished uploads to a new leader's second survey, which is owed
// anyway. They take more calls to list than the objects, and all commits wait for the first.
func (w *Writer) inventory(ctx context.Context, now time.Time) ([]string, []store.Upload, error) {
	if w.surveyed.IsZero() && now.Before(w.quiet) {
		keys, err := w.bucket.keys(ctx, w.dir)
		return keys, nil, err
	}
	return w.bucket.inventory(ctx, w.dir)
}

// conclude judges a finished listing by the manifest as it is now. Commits since the
// listing began do no harm: what they added is counted and listed, and what they dropped is condemned.
func (w *Writer) conclude(ctx context.Context, c *census, uploads []store.Upload) error {
	if err := w.checkSequence(ctx, c.highest); err != nil {
		return err
	}
	objects := c.objects
	slices.SortFunc(objects, func(a, b object) int { return cmp.Or(cmp.Compare(a.Base, b.Base), strings.Compare(a.name, b.name)) })
	objects = slices.Compact(objects)

	inFlight := w.desk.inFlight()
	spared := maps.Clone(inFlight)
	spared[w.current.Name] = true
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
		name := strings.TrimPrefix(u.Key, w.dir)
		origin, ours := manifest.ParseName(name)
		return !ours || origin.Epoch > w.epoch || inFlight[name]
	}))

	w.surveyed, w.surveyAt = c.began, w.nextSurvey(c.began)
	if w.missing = w.findMissing(c.listed, objects); w.missing != nil {
		w.surveyAt = time.Now().Add(w.bucket.cfg.Delay)
	}
	return nil
}

// findMissing counts the objects of each entry that the manifest lists. Without
// it, a hole in a copied bucket would show only once a consumer had come to it.
func (w *Writer) findMissing(listed manifest.Entries, objects []object) error {
	for _, e := range listed {
		found := 0
		for _, o := range between(objects, e) {
			if e.IsPage() && o.Kind == manifest.KindSegment && !strings.HasSuffix(o.name, manifest.KeysSuffix) || o.name == e.Log() || o.name == e.Meta() {
				found++
			}
		}
		if found < 2*e.Segments && e.End > w.current.Start {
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
		if len(unexplained) > e.Beneath() {
			listed, err := w.bucket.Pages(ctx, w.dir)(e)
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
