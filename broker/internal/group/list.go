package group

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Listing is a group as ListGroups shows it.
type Listing struct {
	ID           string
	Type, State  string
	ProtocolType string
}

func (g *group) listing() Listing {
	if g.members.kind == nil {
		return Listing{ID: g.id, Type: "classic", State: "Empty"}
	}
	return Listing{ID: g.id, Type: g.members.kind.name, State: g.members.State(), ProtocolType: g.members.ProtocolType()}
}

// List returns this broker's groups in order of id. It fails rather than leave out
// those of a partition that is not ready.
func (c *Coordinator) List(ctx context.Context) (all []Listing, err error) {
	for _, partition := range c.runtime.Partitions() {
		some, err := coordinator.Call(ctx, c.runtime, partition, func(m *machine, _ *coordinator.Step) (some []Listing, _ error) {
			for _, g := range m.groups {
				some = append(some, g.listing())
			}
			return some, nil
		})
		if err != nil && (!errors.Is(err, kerr.NotCoordinator) || ctx.Err() != nil) {
			return nil, err
		}
		all = append(all, some...)
	}
	slices.SortFunc(all, func(a, b Listing) int { return strings.Compare(a.ID, b.ID) })
	return all, nil
}
