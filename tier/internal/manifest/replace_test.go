package manifest_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier/internal/manifest"
)

// swap plans to replace segments [from, to) by up to so many, every third with a key list.
func (b *bucket) swap(from, to, parts int) manifest.Swap {
	s := manifest.Swap{Old: slices.Clone(b.segments[from:to])}
	sum := s.Old.Sum()
	width := max(1, (sum.End-sum.Base)/int64(parts))
	for base := sum.Base; base < sum.End; base = s.New[len(s.New)-1].End {
		e := manifest.Entry{Name: manifest.SegmentName(base, 2), Segments: 1, Base: base, End: min(base+width, sum.End), Bytes: 7, Newest: base}
		if base%3 == 0 {
			e.Keys = manifest.KeysName(base, 2)
		}
		s.New = append(s.New, e)
	}
	return s
}

func (b *bucket) exchange(swaps ...manifest.Swap) (e *manifest.Edit, reads int) {
	e = b.head.Edit(2)
	must(b.t, e.Exchange(manifest.Exchange{Swaps: swaps}, func(page manifest.Entry) (manifest.Entries, error) {
		reads++
		return b.read(page)
	}))
	for _, s := range swaps {
		from := b.segments.Find(s.Old[0].Base)
		b.segments = slices.Replace(b.segments, from, from+len(s.Old), s.New...)
	}
	b.commit(e)
	return e, reads
}

func filled(t rapid.TB, segments int) *bucket {
	b := newBucket(t)
	e := b.head.Edit(1)
	b.add(e, segments)
	b.commit(e)
	return b
}

// checkShape makes sure that pages are at least half full, and that the manifest has two short runs of each level.
func (b *bucket) checkShape() {
	must(b.t, b.head.Entries.Walk(b.read, func(e manifest.Entry) {
		if !e.IsPage() {
			return
		}
		if listed, _ := b.read(e); len(listed) < 32 || len(listed) > 64 {
			b.t.Fatalf("a page has %d entries", len(listed))
		}
	}))
	var levels []int
	for _, e := range b.head.Entries {
		levels = append(levels, e.Level)
	}
	if runs, top := slices.Compact(slices.Clone(levels)), slices.Max(levels); len(runs) > 2*top+1 || len(levels) >= 192*len(runs) {
		b.t.Fatalf("the manifest has the levels %v", levels)
	}
}

func TestAnExchangeListsOrDropsEveryObjectOnceAndKeepsPagesFull(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := filled(t, rapid.SampledFrom([]int{3, 190, 260, 700}).Draw(t, "segments"))
		for range rapid.IntRange(1, 6).Draw(t, "commits") {
			var swaps []manifest.Swap
			for from := 0; from < len(b.segments) && len(swaps) < 3; {
				from = rapid.IntRange(from, len(b.segments)-1).Draw(t, "from")
				to := min(from+rapid.SampledFrom([]int{1, 2, 16, 40, 64, 150}).Draw(t, "old"), len(b.segments))
				swaps, from = append(swaps, b.swap(from, to, rapid.SampledFrom([]int{1, 1, 2, 70}).Draw(t, "new"))), to
			}
			before, kept := b.head, slices.Clone(b.head.Entries)
			if b.exchange(swaps...); !slices.Equal(before.Entries, kept) {
				t.Fatal("the exchange changed its predecessor")
			}
			e := b.head.Edit(2)
			b.trim(e, b.segments[rapid.IntRange(0, len(b.segments)/4).Draw(t, "expired")].Base)
			b.add(e, rapid.SampledFrom([]int{0, 1, 70}).Draw(t, "added"))
			b.commit(e)
			b.check()
			b.checkShape()
		}
	})
}

func TestAnExchangeStaysSmallWhileALongLogIsMergedFromEndToEnd(t *testing.T) {
	const run, mostPages = 50, 8
	b := filled(t, 20_000)
	step := func(from int) {
		e, reads := b.exchange(b.swap(from, from+run, 1))
		if reads > mostPages || len(e.Pages) > mostPages || len(e.Next.Entries) > 700 {
			t.Fatalf("an exchange at segment %d reads %d pages, writes %d and leaves %d entries", from, reads, len(e.Pages), len(e.Next.Entries))
		}
	}
	for i := range 100 {
		step(i * 7919 % (len(b.segments) - run))
	}
	b.check()
	b.checkShape()
	for from := 0; from+run <= len(b.segments); from++ {
		if step(from); from%100 == 0 {
			b.checkShape()
		}
	}
	b.check()
	b.checkShape()
}

