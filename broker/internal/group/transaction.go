package group

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/protocol/record"
)

// pendingOffset is an offset that counts once its producer's transaction commits.
type pendingOffset struct {
	Offset
	producerID int64
	// overtaken is set once a later offset has been stored.
	overtaken bool
}

// slot is a partition in a group.
type slot struct {
	group string
	Partition
}

// Mark ends a producer's transaction in a partition of Topic.
func (c *Coordinator) Mark(ctx context.Context, partition int32, marker record.Marker) error {
	_, err := coordinator.Call(ctx, c.runtime, partition, func(_ *machine, s *coordinator.Step) (struct{}, error) {
		s.Mark(marker)
		return struct{}{}, nil
	})
	return err
}

// hold keeps an offset until its transaction ends.
func (m *machine) hold(g *group, producerID int64, o Offset) {
	if g.pending == nil {
		g.pending = map[Partition][]pendingOffset{}
	}
	others := slices.DeleteFunc(g.pending[o.Partition], func(p pendingOffset) bool { return p.producerID == producerID })
	g.pending[o.Partition] = append(others, pendingOffset{Offset: o, producerID: producerID})
	if m.enlisted[producerID] == nil {
		m.enlisted[producerID] = map[slot]bool{}
	}
	m.enlisted[producerID][slot{g.id, o.Partition}] = true
}

func (m *machine) applyMarker(producerID int64, commit bool) {
	for at := range m.enlisted[producerID] {
		if g := m.find(at.group); g != nil {
			m.release(g, at.Partition, producerID, commit)
		}
	}
	delete(m.enlisted, producerID)
}

// release ends the wait of a producer's offset, unless that has been deleted meanwhile.
func (m *machine) release(g *group, p Partition, producerID int64, commit bool) {
	pending := g.pending[p]
	i := slices.IndexFunc(pending, func(o pendingOffset) bool { return o.producerID == producerID })
	if i < 0 {
		return
	}
	if commit && !pending[i].overtaken {
		m.store(g, pending[i].Offset, i)
	}
	if g.pending[p] = slices.Delete(pending, i, i+1); len(pending) == 1 {
		delete(g.pending, p)
	}
}

// unstable reports whether an open transaction has an offset for p. A nil group has none.
func (g *group) unstable(p Partition, im *meta.Image) bool {
	return g != nil && slices.ContainsFunc(g.pending[p], func(o pendingOffset) bool { return !o.orphaned(im) })
}
