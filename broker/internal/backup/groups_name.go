package backup

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

const (
	// window is how many neighbouring partitions of the offsets topic can share an object.
	window = 64
	// restoredRevision marks what a restore wrote. Every broker's revision is higher.
	restoredRevision = 0

	groupsNameFormat = "%d.%d.%d.%d.%016x-%016x.offsets"
)

// A rank orders the objects that hold a copy of one partition, by age.
type rank struct {
	generation int32
	// revision is one of etcd's at which the writer led all of the object's partitions. It
	// stands for their leader epochs: whoever leads one later has seen a higher revision.
	revision int64
	// sequence rises with each object of one process.
	sequence int64
}

func (r rank) compare(o rank) int {
	return cmp.Or(cmp.Compare(r.generation, o.generation), cmp.Compare(r.revision, o.revision), cmp.Compare(r.sequence, o.sequence))
}

// groupsName says all that it takes to choose among objects, so a listing is enough for that.
type groupsName struct {
	rank
	first int32  // a multiple of window
	held  uint64 // bit i is set if the object has a copy of partition first+i
	nonce uint64
}

// nameGroups returns the names of the fewest new objects that hold the partitions.
func nameGroups(r rank, partitions []int32) (names []groupsName) {
	for _, p := range slices.Sorted(slices.Values(partitions)) {
		if first := p - p%window; len(names) == 0 || names[len(names)-1].first != first {
			var nonce [8]byte
			rand.Read(nonce[:])
			names = append(names, groupsName{rank: r, first: first, nonce: binary.BigEndian.Uint64(nonce[:])})
		}
		names[len(names)-1].held |= 1 << (p % window)
	}
	return names
}

func (n groupsName) String() string {
	return fmt.Sprintf(groupsNameFormat, n.generation, n.revision, n.sequence, n.first, n.held, n.nonce)
}

// parseGroupsName reports false for a name that this build would not have written.
func parseGroupsName(text string) (n groupsName, ok bool) {
	_, err := fmt.Sscanf(text, groupsNameFormat, &n.generation, &n.revision, &n.sequence, &n.first, &n.held, &n.nonce)
	signed := strings.Count(text, "-") > 1
	return n, err == nil && !signed && n.String() == text && n.first%window == 0 && n.held != 0
}

// partitions yields those that the object holds, in order.
func (n groupsName) partitions(yield func(int32) bool) {
	for left := n.held; left != 0 && yield(n.first+int32(bits.TrailingZeros64(left))); {
		left &= left - 1
	}
}

func (n groupsName) holds(partition int32) bool {
	return partition-partition%window == n.first && n.held&(1<<(partition%window)) != 0
}

// compare is a total order, so that all who look agree on which object is the newest.
func (n groupsName) compare(o groupsName) int {
	return cmp.Or(n.rank.compare(o.rank), cmp.Compare(n.nonce, o.nonce))
}

// A groupsListing is the objects that were in the bucket at some time, newest first.
type groupsListing []groupsName

func newGroupsListing(texts []string) (l groupsListing) {
	for _, text := range texts {
		if n, ok := parseGroupsName(text); ok {
			l = append(l, n)
		}
	}
	slices.SortFunc(l, func(a, b groupsName) int { return b.compare(a) })
	return l
}

// of leaves out the other generations.
func (l groupsListing) of(generation int32) groupsListing {
	return slices.DeleteFunc(slices.Clone(l), func(n groupsName) bool { return n.generation != generation })
}

// newest returns the object that has the latest copy of a partition.
func (l groupsListing) newest(partition int32) (groupsName, bool) {
	for _, n := range l {
		if n.holds(partition) {
			return n, true
		}
	}
	return groupsName{}, false
}

// supersedes reports whether the listing has a later copy of every partition that n holds.
func (l groupsListing) supersedes(n groupsName) bool {
	left := n.held
	for _, other := range l {
		if left == 0 || other.compare(n) <= 0 {
			break
		}
		if other.first == n.first {
			left &^= other.held
		}
	}
	return left == 0
}
