package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

func TestABrokerCutOffFromEtcdGivesWayAndComesBack(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Cuttable: true})
	for round := range harness.Size(1, 2) {
		victim := r.Controller()
		if round == 1 {
			victim = r.Others(victim)[0]
		}
		led, _ := r.ledBy(victim, "orders")

		r.CutFromEtcd(victim)
		r.AwaitInSync("orders") // without it
		r.Controller()
		r.awaitDisowned(victim, "orders", led)
		w.AwaitWrites()
		r.awaitTieredPast("orders", r.tieredEnds("orders"))

		r.Heal()
		r.AwaitInSync("orders")
		r.lead("orders", ledInTurn(0))
		w.AwaitWrites()
	}
	r.finish(w)
}

// awaitDisowned waits until a broker turns the clients of these partitions away.
func (r *tieredRig) awaitDisowned(b *harness.Broker, topic string, partitions []int32) {
	r.t.Helper()
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, partition := range partitions {
		asked := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: harness.Latest}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, asked)
	}
	harness.Eventually(r.t, fmt.Sprintf("broker %d says that it does not lead", b.ID), func() error {
		resp, err := req.RequestWith(harness.Context(r.t), b.Direct())
		if err != nil {
			return err
		}
		for _, p := range resp.Topics[0].Partitions {
			if p.ErrorCode != kerr.NotLeaderForPartition.Code {
				return fmt.Errorf("it answers %+v", p)
			}
		}
		return nil
	})
}

// Jepsen, Bufstream 0.1.0.
func TestABrokerCatchesUpWithChangesThatEtcdHasCompacted(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Brokers: 4, Etcd: harness.StartEtcd(t, 1), Cuttable: true})
	victim, bystander := r.Broker(1), r.Broker(4)
	r.write(r.NewTopicOn("dropped", [][]int32{{2, 1, 3}}), 1)
	if r.Controller() != victim {
		t.Fatalf("the first broker is not the controller")
	}

	r.CutFromEtcd(victim)
	// This ends its watch, whose events would otherwise arrive once the link heals.
	r.Etcd.Kill()
	r.Etcd.Start(t)
	bystander.Kill()
	r.AwaitInSync("orders")
	r.Controller()
	r.until("the dead broker's lease has ended", func() bool { return !r.lists(r.Broker(2), bystander) })
	r.DeleteTopic("dropped")
	added := r.NewTopicOn("added", [][]int32{{2, 3}})
	r.write(added, 1)
	w.AwaitWrites()
	etcd := r.Etcd.Client(t)
	now, err := etcd.Get(harness.Context(t), "any")
	harness.Check(t, err)
	_, err = etcd.Compact(harness.Context(t), now.Header.Revision, clientv3.WithCompactPhysical())
	harness.Check(t, err)

	r.Heal()
	r.awaitLogged(victim, "etcd has compacted changes that this broker missed")
	r.AwaitInSync("orders")
	r.Controller()
	if r.lists(victim, bystander) {
		t.Errorf("it still lists the broker whose lease ended")
	}
	if _, err := victim.Partitions("dropped"); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("of the deleted topic it says: %v", err)
	}
	r.until("the deleted topic's files are gone", func() bool { return len(victim.LocalSegments("dropped", 0)) == 0 })
	r.place("added", [][]int32{{1, 2, 3}})
	r.Verify(added)
	r.lead("orders", allLedBy(victim.ID))
	r.finish(w)
}

// lists reports whether b takes other for a live broker.
func (r *tieredRig) lists(b, other *harness.Broker) bool {
	r.t.Helper()
	resp, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(harness.Context(r.t), b.Direct())
	harness.Check(r.t, err)
	return slices.ContainsFunc(resp.Brokers, func(live kmsg.DescribeClusterResponseBroker) bool { return live.NodeID == other.ID })
}

func TestABrokerCutOffFromItsPeersAcknowledgesNothingAlone(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Cuttable: true, Settings: harness.Settings{"replica.lag.time.max.ms": "2000"}})
	victim := r.Broker(1)
	isolate := func() {
		t.Helper()
		led, rest := r.ledBy(victim, "orders")
		r.CutFromPeers(victim)
		r.AwaitPartitions("orders", "the ISRs have split along the cut", func(partition int32, p harness.Partition) bool {
			if slices.Contains(led, partition) {
				return slices.Equal(p.ISR, []int32{1})
			}
			return slices.Equal(p.ISR, []int32{2, 3})
		})
		w.AwaitWrites(rest...)
		r.expectTooFewReplicas(w.Ledger, led)
	}

	isolate()
	r.Heal()
	w.AwaitWrites()
	if harness.Full() {
		// The replicas that it dropped lack nothing that was acknowledged.
		isolate()
		victim.Kill()
		r.AwaitInSync("orders")
		w.AwaitWrites()
		r.Heal()
		r.Start()
	}
	r.finish(w)
}

// expectTooFewReplicas checks that these partitions refuse acks=all, and have
// neither acknowledged nor shown a record that only their leader holds.
func (r *tieredRig) expectTooFewReplicas(ledger *harness.Ledger, partitions []int32) {
	r.t.Helper()
	once := r.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))
	defer once.Close()
	for _, partition := range partitions {
		err := once.ProduceSync(harness.Context(r.t), &kgo.Record{Topic: ledger.Topic, Partition: partition}).FirstErr()
		if !errors.Is(err, kerr.NotEnoughReplicas) {
			r.t.Fatalf("a write to partition %d ends in: %v", partition, err)
		}
	}
	acknowledged, visible := ledger.End(), r.Offsets(ledger.Topic, harness.Latest)
	for _, partition := range partitions {
		for _, follower := range r.Others(r.Leader(ledger.Topic, partition)) {
			if end := follower.LocalLog(ledger.Topic, partition).End; end < max(acknowledged[partition], visible[partition]) {
				r.t.Errorf("partition %d is acknowledged up to %d and visible up to %d, and broker %d ends at %d",
					partition, acknowledged[partition], visible[partition], follower.ID, end)
			}
		}
	}
}