func TestAnExchangeIsRefusedOnceItsSegmentsHaveChanged(t *testing.T) {
	b := filled(t, 400)
	expired, replaced, relisted := b.swap(0, 3, 1), b.swap(100, 110, 1), b.swap(120, 121, 1)
	listed := b.segments[120]
	listed.Keys = manifest.KeysName(listed.Base, 2)
	b.exchange(b.swap(105, 106, 1), manifest.Swap{Old: relisted.Old, New: manifest.Entries{listed}})
	e := b.head.Edit(2)
	b.trim(e, b.segments[1].Base)
	b.commit(e)
	b.check()
	for name, s := range map[string]manifest.Swap{"expired": expired, "replaced": replaced, "with other keys": relisted} {
		if err := b.head.Edit(2).Exchange(manifest.Exchange{Swaps: []manifest.Swap{s}}, b.read); !errors.Is(err, manifest.ErrChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnExchangeMustCoverTheSameOffsets(t *testing.T) {
	b := filled(t, 20)
	for name, spoil := range map[string]func(*manifest.Swap){
		"nothing new":    func(s *manifest.Swap) { s.New = nil },
		"a short one":    func(s *manifest.Swap) { s.New[len(s.New)-1].End-- },
		"a gap":          func(s *manifest.Swap) { s.New[0].End-- },
		"an old one out": func(s *manifest.Swap) { s.Old = slices.Delete(s.Old, 1, 2) },
		"another's name": func(s *manifest.Swap) { s.New[1].Name = manifest.SegmentName(0, 2) },
	} {
		s := b.swap(5, 9, 2)
		spoil(&s)
		if b.head.Edit(2).Exchange(manifest.Exchange{Swaps: []manifest.Swap{s}}, b.read) == nil {
			t.Errorf("%s is taken", name)
		}
	}
}

func TestALostPageHoldsUpNoExchangeBesideIt(t *testing.T) {
	b := filled(t, 400)
	lost := b.head.Entries[64]
	read := func(page manifest.Entry) (manifest.Entries, error) {
		if page == lost {
			return nil, manifest.ErrPageLost
		}
		return b.read(page)
	}
	beside := manifest.Exchange{Swaps: []manifest.Swap{b.swap(128, 190, 1)}}
	must(t, b.head.Edit(2).Exchange(beside, read))

	e, mended := b.head.Edit(2), b.swap(64, 128, 1)
	mended.Old = manifest.Entries{lost}
	must(t, e.Exchange(manifest.Exchange{Swaps: []manifest.Swap{mended}}, read))
	if !slices.Contains(e.Dropped, lost.Name) || e.Next.Entries.Sum().Segments != 400-63 {
		t.Fatalf("it drops %q, and lists %+v", e.Dropped, e.Next.Entries.Sum())
	}
}

func TestOnlyCompactionNeedsTheSecondVersion(t *testing.T) {
	b := filled(t, 400)
	version := func(data []byte, want string) {
		t.Helper()
		if !bytes.HasPrefix(data, []byte(`{"version":`+want+",")) {
			t.Fatalf("got %.20s, want version %s", data, want)
		}
	}
	s := b.swap(140, 150, 1)
	s.New[0].Keys, s.New[0].Merges = "", 1
	e, _ := b.exchange(s)
	version(e.Next.Encode(), "1")
	version(e.Pages[0].Data, "1")

	e = b.head.Edit(2)
	must(t, e.Exchange(manifest.Exchange{Compaction: &manifest.Compaction{Gaps: 5, Clean: 5}}, b.read))
	version(e.Next.Encode(), "2")
	e = e.Next.Edit(2)
	version(e.Next.Encode(), "2")
	must(t, e.Clear(b.read))
	version(e.Next.Encode(), "1")
}
