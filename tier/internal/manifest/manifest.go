// Package manifest describes what the bucket holds of one partition, and how
// that changes. It does no I/O.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
)

// Version is the newest version of the manifest and page formats. It is written only
// where there is compaction's state, which a reader of version 1 would drop. Such a
// reader drops Merged, Merges and Extra too, but that costs only work.
const Version = 2

// Manifest is one immutable state of a partition in the bucket.
type Manifest struct {
	// Name is the object's name within the partition's directory.
	Name string `json:"name"`
	// Sequence is one more than that of Previous, the manifest built upon.
	Sequence int64  `json:"sequence"`
	Previous string `json:"previous,omitempty"`
	// Added names the objects that Previous did not list. A manifest whose
	// added objects exist is whole, whether or not it was committed.
	Added []string `json:"added,omitempty"`

	// Start is the log start as of this manifest. It may lie inside the first
	// entry or, if there is none, past End.
	Start int64 `json:"start"`
	// End is the tiered end, exclusive.
	End    int64         `json:"end"`
	Epochs epoch.History `json:"epochs"`
	// Entries are contiguous and reach End. The first is always a segment.
	Entries Entries `json:"entries"`
	// Merged is exclusive: below it there is nothing left to merge.
	Merged     int64      `json:"merged,omitempty"`
	Compaction Compaction `json:"compaction,omitzero"`
	// Frontier is kept here while there is no last segment to keep it. The manifest that a
	// restore writes may have a copy of the last segment's, which no successor keeps.
	Frontier
}

// Frontier is what a replica needs to carry on from the tiered end.
type Frontier struct {
	// Producers is the producer snapshot.
	Producers []byte `json:"producers,omitempty"`
	// Aborts are those of the snapshot's open transactions that were not committed.
	Aborts segment.Aborts `json:"aborts,omitempty"`
}

// Entry stands for one segment or, if Level is above 0, for a page of entries
// of the level below.
type Entry struct {
	// Name is a page's object name, or the stem of a segment's two.
	Name     string `json:"name"`
	Level    int    `json:"level,omitempty"`
	Segments int    `json:"segments"`
	Base     int64  `json:"base"`
	End      int64  `json:"end"` // exclusive
	Bytes    int64  `json:"bytes"`
	// Newest is the largest record timestamp, or -1. Retention goes by Written,
	// in milliseconds too, for a segment whose records have none.
	Newest  int64 `json:"newest"`
	Written int64 `json:"written,omitempty"`
	// Aborts is set if an aborted transaction overlaps these offsets.
	Aborts bool `json:"aborts,omitempty"`
	// Checksum is that of the page or of the segment's .meta object, neither of which
	// says whose it is. It is 0 if the writer recorded none.
	Checksum uint32 `json:"crc32c,omitempty"`
	// Extra counts the objects beneath a page that full pages of bare segments would not have.
	Extra int `json:"extra,omitempty"`
	// Merges is the most times that merging has copied any of a segment's bytes.
	Merges int `json:"merges,omitempty"`
	// Keys names the object in which compaction has listed a segment's keys, if it has.
	Keys string `json:"keys,omitempty"`
}

// IsPage reports whether e must be read to learn its segments.
func (e Entry) IsPage() bool { return e.Level > 0 }

// Log returns the name of the object that holds a segment's batches.
func (e Entry) Log() string { return e.Name + ".log" }

// Meta returns the name of the object that holds a segment's index.
func (e Entry) Meta() string { return e.Name + ".meta" }

// Objects returns the names of e's own objects: not those that a page lists.
func (e Entry) Objects() []string {
	switch {
	case e.IsPage():
		return []string{e.Name}
	case e.Keys != "":
		return []string{e.Log(), e.Meta(), e.Keys}
	}
	return []string{e.Log(), e.Meta()}
}

// Beneath counts the objects that a page lists, itself or through other pages. It
// counts too few if an earlier Firn has dropped Extra, and never too many.
func (e Entry) Beneath() int {
	n := 2*e.Segments + e.Extra
	for level, pages := 1, e.Segments/fanout; level < e.Level && pages > 0; level, pages = level+1, pages/fanout {
		n += pages
	}
	return n
}

// Entries is a contiguous run of entries, oldest first.
type Entries []Entry

// Find returns the index of the first entry that ends above offset, or len(es).
func (es Entries) Find(offset int64) int {
	return sort.Search(len(es), func(i int) bool { return es[i].End > offset })
}

