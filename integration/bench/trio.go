package main

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

const trioSize = 3

// A member is a broker of a trio, Firn or Kafka.
type member interface {
	Start()
	Process() *harness.Process // of the latest start
	Wait() harness.Result      // for an exit that a signal has brought about
}

// A trio is a contestant of three brokers, with min.insync.replicas=2.
type trio struct {
	contestant
	members []member      // in order of id, from 1
	victim  func() member // whom a fault is to strike next
	primed  bool
}

// start starts a member again.
func (c *trio) start(m member) {
	m.Start()
	c.notePIDs()
}

func (c *trio) notePIDs() {
	c.pids = nil
	for _, m := range c.members {
		c.pids = append(c.pids, m.Process().PID())
	}
}

// checkLevel fails unless all three replicas of each partition are in sync, and
// the first leads. It returns the partitions, for an election.
func (c *trio) checkLevel(t *scope, topic string) (kadm.TopicsSet, error) {
	topics, err := c.endpoint.Admin().ListTopicsWithInternal(harness.Context(t), topic)
	if err != nil {
		return nil, err
	}
	for _, p := range topics[topic].Partitions {
		if len(p.ISR) != trioSize || p.Leader != p.Replicas[0] {
			return topics.TopicsSet(), fmt.Errorf("partition %d is on %v, with leader %d and ISR %v", p.Partition, p.Replicas, p.Leader, p.ISR)
		}
	}
	return nil, topics.Error()
}

// level waits for whole ISRs, and gives each partition back to its preferred leader.
func (c *trio) level(t *scope, topic string) {
	harness.Eventually(t, c.name+" has "+topic+" in sync and balanced", func() error {
		partitions, err := c.checkLevel(t, topic)
		if partitions != nil {
			// Whatever fails here shows in the next check.
			_, _ = c.endpoint.Admin().ElectLeaders(harness.Context(t), kadm.ElectPreferredReplica, partitions)
		}
		return err
	})
}

// firnTrio has an etcd and a store of its own.
type firnTrio struct {
	trio
	store
	cluster *harness.Cluster
}

func (b *bench) firnCluster() *firnTrio {
	if b.firnTrio != nil {
		return b.firnTrio
	}
	t := b.root
	f := &firnTrio{store: b.startStore(t)}
	f.cluster = harness.NewCluster(t, harness.ClusterSpec{
		Brokers: trioSize, Bucket: f.bucket,
		Etcd: harness.StartEtcd(t, 1, "--unsafe-no-fsync=false"), // the tests' etcd does not sync
	})
	f.contestant = contestant{name: "Firn", addr: f.cluster.Broker(1).Addr, endpoint: &f.cluster.Endpoint}
	for _, broker := range f.cluster.Brokers {
		f.attach(broker)
		f.members, f.dataDirs = append(f.members, broker), append(f.dataDirs, broker.LogDirs()...)
	}
	// That is the slowest case: another must take its place before any leader moves.
	f.victim = func() member { return f.cluster.Controller() }
	f.cluster.Start()
	f.notePIDs()
	b.firnTrio = f
	return f
}

// trios returns both clusters, Firn's first. They stay up for the rest of the run.
func (b *bench) trios() []*trio {
	if b.kafkaTrio == nil {
		b.kafkaTrio = startKafkaTrio(b.root, b.kafkaJVM(b.root))
	}
	return []*trio{&b.firnCluster().trio, b.kafkaTrio}
}
