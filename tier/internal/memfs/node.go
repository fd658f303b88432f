package memfs

import (
	"slices"
	"time"
)

// node is a file or a directory: what a process sees of it, what is durable,
// and the steps between the two. FS.mu guards it.
type node struct {
	modified time.Time
	holders  int // its name, and each open file

	data, durableData []byte
	edits             []edit

	entries, durableEntries map[string]*node // nil for a file
	moves                   []*move
	lock                    *lock
}

func newDir() *node {
	return &node{modified: time.Now(), holders: 1, entries: map[string]*node{}, durableEntries: map[string]*node{}}
}

func (n *node) isDir() bool { return n.entries != nil }

// edit is a write of data at a position, or a truncation to it.
type edit struct {
	at       int64
	data     []byte // never changed, so copies of a disk share it
	truncate bool
}

func (e edit) applyTo(content []byte) []byte {
	end := int(e.at) + len(e.data)
	if end > len(content) {
		content = append(content, make([]byte, end-len(content))...)
	}
	if e.truncate {
		return content[:end]
	}
	copy(content[e.at:], e.data)
	return content
}

func (m *FS) edit(n *node, e edit) {
	m.used -= int64(len(n.data))
	n.data, n.edits, n.modified = e.applyTo(n.data), append(n.edits, e), time.Now()
	m.used += int64(len(n.data))
}

func (m *FS) release(n *node) {
	if n.holders--; n.holders == 0 {
		m.used -= int64(len(n.data))
	}
}

func (n *node) syncData() {
	for _, e := range n.edits {
		n.durableData = e.applyTo(n.durableData)
	}
	n.edits = nil
}

// link gives a name in dir to target or, if that is nil, takes it away.
type link struct {
	dir    *node
	name   string
	target *node
}

// move is links that a power cut keeps or loses together.
type move struct {
	links  []link
	synced bool // through any of its directories
}

func (mv *move) applyTo(dir *node, entries map[string]*node) {
	for _, l := range mv.links {
		switch {
		case l.dir != dir:
		case l.target == nil:
			delete(entries, l.name)
		default:
			entries[l.name] = l.target
		}
	}
}

func relink(links ...link) {
	mv := &move{links: links}
	for i, l := range links {
		if !slices.ContainsFunc(links[:i], func(earlier link) bool { return earlier.dir == l.dir }) {
			mv.applyTo(l.dir, l.dir.entries)
			l.dir.moves, l.dir.modified = append(l.dir.moves, mv), time.Now()
		}
	}
}

func (n *node) syncEntries() {
	for _, mv := range n.moves {
		mv.synced = true
		mv.applyTo(n, n.durableEntries)
	}
	n.moves = nil
}
