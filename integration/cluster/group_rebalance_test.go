package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestGroupsRebalanceOnEveryChange(t *testing.T) {
	t.Parallel()
	c := startForGroups(t)
	for _, style := range harness.Size([]groupStyle{groupStyles[0], groupStyles[2]}, groupStyles) {
		t.Run(style.name, func(t *testing.T) {
			g, topic, second := team{c, style, t}, style.name, style.name+"-second"
			c.NewTopic(topic, 2)
			c.NewTopic(second, 2)
			first := g.join(topic)
			g.awaitShares("with one member", []int{2}, first)
			leaver := g.join(topic)
			g.awaitShares("after a join", []int{1, 1}, first, leaver)
			silent := g.join(topic)
			g.awaitShares("with a surplus member", []int{0, 1, 1}, first, leaver, silent)

			grown, err := c.Admin().UpdatePartitions(harness.Context(t), 6, topic)
			harness.Check(t, err)
			harness.Check(t, grown.Error())
			g.awaitShares("with more partitions", []int{2, 2, 2}, first, leaver, silent)
			harness.Check(t, leaver.client.LeaveGroupContext(harness.Context(t)))
			g.awaitShares("after a leave", []int{3, 3}, first, silent)
			silent.mute()
			g.awaitShares("after a silence", []int{6}, first)
			first.client.AddConsumeTopics(second)
			g.awaitShares("with another topic", []int{8}, first)
			first.client.PurgeTopicsFromConsuming(second)
			g.awaitShares("without that topic", []int{6}, first)

			ledger := harness.NewLedger(topic, 6)
			ledger.Produce(t, c.Client(), harness.Load{Batches: 1, Records: 3, Size: 10})
			awaitCommitted(t, c, g.name, topic, ledger.End())
		})
	}
}

func TestACoordinatorKilledMidRebalanceLosesNoOffset(t *testing.T) {
	t.Parallel()
	c := startForGroups(t)
	load := harness.Load{Batches: 2, Records: 5, Size: 10}
	var teams []*stalledTeam
	for _, style := range groupStyles {
		g := &stalledTeam{team: team{c, style, t}, ledger: c.NewTopic(style.name, 6)}
		g.members = []*teammate{g.join(style.name), g.join(style.name)}
		teams = append(teams, g)
	}
	for _, g := range teams {
		g.awaitShares("at first", []int{3, 3}, g.members...)
		g.ledger.Produce(t, c.Client(), load)
		awaitCommitted(t, c, g.name, g.ledger.Topic, g.ledger.End())
		g.stall()
	}
	// Another group commits up to the very moment of the kill.
	acknowledged, stop := commitWithoutPause(t, c, teams[0].ledger.Topic)
	coordinator := c.Leader(offsetsTopic, 0)
	for _, g := range teams {
		harness.Eventually(t, "a rebalance is under way", func() error { return g.isIn("PreparingRebalance", "Reconciling") })
	}
	coordinator.Kill()
	stop()
	for _, g := range teams {
		g.resume()
	}

	c.Leader(offsetsTopic, 0) // An admin client that has learnt of a dead coordinator keeps asking it.
	if got := committedBy(t, c, "hasty", teams[0].ledger.Topic)[0]; got < acknowledged.Load() {
		t.Errorf("offset %d was acknowledged, and the new coordinator has %d", acknowledged.Load(), got)
	}
	for _, g := range teams {
		before := g.ledger.End()
		expectCommitted(t, c, "after the kill", g.name, g.ledger.Topic, before)
		g.awaitShares("after the kill", []int{2, 2, 2}, g.members...)
		g.ledger.Produce(t, c.Client(), load)
		awaitCommitted(t, c, g.name, g.ledger.Topic, g.ledger.End())
		g.expectReadFrom(before)
	}
}

// A stalledTeam is kept in a rebalance by members that are slow to let go.
type stalledTeam struct {
	team
	ledger  *harness.Ledger
	members []*teammate
	resume  func()
}

func (g *stalledTeam) stall() {
	old := g.members
	for _, m := range old {
		m.takeRead()
		m.busy.Lock()
	}
	g.resume = sync.OnceFunc(func() {
		for _, m := range old {
			m.busy.Unlock()
		}
	})
	g.members = append(g.members, g.join(g.ledger.Topic))
	g.t.Cleanup(g.resume)
}

// expectReadFrom checks that the members have read every later record, and no earlier.
func (g *stalledTeam) expectReadFrom(from harness.Offsets) {
	g.t.Helper()
	seen, missing := map[[2]int64]bool{}, int64(0)
	for _, m := range g.members {
		for _, r := range m.takeRead() {
			if seen[[2]int64{int64(r.Partition), r.Offset}] = true; r.Offset < from[r.Partition] {
				g.t.Fatalf("%s read offset %d of partition %d again", g.name, r.Offset, r.Partition)
			}
		}
	}
	for partition, end := range g.ledger.End() {
		missing += end - from[partition]
	}
	if missing -= int64(len(seen)); missing != 0 {
		g.t.Errorf("%s has skipped %d records", g.name, missing)
	}
}

// commitWithoutPause counts up in partition 0, as the group "hasty".
func commitWithoutPause(t *testing.T, c *harness.Cluster, topic string) (acknowledged *atomic.Int64, stop func()) {
	admin, acknowledged := kadm.NewClient(c.Client()), new(atomic.Int64)
	commit := func(ctx context.Context, n int64) error {
		return commitAll(ctx, admin, "hasty", topic, "", harness.Offsets{0: n})
	}
	harness.Check(t, commit(harness.Context(t), 1))
	acknowledged.Store(1)
	ctx, cancel := context.WithCancel(t.Context())
	var committing sync.WaitGroup
	committing.Go(func() {
		for n := int64(2); ctx.Err() == nil; n++ {
			if commit(ctx, n) == nil {
				acknowledged.Store(n)
			}
		}
	})
	return acknowledged, func() { cancel(); committing.Wait() }
}

func TestAWaitingJoinEndsWithItsClientOrItsBroker(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "1800000"})
	awaitMembers := func(want int) {
		harness.Eventually(t, fmt.Sprint("the group has members: ", want), func() error {
			described, err := b.Admin().DescribeGroups(harness.Context(t), "patient")
			if got := len(described["patient"].Members); err == nil && got != want {
				return fmt.Errorf("it has %d", got)
			}
			return err
		})
	}
	join := func(members int) (*kgo.Client, func()) {
		client, req := b.Client(kgo.RequestRetries(0)), kmsg.NewPtrJoinGroupRequest()
		req.Group, req.ProtocolType, req.Protocols = "patient", "any", []kmsg.JoinGroupRequestProtocol{{Name: "any"}}
		req.SessionTimeoutMillis, req.RebalanceTimeoutMillis, req.InstanceID = 1_800_000, 1_800_000, new(fmt.Sprint(members))
		awaitMembers(members - 1)
		var waiting sync.WaitGroup
		waiting.Go(func() { _, _ = req.RequestWith(t.Context(), client) }) // It cannot succeed in time.
		awaitMembers(members)
		return client, waiting.Wait
	}
	client, ended := join(1)
	client.Close()
	ended()
	harness.Eventually(t, "the broker lets go of the join", func() error {
		if b.Metric("firn_requests_total", `request="JoinGroup"`) == 0 {
			return errors.New("it still waits")
		}
		return nil
	})

	_, ended = join(2)
	b.Stop()
	ended()
}
