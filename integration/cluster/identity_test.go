package cluster

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestASecondBrokerWithALiveOnesIDIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1})
	first, ledger := c.Broker(1), c.NewTopic("orders", 1)
	before := c.Partitions(ledger.Topic)

	second := harness.NewBroker(t, c.Settings, harness.Settings{"node.id": "1"})
	harness.ExpectMatches(t, second.StartRefused(), `another broker with id 1 is running at `+first.Addr+`.*node\.id`, 1)

	ledger.Produce(t, c.Client(), harness.Load{Batches: 2, Records: 2, Size: 10})
	c.Verify(ledger)
	if after := c.Partitions(ledger.Topic); !slices.EqualFunc(before, after, harness.Partition.Equal) {
		t.Errorf("the partition was %+v, and is %+v", before, after)
	}
}

// Leases outlast this test, so whatever waited for one to run out would fail it.
func TestARestartedBrokerDoesNotWaitOutItsLease(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 2, Settings: harness.Settings{"broker.session.timeout.ms": "3600000"}})
	ledger, producer := c.NewTopic("orders", 2), c.Client()
	load := harness.Load{Batches: 2, Records: 2, Size: 10}
	ledger.Produce(t, producer, load)

	controller := c.Controller()
	controller.Kill()
	c.Start(controller)
	c.AwaitInSync(ledger.Topic)
	ledger.Produce(t, producer, load)
	c.ExpectEqualReplicas(ledger.Topic)
	c.Verify(ledger)
}

func TestABatchRetriedOnANewLeaderIsNotWrittenTwice(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	ledger, producer := c.NewTopicOn("orders", [][]int32{{1, 2, 3}}), c.Client()
	load := harness.Load{Batches: 3, Records: 2, Size: 10}
	ledger.Produce(t, producer, load)
	sent := c.Broker(1).LocalLog(ledger.Topic, 0).Batches
	last := sent[len(sent)-1]

	// This leader knows the producer from the batches that it copied.
	c.Broker(1).Kill()
	expectKnownBatch(t, c, ledger, last)

	// This one never held any of them, and knows it from the bucket.
	c.MakeCold(ledger.Topic)
	c.Broker(1).WipeDisk()
	c.Start(c.Broker(1))
	c.MoveLeader(ledger.Topic, 0, c.Broker(1))
	if held := c.Broker(1).LocalLog(ledger.Topic, 0); len(held.Batches) > 0 {
		t.Fatalf("the wiped broker holds offsets %d to %d", held.Start, held.End)
	}
	expectKnownBatch(t, c, ledger, last)

	ledger.Produce(t, producer, load)
	c.ExpectEqualReplicas(ledger.Topic)
	c.Verify(ledger)
}

// expectKnownBatch sends the leader a batch again, as a producer does that never
// had the answer. It must be acknowledged at the offset that it has.
func expectKnownBatch(t *testing.T, c *harness.Cluster, ledger *harness.Ledger, batch harness.Batch) {
	t.Helper()
	leader := c.Leader(ledger.Topic, 0)
	topics, err := leader.Admin().ListTopics(harness.Context(t), ledger.Topic)
	harness.Check(t, err)
	records := bytes.Clone(batch.Bytes)
	clear(records[:8]) // the offset, which the checksum leaves out
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.Topics = -1, []kmsg.ProduceRequestTopic{{
		Topic: ledger.Topic, TopicID: topics[ledger.Topic].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}},
	}}
	var answer kmsg.ProduceResponseTopicPartition
	harness.Eventually(t, "the new leader answers", func() error {
		resp, err := req.RequestWith(harness.Context(t), leader.Direct())
		if err != nil {
			return err
		}
		answer = resp.Topics[0].Partitions[0]
		if err = kerr.ErrorForCode(answer.ErrorCode); !kerr.IsRetriable(err) {
			harness.Check(t, err)
		}
		return err
	})
	if end := c.Offsets(ledger.Topic, harness.Latest)[0]; answer.BaseOffset != batch.FirstOffset || end != batch.End() {
		t.Errorf("broker %d put the batch of offsets %d to %d at %d, and ends at %d", leader.ID, batch.FirstOffset, batch.End(), answer.BaseOffset, end)
	}
}

// etcd gives every lease its whole time again when it restarts or elects a leader.
func TestNewDisksOutwaitAnOldLeaseThatEtcdHasProlonged(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1, Etcd: harness.StartEtcd(t, 1)})
	b := c.Broker(1)
	b.Kill()
	b.WipeDisk()
	b.Launch()
	harness.Eventually(t, "the broker waits for its old lease", func() error {
		if b.Ready() || strings.Contains(b.Log(), "waiting for its lease") {
			return nil
		}
		return errors.New("it does not say so")
	})
	c.Etcd.Kill()
	time.Sleep(5 * time.Second) // The outage outlasts the lease.
	c.Etcd.Start(t)
	b.AwaitReady()
}
