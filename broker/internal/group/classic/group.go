// Package classic is Kafka's classic group protocol, in which the members join, their
// leader computes an assignment, and all fetch their part with a sync. It does no I/O
// and reads no clock.
//
// A rebalance takes place in memory. The log holds the last generation that had an
// assignment or was empty, and a successor goes on from there.
package classic

import (
	"log/slog"
	"time"
)

// Config holds the limits that a broker's classic groups share.
type Config struct {
	// MinSession and MaxSession bound the session timeouts, inclusively.
	MinSession, MaxSession time.Duration
	// InitialDelay is how long an empty group's first member waits for others.
	InitialDelay time.Duration
	MaxSize      int
}

type state int8

const (
	empty      state = iota
	preparing        // waits for the members' joins
	completing       // waits for the leader's assignment
	stable
)

// Group is one classic group.
type Group struct {
	id     string
	cfg    *Config
	logger *slog.Logger // is told why the group rebalances

	// stored is the value of the group's last record, or nil. Only Apply sets it.
	stored []byte
	// unsaved is set from when the group falls empty until the log says so, or until
	// it has a member again.
	unsaved bool

	state        state
	since        time.Time // when state began; zero if unknown
	generation   int32
	protocolType string
	protocol     string // the members' choice for this generation
	leader       string // while preparing, it may have left
	topics       subscription

	roster
	// pending holds the ids that were given out with MEMBER_ID_REQUIRED and have yet
	// to come back, and when each lapses.
	pending map[string]time.Time

	// phaseEnd is the deadline for joins while preparing, and after that for syncs.
	// It is zero if there is none.
	phaseEnd time.Time
	// gathering is set in the rebalance of a group that was empty, which lasts for
	// its time even if all have joined. newcomers says that it should last longer.
	gathering, newcomers bool
	// due is no later than phaseEnd and the end of any session, pending or not.
	due time.Time
}

// New returns a group of which nothing is stored. Its first record comes from
// Create, or from the log.
func New(id string, cfg *Config, logger *slog.Logger) *Group {
	return &Group{id: id, cfg: cfg, logger: logger}
}

// Gone reports that the group was never created, or has been deleted.
func (g *Group) Gone() bool { return g.stored == nil }

// Empty reports that the group has no members, and no rebalance under way.
func (g *Group) Empty() bool { return g.state == empty }

// EmptySince is zero if the group is not empty, or the time is not known.
func (g *Group) EmptySince() time.Time {
	if g.state != empty {
		return time.Time{}
	}
	return g.since
}

// State returns Kafka's name for the group's state.
func (g *Group) State() string {
	return [...]string{empty: "Empty", preparing: "PreparingRebalance", completing: "CompletingRebalance", stable: "Stable"}[g.state]
}

// ProtocolType is that of the present members, or else of the last.
func (g *Group) ProtocolType() string { return g.protocolType }

// Generation counts the join phases that have ended.
func (g *Group) Generation() int32 { return g.generation }

func (g *Group) enter(next state, now time.Time) { g.state, g.since = next, now }
