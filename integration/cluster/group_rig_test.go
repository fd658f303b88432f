package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const offsetsTopic = "__consumer_offsets"

// startForGroups starts three brokers with short timers, and one coordinator for
// all groups.
func startForGroups(t *testing.T, settings ...harness.Settings) *harness.Cluster {
	t.Helper()
	return harness.StartCluster(t, harness.ClusterSpec{Settings: harness.Settings{
		"offsets.topic.num.partitions":             "1",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "1000",
		"group.consumer.session.timeout.ms":        "3000",
		"group.consumer.min.session.timeout.ms":    "1000",
		"group.consumer.assignment.interval.ms":    "0",
		"group.consumer.heartbeat.interval.ms":     "100",
		"group.consumer.min.heartbeat.interval.ms": "100",
	}.With(settings...)})
}

// A groupStyle is a way for clients to rebalance.
type groupStyle struct {
	name      string
	groupType string
	opts      []kgo.Opt
}

var groupStyles = []groupStyle{
	{"eager", "classic", []kgo.Opt{kgo.Balancers(kgo.RoundRobinBalancer())}},
	{"cooperative", "classic", []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}},
	{"server-side", "consumer", []kgo.Opt{kgo.ServerSideBalancer()}},
}

// A team is the clients of a group that is named after their style.
type team struct {
	*harness.Cluster
	groupStyle
	t *testing.T
}

// A teammate consumes until the test ends, and commits what it has read.
type teammate struct {
	client *kgo.Client
	// busy is held to keep the member from giving up partitions.
	busy sync.Mutex

	mu    sync.Mutex
	owned map[string]bool // as topic/partition
	read  []*kgo.Record
	conns []net.Conn
	muted bool
}

func (g team) join(topics ...string) *teammate {
	m := &teammate{owned: map[string]bool{}}
	release := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		m.busy.Lock()
		defer m.busy.Unlock()
		m.own(partitions, false)
	}
	m.client = g.Client(slices.Concat(g.opts, []kgo.Opt{
		kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(3 * time.Second), kgo.HeartbeatInterval(100 * time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.DisableAutoCommit(), kgo.Dialer(m.dial), kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) { m.own(partitions, true) }),
	})...)
	var polling sync.WaitGroup
	polling.Go(func() { m.consume(g.t.Context()) })
	g.t.Cleanup(func() {
		polling.Wait()
		m.mute() // or it would try to say goodbye to brokers that may be down
	})
	return m
}

func (m *teammate) consume(ctx context.Context) {
	for ctx.Err() == nil {
		poll, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		fetches := m.client.PollFetches(poll)
		cancel()
		if fetches.IsClientClosed() {
			return
		}
		m.mu.Lock()
		m.read = append(m.read, fetches.Records()...)
		m.mu.Unlock()
		_ = m.client.CommitUncommittedOffsets(ctx) // The next round tries again.
	}
}

func (m *teammate) own(partitions map[string][]int32, owned bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, numbers := range partitions {
		for _, number := range numbers {
			m.owned[fmt.Sprint(topic, "/", number)] = owned
		}
	}
	maps.DeleteFunc(m.owned, func(_ string, owned bool) bool { return !owned })
}

func (m *teammate) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.muted {
		return nil, errors.New("the member has fallen silent")
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		m.conns = append(m.conns, conn)
	}
	return conn, err
}

// mute cuts the member off, as if it had crashed.
func (m *teammate) mute() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.muted = true
	for _, conn := range m.conns {
		conn.Close()
	}
}

// takeRead returns the records that the member has read since the last call.
func (m *teammate) takeRead() (records []*kgo.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	records, m.read = m.read, nil
	return records
}

// isIn checks the coordinator's view of the group.
func (g team) isIn(states ...string) error {
	listed, err := g.Admin().ListGroupsByType(harness.Context(g.t), []string{g.groupType})
	if state := listed[g.name].State; err == nil && !slices.Contains(states, state) {
		return fmt.Errorf("the group is %q", state)
	}
	return err
}

// awaitShares waits until the group is stable, no partition has two owners, and
// the members own as many as shares says, the least first.
func (g team) awaitShares(what string, shares []int, members ...*teammate) {
	g.t.Helper()
	harness.Eventually(g.t, "the group settles "+what, func() error {
		var counts []int
		var all []string
		for _, m := range members {
			m.mu.Lock()
			counts, all = append(counts, len(m.owned)), slices.AppendSeq(all, maps.Keys(m.owned))
			m.mu.Unlock()
		}
		slices.Sort(counts)
		slices.Sort(all)
		if !slices.Equal(counts, shares) || len(slices.Compact(slices.Clone(all))) < len(all) {
			return fmt.Errorf("the members own %v of %v", counts, all)
		}
		if n := g.countMembers(); n != len(members) {
			return fmt.Errorf("the coordinator knows of %d members", n)
		}
		return g.isIn("Stable")
	})
}

// countMembers returns 0 if the coordinator does not answer.
func (g team) countMembers() int {
	if g.groupType == "consumer" {
		described, _ := g.Admin().DescribeConsumerGroups(harness.Context(g.t), g.name)
		return len(described[g.name].Members)
	}
	described, _ := g.Admin().DescribeGroups(harness.Context(g.t), g.name)
	return len(described[g.name].Members)
}

// commitAll commits offsets from outside a group.
func commitAll(ctx context.Context, admin *kadm.Client, group, topic, note string, offsets harness.Offsets) error {
	var all kadm.Offsets
	for partition, offset := range offsets {
		all.Add(kadm.Offset{Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1, Metadata: note})
	}
	return admin.CommitAllOffsets(ctx, group, all)
}

// committedBy returns the coordinator's first answer.
func committedBy(t *testing.T, c *harness.Cluster, group, topic string) harness.Offsets {
	t.Helper()
	var fetched kadm.OffsetResponses
	harness.Eventually(t, "the coordinator answers", func() (err error) {
		fetched, err = c.Admin().FetchOffsets(harness.Context(t), group)
		return err
	})
	offsets := harness.Offsets{}
	for partition, o := range fetched[topic] {
		offsets[partition] = o.At
	}
	return offsets
}

func awaitCommitted(t *testing.T, c *harness.Cluster, group, topic string, want harness.Offsets) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(group, " has committed ", want), func() error {
		if got := committedBy(t, c, group, topic); !maps.Equal(got, want) {
			return fmt.Errorf("it has %v", got)
		}
		return nil
	})
}

func expectCommitted(t *testing.T, c *harness.Cluster, what, group, topic string, want harness.Offsets) {
	t.Helper()
	if got := committedBy(t, c, group, topic); !maps.Equal(got, want) {
		t.Fatalf("%s, %s has committed %v in %s, want %v", what, group, got, topic, want)
	}
}
