package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

const (
	// A walk over one partition gives up after so many objects that are lost, or that the
	// store would not give. The first bounds its memory, and the second its time.
	mostLost      = 10_000
	mostUnchecked = 32

	manifestPoll = 500 * time.Millisecond
)

// ErrGap is the cause of a finding for offsets that no object is listed for.
var ErrGap = errors.New("it lists no segment for offsets that it covers")

// An Audit says how to verify partitions.
type Audit struct {
	// Deep has every block and batch read. Otherwise only their size is checked.
	Deep bool
	// Grace is for how long an object that nothing lists may be work in progress.
	Grace time.Duration
	// Patience is how long a first upload that has arrived may take to get its manifest.
	Patience time.Duration
	// Slots bounds the segments that are checked at once, over all partitions.
	Slots *semaphore.Weighted
	// Checked is told of each segment once, from many goroutines.
	Checked func(manifest.Entry)
	// CheckKeys verifies the bytes of a segment's key list.
	CheckKeys func(key string, e manifest.Entry, m *manifest.Manifest, data []byte) error
}

// A Verdict is what an Audit has found of one partition.
type Verdict struct {
	// Manifest is the highest that could be read at first, or nil.
	Manifest *manifest.Manifest
	// Findings go by offset. Those of a manifest, or of the directory, have no offsets.
	Findings []Finding
	Orphans  Orphans
}

// audit is an Audit of one partition.
type audit struct {
	Audit
	Inspector
	shelf shelf
}

// Verify checks a partition by its highest manifest, whole or not, beside a leader that may
// be at work.
//
// A leader deletes no object that its latest manifest lists, and never lists one again. So an
// object is accused only once it has been found lost, then found listed by the highest
// manifest, and found lost again. If it is no longer listed, what took its place is checked.
func (b *Bucket) Verify(ctx context.Context, dir string, how Audit) (v Verdict) {
	a := &audit{Audit: how, Inspector: b.Inspector(dir, nil)}
	ranked, err := a.awaitManifest(ctx)
	if err != nil {
		return Verdict{Findings: []Finding{{Key: dir, Err: err}}}
	}
	var doubts []Finding
	v.Manifest, doubts = a.look(ctx, ranked, func(_ manifest.Entry, news bool) bool { return news })
	for looks := 1; len(doubts) > 0 && ctx.Err() == nil; looks++ {
		if ranked, err = b.listManifests(ctx, dir); err == nil && looks == maxLooks {
			err = errors.New("its objects are replaced faster than they can be read: try again")
		}
		if err != nil {
			v.Findings = append(v.Findings, Finding{Key: dir, Err: err})
			break
		}
		// What only a manifest that was in doubt lists has yet to be checked at all.
		unread, where := slices.ContainsFunc(doubts, Finding.wholly), spansOf(doubts)
		m, again := a.look(ctx, ranked, func(e manifest.Entry, news bool) bool { return unread && news || where.overlap(e.Base, e.End) })
		v.Manifest = cmp.Or(v.Manifest, m)
		v.Findings, doubts = sift(v.Findings, doubts, again)
	}
	if gap := a.gap(v.Manifest); gap != nil {
		v.Findings = append(v.Findings, *gap)
	}
	slices.SortFunc(v.Findings, func(x, y Finding) int { return cmp.Or(cmp.Compare(x.From, y.From), cmp.Compare(x.Key, y.Key)) })
	if v.Manifest != nil && !slices.ContainsFunc(v.Findings, Finding.wholly) {
		if v.Orphans, err = a.orphans(ctx, v); err != nil {
			v.Findings = append(v.Findings, Finding{Key: dir, Err: err})
		}
	}
	return v
}

// wholly reports whether f is about a manifest or the directory, and not about an entry.
func (f Finding) wholly() bool { return f.Entry.End == 0 }

// sift adds to proved the findings that a second look has repeated, and returns the new ones.
func sift(proved, doubts, again []Finding) (_, fresh []Finding) {
	wasLost, known := map[string]bool{}, map[string]bool{}
	for _, f := range doubts {
		wasLost[f.Key] = Lost(f.Err)
	}
	for _, f := range proved {
		known[f.Key] = true
	}
	for _, f := range again {
		switch lost, doubted := wasLost[f.Key]; {
		case known[f.Key]:
		case doubted && lost == Lost(f.Err):
			proved, known[f.Key] = append(proved, f), true
		default:
			fresh = append(fresh, f)
		}
	}
	return proved, fresh
}

