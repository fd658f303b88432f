package memfs

import (
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
)

// Seeds with a fixed meaning for AfterPowerCut.
const (
	LoseAll uint64 = iota
	KeepAll
)

// AfterPowerCut returns a copy of the disk as a machine would find it if the
// power failed now. By the seed, each unsynced write is kept, lost or torn, and
// each unsynced change to a directory is kept or lost, in no order. The
// original is not affected. Each path draws its own luck, so a name with a nonce
// changes nothing for the others.
func (m *FS) AfterPowerCut(seed uint64) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := powerCut{seed: seed, kept: map[*move]bool{}, disk: &FS{capacity: m.capacity}}
	switch seed {
	case LoseAll:
	case KeepAll:
		c.dataLuck, c.entryLuck = 1, 1
	default:
		// Even odds alone would hardly ever lose one step among many.
		odds := []float64{0, 0.5, 0.5, 0.9, 0.9, 1}
		random := c.randomFor("")
		c.dataLuck, c.entryLuck = odds[random.IntN(len(odds))], odds[random.IntN(len(odds))]
	}
	c.disk.root = c.survivor(m.root, "/")
	return c.disk
}

type powerCut struct {
	seed uint64
	// The chances that an unsynced step is kept whole.
	dataLuck, entryLuck float64
	kept                map[*move]bool
	disk                *FS
}

func (c *powerCut) randomFor(path string) *rand.Rand {
	return rand.New(rand.NewPCG(c.seed, uint64(crc32.ChecksumIEEE([]byte(path)))))
}

func (c *powerCut) survivor(n *node, path string) *node {
	s, random := &node{modified: n.modified, holders: 1}, c.randomFor(path)
	if !n.isDir() {
		s.data = slices.Clone(n.durableData)
		for _, e := range n.edits {
			s.data = c.strike(random, e, s.data)
		}
		s.durableData = slices.Clone(s.data)
		c.disk.used += int64(len(s.data))
		return s
	}
	s.entries = maps.Clone(n.durableEntries)
	for _, mv := range n.moves {
		if _, decided := c.kept[mv]; !decided {
			c.kept[mv] = mv.synced || random.Float64() < c.entryLuck
		}
		if c.kept[mv] {
			mv.applyTo(n, s.entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		s.entries[name] = c.survivor(s.entries[name], path+name+"/")
	}
	s.durableEntries = maps.Clone(s.entries)
	return s
}

// strike applies what is left of an unsynced edit.
func (c *powerCut) strike(random *rand.Rand, e edit, content []byte) []byte {
	if random.Float64() < c.dataLuck {
		return e.applyTo(content)
	}
	if e.truncate || c.dataLuck == 0 {
		return content
	}
	tear := random.IntN(len(e.data))
	switch random.IntN(4) {
	case 0:
		return content
	case 1: // Only the end arrived.
		return edit{at: e.at + int64(tear), data: e.data[tear:]}.applyTo(content)
	case 2: // The file's new size arrived, and the beginning.
		content = edit{at: e.at + int64(len(e.data))}.applyTo(content)
	}
	return edit{at: e.at, data: e.data[:tear]}.applyTo(content)
}

// AfterKill returns a copy of the disk as the next process would find it if
// this one died now: nothing is lost, and what was unsynced still is. The
// original is not affected.
func (m *FS) AfterKill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := cloner{nodes: map[*node]*node{}, moves: map[*move]*move{}}
	disk := &FS{capacity: m.capacity, root: c.node(m.root)}
	disk.used = disk.root.size()
	return disk
}

type cloner struct {
	nodes map[*node]*node
	moves map[*move]*move
}

func (c cloner) node(n *node) *node {
	if n == nil || c.nodes[n] != nil {
		return c.nodes[n]
	}
	clone := &node{
		modified: n.modified, holders: 1,
		data: slices.Clone(n.data), durableData: slices.Clone(n.durableData), edits: slices.Clone(n.edits),
	}
	c.nodes[n] = clone
	clone.entries, clone.durableEntries = c.entries(n.entries), c.entries(n.durableEntries)
	for _, mv := range n.moves {
		clone.moves = append(clone.moves, c.move(mv))
	}
	return clone
}

func (c cloner) entries(entries map[string]*node) map[string]*node {
	clone := maps.Clone(entries)
	for name, n := range entries {
		clone[name] = c.node(n)
	}
	return clone
}

func (c cloner) move(mv *move) *move {
	if c.moves[mv] == nil {
		clone := &move{synced: mv.synced}
		c.moves[mv] = clone
		for _, l := range mv.links {
			clone.links = append(clone.links, link{c.node(l.dir), l.name, c.node(l.target)})
		}
	}
	return c.moves[mv]
}

func (n *node) size() int64 {
	size := int64(len(n.data))
	for _, child := range n.entries {
		size += child.size()
	}
	return size
}
