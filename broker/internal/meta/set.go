package meta

import (
	"fmt"
	"net/url"
	"strings"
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
type set[K ordered[K], V any] struct {
	entries  *tree[K, V]
	size     int
	revision int64 // of the set's own key; 0 if it has never had an entry
}

// Len counts the entries.
func (s *set[K, V]) Len() int { return s.size }

func (s *set[K, V]) has(key K) bool {
	_, found := s.entries.get(key)
	return found
}

// change begins a change to the set in dir. It moves the catalog too, whose
// revision the log dirs and the bucket remember: an etcd that went back to before
// a right was withdrawn is then noticed, even by a broker that was down.
func (s *set[K, V]) change(dir string) Change {
	var c Change
	c.require(dir, s.revision)
	c.put(dir, struct{}{})
	c.touchCatalog()
	return c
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