// awaitManifest lists the directory. It fails if that has segments, and no manifest comes.
func (a *audit) awaitManifest(ctx context.Context) (_ []rankedManifest, err error) {
	for began, looks := time.Now(), 1; ; looks++ {
		if a.shelf, err = a.bucket.listShelf(ctx, a.dir, a.Grace); err != nil {
			return nil, err
		}
		ranked, young := a.shelf.manifests(), slices.ContainsFunc(a.shelf, func(o shelved) bool { return o.young })
		switch {
		case len(ranked) > 0 || len(a.shelf) == 0 || a.shelf.uploading():
			return ranked, nil
		case !young && looks > 1:
			return nil, fmt.Errorf("it holds %d objects, and no manifest: %w", len(a.shelf), store.ErrNotFound)
		case young && time.Since(began) >= a.Patience:
			return nil, fmt.Errorf("it holds %d objects, and no manifest has come within %s. Some are new, so its first upload may not be over; "+
				"otherwise the manifest is lost", len(a.shelf), a.Patience)
		}
		select {
		case <-time.After(manifestPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// look checks the wanted entries of the highest manifest. It goes on to a lower one only to
// check what it can. Two can be as high, if a write that was given up on has landed.
func (a *audit) look(ctx context.Context, ranked []rankedManifest, wanted func(e manifest.Entry, news bool) bool) (highest *manifest.Manifest, found []Finding) {
	for i, candidate := range ranked {
		if highest != nil && candidate.Origin != ranked[i-1].Origin || i == mostUnchecked {
			break
		}
		a.shelf.mark(candidate.name)
		m, err := a.manifest(ctx, candidate.name)
		if err != nil {
			if found = append(found, Finding{Key: a.dir + candidate.name, Err: err}); !Lost(err) {
				break
			}
			continue
		}
		highest, found = cmp.Or(highest, m), append(found, a.walk(ctx, m, wanted)...)
	}
	return highest, found
}

// walk checks segments side by side, and reads the pages that lead to them as it goes.
func (a *audit) walk(ctx context.Context, m *manifest.Manifest, wanted func(e manifest.Entry, news bool) bool) []Finding {
	var (
		checks sync.WaitGroup
		tally  tally
		news   bool
	)
	asked := func(e manifest.Entry) bool {
		news = a.shelf.mark(e.Objects()...)
		return wanted(e, news)
	}
	a.descend(ctx, m.Entries, asked, func(e manifest.Entry, found *Finding) bool {
		err := tally.excess()
		if err == nil && found == nil {
			err = a.Slots.Acquire(ctx, 1)
		}
		switch first := news; {
		case err != nil:
			tally.add(m, &Finding{Key: a.dir, Entry: manifest.Entry{Base: e.Base, End: m.End}, From: e.Base, To: m.End, Err: err})
		case found != nil:
			tally.add(m, found)
		default:
			checks.Go(func() {
				defer a.Slots.Release(1)
				if tally.add(m, a.segment(ctx, m, e)...); first {
					a.Checked(e)
				}
			})
		}
		return err == nil
	})
	checks.Wait()
	return tally.found
}

// segment returns a finding or nil for each of a segment's objects.
func (a *audit) segment(ctx context.Context, m *manifest.Manifest, e manifest.Entry) []*Finding {
	size, found := a.shelf.size(e.Log()), make([]*Finding, 3)
	if a.Deep {
		found[0] = a.ReadAll(ctx, e)
	} else {
		found[0] = a.Glance(ctx, e, size)
	}
	if f := found[0]; f != nil && f.Key == a.dir+e.Meta() && Lost(f.Err) && size != e.Bytes {
		found[1] = a.probe(ctx, e)
	}
	if e.Keys != "" {
		if err := a.keys(ctx, m, e); err != nil {
			found[2] = &Finding{Key: a.dir + e.Keys, Entry: e, From: e.Base, To: e.Base, Err: err}
		}
	}
	return found
}

func (a *audit) keys(ctx context.Context, m *manifest.Manifest, e manifest.Entry) error {
	if !a.Deep {
		if a.shelf.size(e.Keys) >= 0 {
			return nil
		}
		return a.copyRange(ctx, io.Discard, a.dir+e.Keys, 0, 0)
	}
	data, err := a.get(ctx, e.Keys)
	if err != nil {
		return err
	}
	return a.CheckKeys(a.dir+e.Keys, e, m, data)
}

// gap finds the one kind that a manifest's own checks let pass.
func (a *audit) gap(m *manifest.Manifest) *Finding {
	if m == nil {
		return nil
	}
	first := m.End
	if len(m.Entries) > 0 {
		first = m.Entries[0].Base
	}
	if first <= m.Start {
		return nil
	}
	key := a.dir + m.Name
	return &Finding{Key: key, Entry: manifest.Entry{Base: m.Start, End: first}, From: m.Start, To: first, Err: &segment.CorruptError{Name: key, Err: ErrGap}}
}

// tally gathers the findings of a walk.
type tally struct {
	mu        sync.Mutex
	found     []Finding
	unchecked int
}

// add leaves out of a finding the offsets that m has deleted.
func (t *tally) add(m *manifest.Manifest, findings ...*Finding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range findings {
		if f == nil {
			continue
		}
		f.From, f.To = max(f.From, m.Start), max(f.To, m.Start)
		if t.found = append(t.found, *f); !Lost(f.Err) {
			t.unchecked++
		}
	}
}

func (t *tally) excess() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unchecked >= mostUnchecked || len(t.found) >= mostLost {
		return errors.New("too many of the objects before these have failed")
	}
	return nil
}
