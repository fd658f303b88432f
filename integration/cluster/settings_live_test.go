package cluster

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestClusterDefaultsReachLeadersTheControllerAndABrokerThatWasDown(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	setDefault := func(key, value string) {
		resps, err := c.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: key, Value: &value}})
		harness.Check(t, err)
		harness.Check(t, resps[0].Err)
	}
	awaitWrite := func(what string, size int, want error) {
		harness.Eventually(t, what, func() error {
			client := c.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
			defer client.Close()
			if err := client.ProduceSync(harness.Context(t), &kgo.Record{Topic: "orders", Value: make([]byte, size)}).FirstErr(); !errors.Is(err, want) {
				return fmt.Errorf("the write ended with %w", err)
			}
			return nil
		})
	}
	c.NewTopicOn("orders", [][]int32{{2, 3}})
	c.Broker(3).Stop()
	c.AwaitISR("orders", 0, 2)
	awaitWrite("the file's minimum refuses a write", 1, kerr.NotEnoughReplicas)
	setDefault("min.insync.replicas", "1")
	awaitWrite("the leader takes a write alone", 1, nil)

	setDefault("message.max.bytes", "500")
	c.Broker(2).Stop()
	c.Start(c.Broker(3))
	c.AwaitPartitions("orders", "a replica that lacks a record does not lead", func(_ int32, p harness.Partition) bool { return p.Leader < 0 })
	setDefault("unclean.leader.election.enable", "true")
	c.AwaitISR("orders", 0, 3)
	awaitWrite("the broker that was down has the limit", 1000, kerr.MessageTooLarge)
	awaitWrite("and the minimum", 1, nil)
}