// Sum returns a nameless entry that stands for all of es.
func (es Entries) Sum() Entry {
	sum := Entry{Newest: -1}
	for i, e := range es {
		if i == 0 {
			sum.Base = e.Base
		}
		sum.End = e.End
		sum.Segments += e.Segments
		sum.Bytes += e.Bytes
		sum.Newest = max(sum.Newest, e.Newest)
		sum.Written = max(sum.Written, e.Written)
		sum.Aborts = sum.Aborts || e.Aborts
	}
	return sum
}

func (es Entries) check() error {
	for i, e := range es {
		if e.Base >= e.End || (i > 0 && e.Base != es[i-1].End) {
			return fmt.Errorf("entry %d, [%d, %d), does not follow the one before", i, e.Base, e.End)
		}
	}
	return nil
}

// Encode returns the object's bytes.
func (m *Manifest) Encode() []byte { return seal(m, m.Version()) }

// Version returns the lowest version that can hold m.
func (m *Manifest) Version() int {
	if !m.Compaction.IsZero() {
		return Version
	}
	return m.Entries.version()
}

func (es Entries) version() int {
	if slices.ContainsFunc(es, func(e Entry) bool { return e.Keys != "" }) {
		return Version
	}
	return 1
}

// Decode parses the manifest stored under key.
func Decode(key string, data []byte) (*Manifest, error) {
	m, err := unseal[Manifest](key, data)
	if err != nil {
		return nil, err
	}
	err = m.Entries.check()
	if n := len(m.Entries); n > 0 && (m.Entries[0].IsPage() || m.Entries[n-1].End != m.End) {
		err = errors.New("its entries do not begin with a segment and reach its end")
	}
	if err != nil {
		return nil, &segment.CorruptError{Name: key, Err: err}
	}
	return &m, nil
}

// DecodePage parses the page that entry stands for, stored under key.
func DecodePage(key string, entry Entry, data []byte) (Entries, error) {
	entries, err := unseal[Entries](key, data)
	if err != nil {
		return nil, err
	}
	err = entries.check()
	if sum := entries.Sum(); len(entries) == 0 || sum.Base != entry.Base || sum.End != entry.End {
		err = fmt.Errorf("it holds [%d, %d), and is listed as [%d, %d)", sum.Base, sum.End, entry.Base, entry.End)
	}
	for _, e := range entries {
		if e.Level >= entry.Level {
			err = fmt.Errorf("a page of level %d lists one of level %d", entry.Level, e.Level)
		}
	}
	if err = cmp.Or(err, entry.names(crc32.Checksum(data, segment.Castagnoli))); err != nil {
		return nil, &segment.CorruptError{Name: key, Err: err}
	}
	return entries, nil
}

// DecodeMeta parses the .meta object of the segment that entry stands for, stored under key.
func DecodeMeta(key string, entry Entry, data []byte) (*segment.Meta, error) {
	meta, err := segment.DecodeMeta(key, data)
	if err != nil {
		return nil, err
	}
	if meta.End <= entry.Base || meta.End > entry.End || meta.Bytes() != entry.Bytes {
		err = fmt.Errorf("it describes %d bytes in [%d, %d), and is listed with %d in [%d, %d)",
			meta.Bytes(), meta.Base, meta.End, entry.Bytes, entry.Base, entry.End)
	}
	if err = cmp.Or(err, entry.names(segment.MetaChecksum(data))); err != nil {
		return nil, &segment.CorruptError{Name: key, Err: err}
	}
	return meta, nil
}

// names returns nil if a sound object with that checksum can be e's.
func (e Entry) names(checksum uint32) error {
	if e.Checksum != 0 && e.Checksum != checksum {
		return fmt.Errorf("it is another object than the one listed: its checksum is %08x, not %08x", checksum, e.Checksum)
	}
	return nil
}

// envelope wraps a manifest or a page. A flipped bit can leave JSON valid, and
// a wrong name in a manifest would have the sweep delete a live object.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32c"`
	Body     json.RawMessage `json:"body"`
}

func seal[T *Manifest | Entries](value T, version int) []byte {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only for a type that JSON cannot hold.
	}
	return fmt.Appendf(nil, `{"version":%d,"crc32c":%d,"body":%s}`, version, crc32.Checksum(body, segment.Castagnoli), body)
}

func unseal[T Manifest | Entries](key string, data []byte) (value T, err error) {
	var e envelope
	switch err = json.Unmarshal(data, &e); {
	case err != nil:
	case e.Version > Version:
		return value, segment.CheckVersion(key, e.Version, Version)
	case e.Version < 1 || e.Checksum != crc32.Checksum(e.Body, segment.Castagnoli):
		err = errors.New("wrong checksum")
	default:
		err = json.Unmarshal(e.Body, &value)
	}
	if err != nil {
		return value, &segment.CorruptError{Name: key, Err: err}
	}
	return value, nil
}
