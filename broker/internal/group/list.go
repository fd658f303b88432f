package group

import (
	"context"
	"slices"
	"strings"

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

// Count is how many groups List would return now.
func (c *Coordinator) Count() (n int) {
	c.runtime.Visit(func(m *machine) { n += len(m.groups) })
	return n
}

// List returns this broker's groups in order of id. It fails rather than leave out
// those of a partition that is not ready.
func (c *Coordinator) List(ctx context.Context) ([]Listing, error) {
	all, err := coordinator.Collect(ctx, c.runtime, func(m *machine, _ *coordinator.Step) (some []Listing) {
		for _, g := range m.groups {
			some = append(some, g.listing())
		}
		return some
	})
	slices.SortFunc(all, func(a, b Listing) int { return strings.Compare(a.ID, b.ID) })
	return all, err
}
