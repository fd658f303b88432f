package group

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Fetch is a request for a group's offsets.
type Fetch struct {
	Group string
	// MemberID is nil, and MemberEpoch negative, for a client that is no member.
	MemberID    *string
	MemberEpoch int32
	// All asks for every offset in place of those of Partitions.
	All        bool
	Partitions []Partition
	// Stable withholds the offsets that an open transaction may change.
	Stable bool
}

// fetchChecker is a protocol whose members say who they are when they fetch.
type fetchChecker interface {
	CheckFetch(memberID *string, epoch int32) error
}

// Fetch returns an offset for each partition that was asked for, or all in order.
func (c *Coordinator) Fetch(ctx context.Context, req Fetch) ([]Offset, error) {
	offsets, err := call(ctx, c, req.Group, func(m *machine, _ *coordinator.Step) ([]Offset, error) { return m.fetch(req) })
	if req.All {
		slices.SortFunc(offsets, func(a, b Offset) int { return a.compare(b.Partition) })
	}
	return offsets, err
}

// fetch hides the offsets of deleted topics, which the sweep has yet to reach.
func (m *machine) fetch(req Fetch) ([]Offset, error) {
	var stored map[Partition]Offset
	g := m.groups[req.Group]
	if g != nil {
		if members, ok := g.members.protocol.(fetchChecker); ok {
			if err := members.CheckFetch(req.MemberID, req.MemberEpoch); err != nil {
				return nil, err
			}
		}
		stored = g.offsets
	}
	im, offsets := m.Image(), make([]Offset, 0, len(req.Partitions))
	add := func(o Offset) {
		if req.Stable && g.unstable(o.Partition, im) {
			id := o.TopicID
			o = NoOffset(o.Partition)
			o.TopicID, o.Unstable = id, true
		}
		offsets = append(offsets, o)
	}
	if req.All {
		for _, o := range stored {
			if !o.orphaned(im) {
				add(o)
			}
		}
		return offsets, nil
	}
	for _, p := range req.Partitions {
		o, ok := stored[p]
		if !ok || o.orphaned(im) {
			o = NoOffset(p)
		}
		add(o)
	}
	return offsets, nil
}
