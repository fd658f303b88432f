package compat

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestClientsReadPastGapsAndEmptyBatches(t *testing.T) {
	c := startCluster(t, harness.EagerCleaner())
	k, random := &harness.Keyed{Topic: "compacted"}, rand.New(rand.NewPCG(1, 1))
	c.NewTopic(k.Topic, 1, harness.CompactAtOnce())
	// Each round has a leader, and ends with producers, of which no record is left.
	for round := range 3 {
		c.MoveLeader(k.Topic, 0, c.Brokers[round])
		producer := c.Client(kgo.ProducerBatchCompression(kgo.GzipCompression()))
		k.Put(t, producer, "again", "first")
		for range 10 {
			var pairs []string
			for range 10 {
				pairs = append(pairs, fmt.Sprint("key-", random.IntN(200)), string(harness.Text(random, 100)))
			}
			k.Put(t, producer, append(pairs, fmt.Sprint("key-", random.IntN(200)), "")...)
			k.Put(t, producer, "again", "between")
		}
		for range 4 {
			k.Put(t, c.Client(), "again", "last")
		}
	}
	for _, b := range c.Brokers {
		b.AwaitCompacted(k, true)
	}

	for _, cl := range allClients(t) {
		if cl.settings != nil {
			continue // They fetch alike.
		}
		runOn(t, c, cl.name, func(t *testing.T, c *harness.Cluster) {
			m := startMember(t, cl.program(t, "consume", c.Addr, k.Topic, cl.name), placed)
			expectRead(t, k.Latest(), m)
			m.leave()
		})
	}
}
