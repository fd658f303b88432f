package meta

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// maxSetSize bounds the ACLs of a cluster and, each by themselves, its users and
	// its entities with quotas.
	maxSetSize = 100_000
	// maxTextBytes bounds what one of those holds of users' text. Escaped, a
	// transaction's worth of them stays far below maxChangeBytes.
	maxTextBytes = 1024

	// SetBatch is how many entries of a set one change may write, besides the
	// set's own key and the catalog's.
	SetBatch = MaxOperations - 2
)

// A set is a directory of keys, one for each entry, and a key with the directory's
// own name. Every change writes that key and is conditional on it. So changes are
// serial, and a late copy of one cannot bring back an entry that has been deleted since.
type set[K entryKey[K], V any] struct {
	entries  *tree[K, V]
	size     int
	revision int64 // of the set's own key; 0 if it has never had an entry
}

// entryKey names an entry of a set, and gives its key in etcd.
type entryKey[K any] interface {
	ordered[K]
	key() string
}

// Len counts the entries.
func (s *set[K, V]) Len() int { return s.size }

func (s *set[K, V]) has(key K) bool {
	_, found := s.entries.get(key)
	return found
}

// A setChange collects the writes of one change to a set, at most one for an entry.
type setChange[K entryKey[K], V any] struct {
	*set[K, V]
	writes Change
	growth int
}

func (s *set[K, V]) edit() *setChange[K, V] { return &setChange[K, V]{set: s} }

func (c *setChange[K, V]) put(entry K, value V) {
	c.writes.put(entry.key(), value)
	if !c.has(entry) {
		c.growth++
	}
}

func (c *setChange[K, V]) remove(entry K) {
	if c.has(entry) {
		c.writes.Writes = append(c.writes.Writes, Write{Op: Delete, Key: entry.key()})
		c.growth--
	}
}

// finish returns the change to the set in dir, which is empty if nothing was
// written. A refusal calls the entries what.
//
// The change moves the catalog too, whose revision the log dirs and the bucket
// remember. So an etcd that went back to before a right was withdrawn is noticed,
// even by a broker that was down meanwhile.
func (c *setChange[K, V]) finish(dir, what string) (Change, error) {
	switch {
	case len(c.writes.Writes) == 0:
		return Change{}, nil
	case c.growth > 0 && c.size+c.growth > maxSetSize:
		return Change{}, Refuse(kerr.PolicyViolation, "a cluster may have %d %s, and this one has %d: remove some first", maxSetSize, what, c.size)
	}
	c.writes.require(dir, c.revision)
	c.writes.put(dir, struct{}{})
	c.writes.touchCatalog()
	return c.writes, nil
}

// apply changes s, which no image shows yet, as an event in its directory says.
func (s *set[K, V]) apply(e Event, parse func(path string) (K, error)) (err error) {
	_, path, isEntry := strings.Cut(e.Key, "/")
	if !isEntry {
		s.revision, err = e.decode(&struct{}{})
		return err
	}
	key, err := parse(path)
	if err != nil {
		return err
	}
	if s.has(key) {
		s.size--
	}
	if e.Deleted {
		s.entries = s.entries.without(key)
		return nil
	}
	var value V
	_, err = e.decode(&value)
	s.entries, s.size = s.entries.with(key, value), s.size+1
	return err
}

// checkText refuses, with code, the texts of an entry if they cannot be stored.
// The refusal calls them what.
func checkText(code *kerr.Error, what string, texts ...string) error {
	size := 0
	for _, text := range texts {
		if size += len(text); !utf8.ValidString(text) {
			return Refuse(code, "%s must be UTF-8", what)
		}
	}
	if size > maxTextBytes {
		return Refuse(code, "%s may have %d bytes in all, not %d", what, maxTextBytes, size)
	}
	return nil
}

// escape makes any text into one segment of a key, in printable ASCII.
func escape(text string) string { return url.PathEscape(text) }

// unescape takes only what escape makes, so that no two keys name one entry.
func unescape(segment string) (string, error) {
	text, err := url.PathUnescape(segment)
	if err != nil || escape(text) != segment {
		return "", fmt.Errorf("%q is not percent-encoded as Firn does it", segment)
	}
	return text, nil
}
