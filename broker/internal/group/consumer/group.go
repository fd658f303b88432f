// Package consumer is a group under the consumer rebalance protocol, KIP-848. It does
// no I/O and reads no clock.
//
// Three kinds of epoch drive it. The group's rises when its members, their
// subscriptions or the subscribed topics change. An assignor then gives each member
// a target, and the assignment's epoch catches up. Each member moves towards its
// target at its own heartbeats, and its epoch catches up once it has given up all
// that the target lacks. Nobody gets a partition that another still holds.
package consumer

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"
)

// Config is what all groups have in common.
type Config struct {
	// Timing is asked whenever a group needs it, so its answer may change.
	Timing  func(groupID string) Timing
	MaxSize int
	// Assignors are the names that members may choose from. The first is the default.
	Assignors []string
	// Topics returns the cluster's topics, never older than it did before.
	Topics func() Topics
	Logger *slog.Logger
}

// Timing is the pace of a group.
type Timing struct {
	Session, Heartbeat time.Duration
	// Assignment is the least time between two runs of the assignor. It lets members
	// that start together share one.
	Assignment time.Duration
}

// firstEpoch is that of a group, and of its assignment, before any record sets it.
// Zero is what a member joins with.
const firstEpoch = 1

// Group is the members of one group. Its handlers only write records; what they
// describe changes in Apply.
type Group struct {
	id  string
	cfg *Config

	// Invariant: assignment.epoch <= current.epoch.
	current    milestone // with the hash of the subscribed topics
	assignment milestone // with the time at which it was computed, in Unix milliseconds
	members    map[string]*member
	patterns   map[string]*pattern // the regular expressions that members subscribe by

	// These follow from the members.
	statics    map[string]*member // by instance id
	holders    map[partition]int  // at most 1, except while a compacted log is being loaded
	subscribed map[string]bool    // by topic name; nil until Subscribes needs it

	checked  int64     // a version of the topics that current's hash was found to match
	now      time.Time // of the last heartbeat, for the timers that its records begin
	sight    Sight     // of the last heartbeat, for the member that its records create
	deadline time.Time
}

// A milestone is an epoch, and the one fact that is stored with it.
type milestone struct {
	epoch  int32
	detail int64
	stored bool
}

// New returns a group that has no records.
func New(id string, cfg *Config) *Group {
	return &Group{
		id: id, cfg: cfg, current: milestone{epoch: firstEpoch}, assignment: milestone{epoch: firstEpoch},
		members: map[string]*member{}, patterns: map[string]*pattern{},
		statics: map[string]*member{}, holders: map[partition]int{},
	}
}

// Gone reports that none of the group's records is left.
func (g *Group) Gone() bool {
	return g.Empty() && len(g.patterns) == 0 && !g.current.stored && !g.assignment.stored
}

// Empty reports that the group has no members, not even static ones that are away.
func (g *Group) Empty() bool { return len(g.members) == 0 }

// EmptySince is always zero: the records do not say, and as in Kafka such a group's
// offsets age from their commit.
func (g *Group) EmptySince() time.Time { return time.Time{} }

// Generation returns the group's epoch.
func (g *Group) Generation() int32 { return g.current.epoch }

// ProtocolType is as ListGroups shows it.
func (g *Group) ProtocolType() string { return "consumer" }

// State is as ListGroups shows it.
func (g *Group) State() string {
	switch {
	case g.Empty():
		return "Empty"
	case g.assignment.epoch < g.current.epoch:
		return "Assigning"
	}
	for _, m := range g.members {
		if !m.settledAt(g.assignment.epoch) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// roster returns the members by id.
func (g *Group) roster() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}
