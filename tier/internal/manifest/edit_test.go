package manifest_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
)

func must(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// bucket stores what edits add and deletes what they drop, beside a flat list
// of the segments that should be there.
type bucket struct {
	t        rapid.TB
	head     *manifest.Manifest
	objects  map[string][]byte
	segments manifest.Entries
	pages    map[string]manifest.Entries // each decoded once
}

func newBucket(t rapid.TB) *bucket {
	return &bucket{t: t, head: &manifest.Manifest{}, objects: map[string][]byte{}, pages: map[string]manifest.Entries{}}
}

func (b *bucket) read(page manifest.Entry) (entries manifest.Entries, err error) {
	data, ok := b.objects[page.Name]
	if !ok {
		return nil, fmt.Errorf("%s is missing", page.Name)
	}
	if b.pages[page.Name] == nil {
		b.pages[page.Name], err = manifest.DecodePage(page.Name, page, data)
	}
	return b.pages[page.Name], err
}

func (b *bucket) trim(e *manifest.Edit, start int64) {
	must(b.t, e.Trim(start, b.read))
	b.segments = b.segments[b.segments.Find(start):]
}

func (b *bucket) add(e *manifest.Edit, n int) {
	for range n {
		base := max(e.Next.End, e.Next.Start)
		s := manifest.Entry{
			Name: manifest.SegmentName(base, 1), Segments: 1, Base: base, End: base + 2 + base%3,
			Bytes: base % 100, Newest: base%977 - 1, Written: base % 31, Aborts: base%500 == 0,
		}
		e.Append(s)
		b.segments = append(b.segments, s)
	}
}

func (b *bucket) commit(e *manifest.Edit) {
	if e.Next.Previous != b.head.Name || e.Next.Sequence != b.head.Sequence+1 {
		b.t.Fatalf("%s does not follow %s", e.Next.Name, b.head.Name)
	}
	for _, name := range append([]string{e.Next.Name}, e.Next.Added...) {
		if _, ok := b.objects[name]; ok {
			b.t.Fatalf("%s is added twice", name)
		}
		b.objects[name] = nil
	}
	for _, page := range e.Pages {
		if _, ok := b.objects[page.Name]; !ok {
			b.t.Fatalf("%s is not among the added objects", page.Name)
		}
		b.objects[page.Name] = page.Data
	}
	for _, name := range e.Dropped {
		if _, ok := b.objects[name]; !ok {
			b.t.Fatalf("%s is dropped twice, or was never added", name)
		}
		delete(b.objects, name)
	}
	b.head = e.Next
}

func (b *bucket) check() {
	m, err := manifest.Decode(b.head.Name, b.head.Encode())
	must(b.t, err)
	var segments manifest.Entries
	unlisted := maps.Clone(b.objects)
	delete(unlisted, m.Name)
	must(b.t, m.Entries.Walk(b.read, func(e manifest.Entry) {
		for _, name := range e.Objects() {
			if _, ok := unlisted[name]; !ok {
				b.t.Fatalf("%s is listed twice, or was dropped", name)
			}
			delete(unlisted, name)
		}
		if !e.IsPage() {
			segments = append(segments, e)
		}
	}))
	listed := 1 // the manifest
	for _, e := range m.Entries {
		if listed += len(e.Objects()); e.IsPage() {
			listed += e.Beneath()
		}
	}
	if listed != len(b.objects) {
		b.t.Fatalf("the entries count %d objects of %d", listed, len(b.objects))
	}
	if len(unlisted) > 0 {
		b.t.Fatalf("%d objects are neither listed nor dropped", len(unlisted))
	}
	if !slices.Equal(segments, b.segments) || m.Entries.Sum() != b.segments.Sum() {
		b.t.Fatalf("the manifest lists %d segments, %+v; want %+v", len(segments), m.Entries.Sum(), b.segments.Sum())
	}
	if len(segments) > 0 && (m.Start < segments[0].Base || m.Start >= segments[0].End) || len(segments) == 0 && m.Start < m.End {
		b.t.Fatalf("the log starts at %d and is tiered up to %d, with the segments %+v", m.Start, m.End, segments.Sum())
	}
}

func TestEveryObjectIsListedOrDroppedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBucket(t)
		for range rapid.IntRange(1, 5).Draw(t, "commits") {
			before := *b.head
			before.Entries = slices.Clone(before.Entries)
			e := b.head.Edit(1)
			switch rapid.SampledFrom([]string{"", "", "trim", "trim", "clear"}).Draw(t, "first") {
			case "trim":
				b.trim(e, b.head.Start+(b.head.End-b.head.Start+9)*rapid.Int64Range(-1, 11).Draw(t, "tenths")/10)
			case "clear":
				must(t, e.Clear(b.read))
				b.segments = nil
			}
			b.add(e, rapid.SampledFrom([]int{0, 1, 16, 70, 200}).Draw(t, "segments"))
			if !slices.Equal(b.head.Entries, before.Entries) || e.Next.Start < before.Start {
				t.Fatal("the edit changed its predecessor, or lowered the log start")
			}
			b.commit(e)
			b.check()
		}
	})
}

