package controller

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

// A fleet is controllers on one real etcd, whose leases outlast the test. It has
// brokers 1, 2 and 3, with 1 as the controller, and a topic that 1 leads.
type fleet struct {
	t        *testing.T
	ctx      context.Context
	etcd     string
	settings *config.Broker
	brokers  map[int32]*Controller
	topic    meta.TopicID

	ends    sync.Map // meta.LogEnd by broker id, for every partition; absent if offline
	surveys atomic.Int64
}

func newFleet(t *testing.T, partitions int, overrides ...string) *fleet {
	t.Parallel()
	cfg := embed.NewConfig()
	cfg.Dir, cfg.UnsafeNoFsync, cfg.ZapLoggerBuilder = t.TempDir(), true, embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg.TickMs, cfg.ElectionMs, cfg.EnableGRPCGateway = 10, 50, false
	server, err := embed.StartEtcd(cfg)
	check(t, err)
	t.Cleanup(server.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)

	f := &fleet{
		t: t, ctx: ctx, etcd: server.Clients[0].Addr().String(), brokers: map[int32]*Controller{},
		settings: defaults(t, append(overrides, "min.insync.replicas=2")...),
	}
	f.start(1, 2, 3)
	f.topic, _, err = f.brokers[3].cluster.CreateTopic(ctx, "t", slices.Repeat([][]int32{{1, 2, 3}}, partitions), nil)
	check(t, err)
	return f
}

// start runs new incarnations of brokers.
func (f *fleet) start(ids ...int32) {
	for _, id := range ids {
		c, err := cluster.Connect(f.ctx, cluster.Config{Endpoints: []string{f.etcd}, Prefix: "/firn", SessionTimeout: time.Hour})
		check(f.t, err)
		f.t.Cleanup(func() { check(f.t, c.Close()) })
		_, err = c.Register(f.ctx, cluster.Registration{NodeID: id, Directories: []string{fmt.Sprint(id)}})
		check(f.t, err)
		f.brokers[id] = Start(Config{Cluster: c, Settings: f.settings, Survey: f.survey})
		f.t.Cleanup(f.brokers[id].Close)
		_, err = f.brokers[id].AwaitLeaders(f.ctx)
		check(f.t, err)
	}
}

// kill ends the leases of brokers, with no controller among them seeing another go.
func (f *fleet) kill(ids ...int32) {
	for _, id := range ids {
		f.brokers[id].cancel()
		f.brokers[id].wg.Wait()
	}
	for _, id := range ids {
		check(f.t, f.brokers[id].cluster.Close())
	}
}

func (f *fleet) survey(_ context.Context, b *meta.Broker, topics []meta.TopicID) (map[meta.PartitionID]meta.LogEnd, error) {
	if f.surveys.Add(1) == 1 {
		return nil, errors.New("not serving yet")
	}
	ends := map[meta.PartitionID]meta.LogEnd{}
	if end, ok := f.ends.Load(b.ID); ok {
		ends[meta.PartitionID{Topic: topics[0]}] = end.(meta.LogEnd)
	}
	return ends, nil
}

