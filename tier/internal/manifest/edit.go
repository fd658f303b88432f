package manifest

import (
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/firn/firn/tier/internal/segment"
)

// fanout is the most entries in a page. A manifest keeps at most a few
// times as many of each level, so its size grows with the logarithm of the log's.
const fanout = 64

// PageReader returns the entries of a page.
type PageReader func(page Entry) (Entries, error)

// Page is a page that must be stored before the manifest that lists it.
type Page struct {
	Name string
	Data []byte
}

// Edit derives the next manifest from a committed one.
type Edit struct {
	Next *Manifest
	// Pages are the new pages that Next lists.
	Pages []Page
	// Dropped names the objects that Next no longer lists, its predecessor too.
	Dropped []string

	epoch int32
}

// Edit begins the successor of m, to be written in a leader epoch. The zero
// Manifest precedes a partition's first.
func (m *Manifest) Edit(epoch int32) *Edit {
	next := *m
	next.Sequence++
	next.Name, next.Previous, next.Added = manifestName(epoch, next.Sequence), m.Name, nil
	if next.Entries = slices.Clone(m.Entries); len(m.Entries) > 0 {
		next.Frontier = Frontier{}
	}

	e := &Edit{Next: &next, epoch: epoch}
	if m.Name != "" {
		e.Dropped = []string{m.Name}
	}
	return e
}

// Trim raises the log start, and drops the segments that lie wholly below it.
// It must come before any Append.
func (e *Edit) Trim(start int64, read PageReader) error {
	m := e.Next
	m.Start = max(m.Start, start)
	m.Epochs = m.Epochs.From(m.Start)
	return e.dropBelow(m.Start, read)
}

// Clear drops every segment, and takes the tiered end back to the log start,
// from where uploads would begin again.
func (e *Edit) Clear(read PageReader) error {
	m := e.Next
	if err := e.dropBelow(m.End, read); err != nil {
		return err
	}
	m.Merged, m.Compaction = 0, Compaction{}
	if m.Start < m.End {
		m.End, m.Epochs, m.Frontier = m.Start, m.Epochs.Before(m.Start), Frontier{}
	}
	return nil
}

func (e *Edit) dropBelow(offset int64, read PageReader) error {
	m := e.Next
	for len(m.Entries) > 0 {
		first, rest := m.Entries[0], m.Entries[1:]
		switch {
		case first.IsPage():
			listed, err := read(first)
			if err != nil {
				return err
			}
			m.Entries = slices.Concat(listed, rest)
		case first.End <= offset:
			m.Entries = rest
		default:
			return nil
		}
		e.Dropped = append(e.Dropped, first.Objects()...)
	}
	return nil
}

// Append adds a segment at the tiered end or, once the log start has passed
// that, one that holds the log start.
func (e *Edit) Append(added Entry) {
	m := e.Next
	resumes := len(m.Entries) == 0 && added.Base <= m.Start && m.Start < added.End
	if added.Base != m.End && !resumes || added.End <= added.Base {
		panic(fmt.Sprintf("segment [%d, %d) does not continue a log that starts at %d and is tiered up to %d",
			added.Base, added.End, m.Start, m.End))
	}
	added.Segments = 1
	m.Entries = append(m.Entries, added)
	m.Added = append(m.Added, added.Objects()...)
	m.End, m.Frontier = added.End, Frontier{}
	for e.spill() {
	}
}

// spill folds one run of like entries into a page, if any is long enough. The
// newest entries of each level stay where they are, and so do the oldest, which
// retention wants next: opening a page for it never refolds that page at once.
func (e *Edit) spill() bool {
	entries := e.Next.Entries
	highest := -1
	for begin, end := 0, 0; begin < len(entries); begin = end {
		level := entries[begin].Level
		for end < len(entries) && entries[end].Level == level {
			end++
		}
		from := begin
		if level > highest {
			from, highest = begin+fanout, level
		}
		if end-from >= 2*fanout {
			e.fold(from, from+fanout)
			return true
		}
	}
	return false
}

func (e *Edit) fold(from, to int) {
	m := e.Next
	listed := m.Entries[from:to]
	page, data := listed.Sum(), seal(listed, listed.version())
	page.Checksum = crc32.Checksum(data, segment.Castagnoli)
	page.Name, page.Level = pageName(page.Base, e.epoch), listed[0].Level+1
	page.Extra = listed.objects() - page.Beneath()
	e.Pages = append(e.Pages, Page{Name: page.Name, Data: data})
	m.Added = append(m.Added, page.Name)
	m.Entries = slices.Replace(m.Entries, from, to, page)
}

// objects counts those of es, and all beneath them.
func (es Entries) objects() (n int) {
	for _, e := range es {
		if n += len(e.Objects()); e.IsPage() {
			n += e.Beneath()
		}
	}
	return n
}

// Segments yields the segments that end above offset, and reads pages as it
// comes to them. An error ends the sequence, and comes with the page.
func (es Entries) Segments(offset int64, read PageReader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) { es.descend(offset, read, yield) }
}

func (es Entries) descend(offset int64, read PageReader, yield func(Entry, error) bool) bool {
	for _, e := range es[es.Find(offset):] {
		if !e.IsPage() {
			if !yield(e, nil) {
				return false
			}
			continue
		}
		listed, err := read(e)
		if err != nil {
			yield(e, err)
			return false
		}
		if !listed.descend(offset, read, yield) {
			return false
		}
	}
	return true
}

// Walk calls visit for each entry, and for all that the pages among them list.
func (es Entries) Walk(read PageReader, visit func(Entry)) error {
	for _, e := range es {
		visit(e)
		if !e.IsPage() {
			continue
		}
		listed, err := read(e)
		if err == nil {
			err = listed.Walk(read, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
