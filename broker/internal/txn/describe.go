package txn

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Describe returns the state of an id.
func (c *Coordinator) Describe(ctx context.Context, id string) (State, error) {
	return call(ctx, c, id, func(m *machine, _ *coordinator.Step) (State, error) {
		if e := m.entries[id]; e != nil {
			return e.State, nil
		}
		return State{}, kerr.TransactionalIDNotFound
	})
}

// Filter says which ids to list. A nil field lets all pass.
type Filter struct {
	Phases      map[kmsg.TransactionState]bool
	ProducerIDs map[int64]bool
	Pattern     *regexp.Regexp
	// OlderThanMillis is the least time since the last transaction began, or negative.
	OlderThanMillis int64
}

// Listing is an id as ListTransactions shows it.
type Listing struct {
	ID         string
	ProducerID int64
	Phase      kmsg.TransactionState
}

// List returns this broker's ids in order.
func (c *Coordinator) List(ctx context.Context, f Filter) ([]Listing, error) {
	all, err := coordinator.Collect(ctx, c.runtime, func(m *machine, s *coordinator.Step) (some []Listing) {
		for _, e := range m.entries {
			if (f.Phases == nil || f.Phases[e.Phase]) && (f.ProducerIDs == nil || f.ProducerIDs[e.ID]) &&
				(f.OlderThanMillis < 0 || s.Now.UnixMilli()-e.Started > f.OlderThanMillis) {
				some = append(some, Listing{e.id, e.ID, e.Phase})
			}
		}
		return some
	})
	if f.Pattern != nil { // Not above, where transactions would wait for it.
		all = slices.DeleteFunc(all, func(l Listing) bool { return !f.Pattern.MatchString(l.ID) })
	}
	slices.SortFunc(all, func(a, b Listing) int { return strings.Compare(a.ID, b.ID) })
	return all, err
}

// Count is the most that List would return now.
func (c *Coordinator) Count() (n int) {
	c.runtime.Visit(func(m *machine) { n += len(m.entries) })
	return n
}

// Stats describes the ids that this broker coordinates.
type Stats struct {
	// IDs counts them by state.
	IDs map[string]int
	// These count the outcomes that this broker has decided. Aborted leaves out TimedOut.
	Committed, Aborted, TimedOut int64
}

// Stats waits for nothing.
func (c *Coordinator) Stats() Stats {
	stats := Stats{IDs: map[string]int{}, Committed: c.shared.committed.Load(), Aborted: c.shared.aborted.Load(), TimedOut: c.shared.timedOut.Load()}
	c.runtime.Visit(func(m *machine) {
		for _, e := range m.entries {
			stats.IDs[e.Phase.String()]++
		}
	})
	return stats
}