func TestPagesOfPagesOpenAgain(t *testing.T) {
	b := newBucket(t)
	e := b.head.Edit(1)
	b.add(e, 12_500)
	if !slices.ContainsFunc(e.Next.Entries, func(e manifest.Entry) bool { return e.Level == 2 }) {
		t.Fatal("no page lists pages")
	}
	for _, left := range []int{7000, 0} {
		b.commit(e)
		b.check()
		e = b.head.Edit(1)
		b.trim(e, b.segments[len(b.segments)-left-1].End)
	}
	b.commit(e)
	b.check()
}

func TestACommitStaysSmallAt100000Segments(t *testing.T) {
	const mostEntries, mostBytes = 500, 96 << 10
	b := newBucket(t)
	step := func(trim, add int) {
		e := b.head.Edit(1)
		if trim > 0 {
			b.trim(e, b.segments[trim-1].End)
		}
		b.add(e, add)
		b.commit(e)
		if len(e.Next.Entries) > mostEntries || len(e.Pages) > 2 {
			t.Fatalf("at %d segments a commit has %d entries and %d new pages", len(b.segments), len(e.Next.Entries), len(e.Pages))
		}
	}
	for len(b.segments) < 100_000 {
		step(0, 16)
	}
	for range 600 { // Retention eats through pages of both levels.
		step(16, 16)
	}
	if size := len(b.head.Encode()); size > mostBytes {
		t.Fatalf("the manifest has %d bytes", size)
	}
	if got, want := b.head.Entries.Sum(), b.segments.Sum(); got != want {
		t.Fatalf("the manifest sums up to %+v, want %+v", got, want)
	}
}

func TestTrimAndClearKeepTheStateThatStillHolds(t *testing.T) {
	m := &manifest.Manifest{
		End: 30, Entries: manifest.Entries{{Name: "a", End: 10}, {Name: "b", Base: 10, End: 30}},
		Epochs: epoch.History{{Epoch: 1}, {Epoch: 2, Start: 8}, {Epoch: 4, Start: 20}},
	}
	e := m.Edit(5)
	must(t, e.Trim(15, nil), e.Clear(nil))
	if e.Next.End != 15 || !slices.Equal(e.Next.Epochs, m.Epochs[1:2]) {
		t.Fatalf("cleared at 15: %+v", e.Next)
	}
	e.Append(manifest.Entry{Name: "c", Base: 12, End: 16})
	if sum := e.Next.Entries.Sum(); e.Next.End != 16 || sum.Segments != 1 {
		t.Fatalf("resumed with a segment that holds the log start: %+v", e.Next)
	}

	e = m.Edit(5)
	must(t, e.Trim(40, nil))
	e.Next.Producers = []byte("state")
	must(t, e.Clear(nil))
	if e.Next.End != 30 || !slices.Equal(e.Next.Epochs, m.Epochs[2:]) || e.Next.Producers == nil {
		t.Fatalf("trimmed past the end: %+v", e.Next)
	}
	if e.Append(manifest.Entry{Name: "c", Base: 40, End: 41}); e.Next.Producers != nil {
		t.Fatal("the producer state of an earlier end is kept")
	}
}

func TestAppendPanicsUnlessTheSegmentContinuesTheLog(t *testing.T) {
	m := &manifest.Manifest{Start: 5, End: 10, Entries: manifest.Entries{{End: 10}}}
	for name, s := range map[string]manifest.Entry{"gap": {Base: 11, End: 12}, "overlap": {Base: 4, End: 12}, "empty": {Base: 10, End: 10}} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Fatal("the segment was taken")
				}
			}()
			m.Edit(1).Append(s)
		})
	}
}

func TestAnUnreadablePageIsAnError(t *testing.T) {
	b := newBucket(t)
	e := b.head.Edit(1)
	b.add(e, 200)
	m, down := e.Next, errors.New("the store is down")
	read := func(manifest.Entry) (manifest.Entries, error) { return nil, down }
	for _, err := range []error{m.Edit(1).Trim(m.End, read), m.Edit(1).Clear(read), m.Entries.Walk(read, func(manifest.Entry) {})} {
		if !errors.Is(err, down) {
			t.Fatalf("got %v", err)
		}
	}
}