func (f *fleet) awaitSurveys(n int64) {
	for f.surveys.Load() < n && f.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// await waits until broker id sees that leader and size of ISR in every partition.
func (f *fleet) await(id, leader int32, isr int) *meta.Partition {
	f.t.Helper()
	_, err := f.brokers[id].cluster.Sync(f.ctx)
	check(f.t, err)
	var p *meta.Partition
	_, err = f.brokers[id].await(f.ctx, func(im *meta.Image) bool {
		for _, p = range im.Topic("t").Partitions {
			if p.Leader.ID != leader || len(p.ISR) != isr {
				return false
			}
		}
		return true
	})
	if err != nil {
		f.t.Fatalf("waiting for leader %d with %d in sync, got %+v: %v", leader, isr, p, err)
	}
	return p
}

// admit has the leader of partition 0 add a broker to the ISR.
func (f *fleet) admit(leader, id int32) {
	c, joiner := f.brokers[leader].cluster, f.brokers[id].cluster.Process()
	im, err := c.Sync(f.ctx)
	check(f.t, err)
	p := im.Topic("t").Partitions[0]
	_, err = c.ChangeISRs(f.ctx, []meta.ISRChange{{
		Topic: f.topic, Base: p, ISR: append(slices.Clip(p.ISR), joiner.Member()), Joining: map[int32]int64{id: joiner.Start},
	}})
	check(f.t, err)
}

func (f *fleet) expect(want ...error) func([]error, int64, error) {
	return func(outcomes []error, _ int64, err error) {
		f.t.Helper()
		if check(f.t, err); !slices.EqualFunc(outcomes, want, errors.Is) {
			f.t.Fatalf("got %v, want %v", outcomes, want)
		}
	}
}

func TestHandOverMovesAllThatCanMove(t *testing.T) {
	f := newFleet(t, 2*meta.MaxOperations)
	for _, step := range [][2]int32{{1, 2}, {2, 3}, {3, 3}} {
		stopping := f.brokers[step[0]]
		_, err := stopping.HandOver(f.ctx)
		check(t, err)
		for i, p := range stopping.cluster.Image().Topic("t").Partitions {
			if p.Leader.ID != step[1] || len(p.ISR) != int(4-step[1]) {
				t.Fatalf("broker %d left partition %d as %+v", step[0], i, p)
			}
		}
		stopping.Close() // its lease stays, so the next controller needs the key given up
	}
}

func TestASurveyWaitsForEveryHolderAndItsLog(t *testing.T) {
	f := newFleet(t, 1)
	f.kill(1)
	f.await(2, 2, 2)
	f.kill(2, 3)
	f.ends.Store(int32(1), meta.LogEnd{Epoch: 9, Offset: 99}) // it was not in sync
	f.ends.Store(int32(2), meta.LogEnd{Epoch: 1, Offset: 10})
	f.start(1, 2)
	f.await(1, meta.NoBroker, 2)
	if f.surveys.Load() > 0 {
		t.Fatal("a survey began without broker 3")
	}
	f.start(3)
	f.awaitSurveys(5)
	f.await(1, meta.NoBroker, 2)
	f.ends.Store(int32(3), meta.LogEnd{Epoch: 1, Offset: 11})
	if p := f.await(1, 3, 1); len(p.Electable) != 1 || p.Electable[0].ID != 2 {
		t.Errorf("got %+v", p)
	}
}

func TestUncleanElectionsByOrderAndBySetting(t *testing.T) {
	f := newFleet(t, 1)
	partitions := []meta.PartitionID{{Topic: f.topic}, {Topic: f.topic, Index: 1}}
	f.expect(kerr.ElectionNotNeeded, kerr.UnknownTopicOrPartition)(f.brokers[2].ElectLeaders(f.ctx, true, partitions))
	f.kill(1, 2, 3)
	f.ends.Store(int32(2), meta.LogEnd{Offset: 10})
	f.ends.Store(int32(3), meta.LogEnd{Offset: 11})
	f.start(2, 3)
	f.await(3, meta.NoBroker, 3)
	f.expect(nil)(f.brokers[3].ElectLeaders(f.ctx, true, partitions[:1]))
	f.await(2, 3, 1)

	f.kill(3)
	f.await(2, meta.NoBroker, 1)
	_, err := f.brokers[2].cluster.AlterTopicConfig(f.ctx, f.topic, func(map[string]string) (map[string]string, error) {
		return map[string]string{"unclean.leader.election.enable": "true"}, nil
	})
	check(t, err)
	f.await(2, 2, 1)
}

func TestAnyBrokerReassignsAndTheControllerCompletes(t *testing.T) {
	f := newFleet(t, 1, "auto.leader.rebalance.enable=false")
	f.start(4)
	id, other := meta.PartitionID{Topic: f.topic}, f.brokers[3]
	f.expect(kerr.NoReassignmentInProgress, nil, nil, nil)(other.Reassign(f.ctx, []Reassignment{
		{Partition: id}, {Partition: id, Replicas: []int32{1, 2, 4}}, {Partition: id}, {Partition: id, Replicas: []int32{4, 3, 2}},
	}, false))
	f.expect(kerr.PreferredLeaderNotAvailable)(other.ElectLeaders(f.ctx, false, []meta.PartitionID{id}))
	f.admit(1, 4)
	if p := f.await(3, 4, 3); !slices.Equal(p.Replicas, []int32{4, 3, 2}) || p.Move != nil {
		t.Fatalf("got %+v", p)
	}
	f.expect(nil)(other.Reassign(f.ctx, []Reassignment{{Partition: id, Replicas: []int32{2, 3, 4}}}, false))
	f.expect(nil)(other.ElectLeaders(f.ctx, false, []meta.PartitionID{id}))
	f.await(3, 2, 3)
}

func TestPreferredLeadersReturnUnasked(t *testing.T) {
	f := newFleet(t, 1, "leader.imbalance.check.interval.seconds=1")
	f.kill(1)
	f.await(2, 2, 2)
	f.start(1)
	f.admit(2, 1)
	f.await(2, 1, 3)
}
