package manifest

import (
	"errors"
	"fmt"
	"slices"
)

var (
	// ErrChanged refuses an Exchange that was planned from a manifest which no longer holds.
	ErrChanged = errors.New("the segments have changed meanwhile")
	// ErrPageLost is how a PageReader tells an Exchange that trying again would not help.
	ErrPageLost = errors.New("a page of the manifest is lost")
)

// Swap puts new segments in the place of neighbouring old ones, for the same offsets.
// A new one may be an old one with another key list. An old entry may be a page that is
// lost: it goes unopened, and what it listed is left to a survey.
type Swap struct{ Old, New Entries }

// Exchange is what a rewrite asks to have committed, all of it or none.
type Exchange struct {
	// Swaps do not overlap.
	Swaps []Swap
	// Compaction, unless nil, replaces the manifest's.
	Compaction *Compaction
	// Merged raises the manifest's.
	Merged int64
}

// Exchange carries x out, also within pages. For each swap it reads and writes a
// few pages of each level. After an error the Edit is of no use.
func (e *Edit) Exchange(x Exchange, read PageReader) error {
	for _, s := range x.Swaps {
		if err := e.swap(s, read); err != nil {
			return err
		}
	}
	if x.Compaction != nil {
		e.Next.Compaction = *x.Compaction
	}
	e.Next.Merged = max(e.Next.Merged, x.Merged)
	for {
		if from, to, found := e.Next.Entries.valley(); found {
			if err := e.fill(from, to, read); err != nil {
				return err
			}
		} else if !e.spill() {
			return nil
		}
	}
}

func (s Swap) check() error {
	old, made := s.Old.Sum(), s.New.Sum()
	if len(s.Old) == 0 || len(s.New) == 0 || old.Base != made.Base || old.End != made.End || slices.ContainsFunc(s.New, Entry.IsPage) {
		return fmt.Errorf("segments for [%d, %d) cannot take the place of those for [%d, %d)", made.Base, made.End, old.Base, old.End)
	}
	for _, e := range s.New {
		for _, name := range e.Objects() {
			// A survey looks for an object's entry at the offset in its name.
			if origin, _ := ParseName(name); origin.Base != e.Base {
				return fmt.Errorf("%s is not named for the segment at offset %d", name, e.Base)
			}
		}
	}
	return errors.Join(s.Old.check(), s.New.check())
}

// swap opens the pages that hold s.Old, and leaves it to fill to fold them again.
func (e *Edit) swap(s Swap, read PageReader) error {
	if err := s.check(); err != nil {
		return err
	}
	var gone, come []string
	for _, old := range s.Old {
		if err := e.reveal(old, read); err != nil {
			return err
		}
		gone = append(gone, old.Objects()...)
	}
	m := e.Next
	from := m.Entries.Find(s.Old[0].Base)
	m.Entries = slices.Replace(m.Entries, from, from+len(s.Old), s.New...)
	for i, made := range s.New {
		m.Entries[from+i].Segments = 1
		come = append(come, made.Objects()...)
	}
	m.Added, e.Dropped = append(m.Added, without(come, gone)...), append(e.Dropped, without(gone, come)...)
	return nil
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// reveal opens pages until the manifest itself lists old.
func (e *Edit) reveal(old Entry, read PageReader) error {
	for {
		entries := e.Next.Entries
		switch i := entries.Find(old.Base); {
		case i < len(entries) && entries[i].Name == old.Name && entries[i].Keys == old.Keys:
			return nil
		case i == len(entries) || !entries[i].IsPage():
			return ErrChanged
		default:
			if err := e.open(i, read); err != nil {
				return err
			}
		}
	}
}

// valley returns the first run of like entries that has higher ones on both sides.
// Without one, a manifest has at most two runs of each level, which spill keeps short.
func (es Entries) valley() (from, to int, found bool) {
	for i := 1; i < len(es); i++ {
		switch {
		case es[i].Level < es[i-1].Level:
			from = i
		case es[i].Level > es[i-1].Level && from > 0:
			return from, i, true
		}
	}
	return 0, 0, false
}

// fill folds a valley into pages that are at least half full or, if it is too
// short for that, widens it by opening the lower of its neighbours.
func (e *Edit) fill(from, to int, read PageReader) error {
	if entries := e.Next.Entries; to-from < fanout/2 {
		neighbour := from - 1
		if entries[to].Level < entries[neighbour].Level {
			neighbour = to
		}
		if err := e.open(neighbour, read); !errors.Is(err, ErrPageLost) {
			return err
		}
		// A short page is better than a rewrite that another page's loss holds up for good.
	}
	for pages := (to - from + fanout - 1) / fanout; pages > 0; pages-- {
		n := (to - from) / pages
		e.fold(to-n, to)
		to -= n
	}
	return nil
}

// open puts what the page at index i lists in its place.
func (e *Edit) open(i int, read PageReader) (err error) {
	m, page := e.Next, e.Next.Entries[i]
	var listed Entries
	if own := slices.IndexFunc(e.Pages, func(p Page) bool { return p.Name == page.Name }); own >= 0 {
		listed, err = DecodePage(page.Name, page, e.Pages[own].Data)
		e.Pages = slices.Delete(e.Pages, own, own+1)
		m.Added = slices.DeleteFunc(m.Added, func(name string) bool { return name == page.Name })
	} else if listed, err = read(page); err == nil {
		e.Dropped = append(e.Dropped, page.Name)
	}
	if err == nil {
		m.Entries = slices.Replace(m.Entries, i, i+1, listed...)
	}
	return err
}
