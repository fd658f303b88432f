package integration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const sharedPartitions = 6

// A classicTeam is a group of franz-go consumers of the topic "shared". It fails the
// test if two of them ever own a partition at once.
type classicTeam struct {
	t      *testing.T
	broker *harness.Broker
	group  string

	mu      sync.Mutex
	owners  map[int32]string
	revoked int // partitions, so far
}

func (g *classicTeam) start(name string, opts ...kgo.Opt) *kgo.Client {
	gain := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range topics["shared"] {
			if other, taken := g.owners[p]; taken {
				g.t.Errorf("%s got partition %d, which %s owns", name, p, other)
			}
			g.owners[p] = name
		}
	}
	lose := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range topics["shared"] {
			delete(g.owners, p)
			g.revoked++
		}
	}
	return g.broker.Client(append(opts,
		kgo.ConsumerGroup(g.group), kgo.ConsumeTopics("shared"), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.HeartbeatInterval(100*time.Millisecond), kgo.OnPartitionsAssigned(gain), kgo.OnPartitionsRevoked(lose), kgo.OnPartitionsLost(lose),
	)...)
}

// awaitShares returns the owners, once the named members have equal shares of all.
func (g *classicTeam) awaitShares(names ...string) (owners map[int32]string, revoked int) {
	g.t.Helper()
	want := slices.Sorted(slices.Values(slices.Repeat(names, sharedPartitions/len(names))))
	harness.Eventually(g.t, fmt.Sprint(names, " share the topic"), func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		owners, revoked = maps.Clone(g.owners), g.revoked
		if !slices.Equal(slices.Sorted(maps.Values(owners)), want) {
			return fmt.Errorf("the owners are %v", owners)
		}
		return nil
	})
	return owners, revoked
}

func TestClientsShareATopicByTheClassicProtocol(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "2"})
	b.CreateTopic("shared", sharedPartitions)
	team := func(t *testing.T) *classicTeam {
		return &classicTeam{t: t, broker: b, group: t.Name(), owners: map[int32]string{}}
	}

	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			g := team(t)
			first := g.start("a", kgo.Balancers(balancer))
			g.awaitShares("a")
			defer g.start("b", kgo.Balancers(balancer)).Close()
			if _, revoked := g.awaitShares("a", "b"); balancer.IsCooperative() && revoked != sharedPartitions/2 {
				t.Errorf("%d partitions were revoked, want only those that moved", revoked)
			}
			defer g.start("c", kgo.Balancers(balancer)).Close()
			g.awaitShares("a", "b", "c")
			first.Close()
			g.awaitShares("b", "c")

			groups, err := b.Admin().DescribeGroups(harness.Context(t), g.group)
			harness.Check(t, err)
			if got := groups[g.group]; got.Protocol != balancer.ProtocolName() || len(got.Members) != 2 {
				t.Errorf("the group is described as %+v", got)
			}
		})
	}

	t.Run("static members restart unnoticed", func(t *testing.T) {
		g := team(t)
		start := func(name string) *kgo.Client {
			return g.start(name, kgo.InstanceID(name), kgo.Balancers(kgo.RangeBalancer()))
		}
		members := map[string]*kgo.Client{"a": start("a"), "b": start("b")}
		before, _ := g.awaitShares("a", "b")
		_, generation := members["a"].GroupMetadata()
		for _, name := range []string{"a", "b"} {
			members[name].Close()
			members[name] = start(name)
			after, _ := g.awaitShares("a", "b")
			if _, now := members[name].GroupMetadata(); now != generation || !maps.Equal(after, before) {
				t.Errorf("after %s restarted, generation %d has %v; want %d and %v", name, now, after, generation, before)
			}
		}
	})
}
