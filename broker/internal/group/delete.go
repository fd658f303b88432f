package group

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Delete removes an empty group with its offsets.
func (c *Coordinator) Delete(ctx context.Context, id string) error {
	return c.untilDone(ctx, id, func(m *machine, s *coordinator.Step) (bool, error) { return m.delete(s, id) })
}

// DeleteOffsets removes a group's offsets in some partitions. It spares the topics
// that a member subscribes to, and returns those.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions map[Partition]bool) (spared map[string]bool, err error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	spared = map[string]bool{}
	return spared, c.untilDone(ctx, id, func(m *machine, s *coordinator.Step) (bool, error) {
		return m.deleteOffsets(s, id, partitions, spared)
	})
}

// untilDone repeats a step, since a group can have more offsets than one may delete.
func (c *Coordinator) untilDone(ctx context.Context, id string, step func(*machine, *coordinator.Step) (done bool, err error)) error {
	for {
		if done, err := call(ctx, c, id, step); done || err != nil {
			return err
		}
	}
}

func (m *machine) delete(s *coordinator.Step, id string) (done bool, err error) {
	g := m.find(id)
	switch {
	case g == nil:
		return false, kerr.GroupIDNotFound
	case !g.empty():
		return false, kerr.NonEmptyGroup
	}
	if _, done = g.dropOffsets(s, func(Offset) bool { return true }); done {
		g.dissolve(s)
	}
	return done, nil
}

func (m *machine) deleteOffsets(s *coordinator.Step, id string, partitions map[Partition]bool, spared map[string]bool) (done bool, err error) {
	g := m.find(id)
	switch {
	case g == nil:
		return false, kerr.GroupIDNotFound
	case !g.empty() && g.members.ProtocolType() != "consumer": // nobody knows what its members read
		return false, kerr.NonEmptyGroup
	}
	for p := range partitions {
		if g.subscribes(p.Topic) {
			spared[p.Topic] = true
		}
	}
	_, done = g.dropOffsets(s, func(o Offset) bool { return partitions[o.Partition] && !spared[o.Topic] })
	return done, nil
}
