package compat

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// The group protocols.
const (
	classic = "classic"
	kip848  = "consumer"
)

// group watches a group of one topic's consumers from outside.
type group struct {
	t         *testing.T
	c         *harness.Cluster
	id, topic string
	protocol  string
}

// describe returns the group's state and assignor, and how many partitions each
// member has. It fails if the group follows the other protocol.
func (g group) describe() (state, assignor string, shares []int, err error) {
	if g.protocol == kip848 {
		all, err := g.c.Admin().DescribeConsumerGroups(harness.Context(g.t), g.id)
		if err != nil {
			return "", "", nil, err
		}
		for _, m := range all[g.id].Members {
			shares = append(shares, len(m.Assignment[g.topic]))
		}
		return all[g.id].State, all[g.id].AssignorName, shares, all[g.id].Err
	}
	all, err := g.c.Admin().DescribeGroups(harness.Context(g.t), g.id)
	if err != nil {
		return "", "", nil, err
	}
	for _, m := range all[g.id].Members {
		share := 0
		if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
			share = len(assigned.Topics[0].Partitions)
		}
		shares = append(shares, share)
	}
	return all[g.id].State, all[g.id].Protocol, shares, all[g.id].Err
}

// awaitPair waits until the group is stable with two members that an assignor
// has given half the partitions each.
func (g group) awaitPair(assignor string) {
	g.t.Helper()
	want := fmt.Sprint("Stable ", assignor, " ", []int{partitions / 2, partitions / 2})
	harness.Eventually(g.t, g.id+" is "+want, func() error {
		state, assignor, shares, err := g.describe()
		if got := fmt.Sprint(state, " ", assignor, " ", shares); err == nil && got != want {
			return fmt.Errorf("it is %s", got)
		}
		return err
	})
}

// awaitEmpty waits until the group has no member.
func (g group) awaitEmpty() {
	g.t.Helper()
	harness.Eventually(g.t, g.id+" is empty", func() error {
		state, _, shares, err := g.describe()
		if err == nil && (state != "Empty" || len(shares) > 0) {
			return fmt.Errorf("it is %s with %d members", state, len(shares))
		}
		return err
	})
}

// awaitCommitted waits until the group has committed the topic's end.
func (g group) awaitCommitted() {
	g.t.Helper()
	awaitOffsets(g.t, &g.c.Endpoint, g.id, g.c.Offsets(g.topic, harness.Latest))
}

// awaitOffsets waits until a group of one topic has committed just these offsets.
func awaitOffsets(t *testing.T, e *harness.Endpoint, id string, want harness.Offsets) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(id, " has committed ", want), func() error {
		fetched, err := e.Admin().FetchOffsets(harness.Context(t), id)
		committed := harness.Offsets{}
		fetched.Each(func(o kadm.OffsetResponse) { committed[o.Partition] = o.At })
		if err == nil && !maps.Equal(committed, want) {
			return fmt.Errorf("it has %v", committed)
		}
		return err
	})
}
