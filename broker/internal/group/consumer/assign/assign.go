// Package assign shares partitions among the members of a consumer group.
package assign

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

// Topic is a topic that exists.
type Topic struct {
	ID         [16]byte
	Partitions int32
}

// Partition is one of a topic's.
type Partition struct {
	Topic [16]byte
	Index int32
}

// Compare orders partitions by topic, then by index.
func Compare(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// Member is a consumer as an assignor sees it.
type Member struct {
	ID       string
	Instance string  // empty unless the member is static
	Topics   []Topic // what it subscribes to, each once
	// Previous is its last share, which overlaps with no other. It may name partitions
	// that are gone, or that it no longer subscribes to.
	Previous []Partition
}

// An Assignor gives each partition of a subscribed topic to one of its subscribers.
// It returns the members' shares, each sorted, in the order of the members. That
// order has no effect on who gets what.
type Assignor func([]Member) [][]Partition

// Named returns the assignor that clients know by that name, or nil.
func Named(name string) Assignor {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

// An audience is a topic and its subscribers, as indexes of the members.
type audience struct {
	Topic
	members []int
}

// audiences returns the subscribed topics by id. Their static members come first, by
// instance id, so that one keeps its place when it returns under a new member id.
func audiences(members []Member) []*audience {
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &members[i], &members[j]
		if a.Instance == "" || b.Instance == "" {
			return cmp.Or(cmp.Compare(b.Instance, a.Instance), cmp.Compare(a.ID, b.ID))
		}
		return cmp.Compare(a.Instance, b.Instance)
	})
	byID := map[[16]byte]*audience{}
	for _, i := range order {
		for _, t := range members[i].Topics {
			a := byID[t.ID]
			if a == nil {
				a = &audience{Topic: t}
				byID[t.ID] = a
			}
			a.members = append(a.members, i)
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *audience) int { return bytes.Compare(a.ID[:], b.ID[:]) })
}
