package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

func TestKillingALeaderTheControllerOrAllLosesNothing(t *testing.T) {
	c := startBusyCluster(t, "s3")

	leader := c.Others(c.Controller())[0]
	c.lose(leader, leader.Kill)
	c.Start(leader)
	c.awaitHealthy()
	c.spreadLeaders(busyTopic)

	controller := c.Controller()
	c.lose(controller, controller.Kill)
	t.Logf("broker %d is the controller now", c.Controller().ID)
	c.Start(controller)
	c.awaitHealthy()
	c.spreadLeaders(busyTopic)

	// Every incarnation ends, so leaders are chosen by what the disks hold.
	before := c.Partitions(busyTopic)
	c.Kill()
	c.Start()
	c.awaitHealthy()
	for number, p := range c.Partitions(busyTopic) {
		if p.Epoch <= before[number].Epoch {
			t.Errorf("partition %d was %+v before all were killed, and is %+v", number, before[number], p)
		}
	}
	c.finish(c.load)
}

func TestARollingRestartMovesLeadersFirstAndKeepsRecordsThatOneBrokerAcknowledged(t *testing.T) {
	c := startBusyCluster(t, "minio")
	// This producer would repeat a record if it gave up on a slow answer.
	hasty := c.StartWorkload(c.NewTopic("hasty", 3), harness.Pace{Every: busyPace.Every / harness.Size[time.Duration](4, 20)},
		kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.RequestTimeoutOverhead(harness.Patience))
	topics := []string{busyTopic, hasty.Ledger.Topic}

	// No election gives leaders back in between: as in Kafka, one can lose such records.
	for _, b := range c.Brokers {
		led := map[string][]int32{}
		for _, topic := range topics {
			led[topic] = c.ledBy(b, topic)
		}
		hasty.AwaitWrites()
		var left int64
		c.lose(b, func() { left = c.stopAndTellWhen(b) })
		for topic, partitions := range led {
			for _, partition := range partitions {
				if leader := c.leaderAsOf(left-1, topic, partition); leader == b.ID || leader < 0 {
					t.Errorf("when broker %d left, partition %d of %s had the leader %d", b.ID, partition, topic, leader)
				}
			}
		}
		hasty.AwaitWrites()
		c.Start(b)
		for _, topic := range topics {
			c.AwaitInSync(topic)
		}
	}
	c.awaitHealthy()
	c.finish(hasty)
	c.finish(c.load)
}

// stopAndTellWhen returns etcd's revision at which the broker ceased to be live.
// Leaders move after that in any case, so only etcd's history can show that they
// moved before.
func (c *busyCluster) stopAndTellWhen(b *harness.Broker) (revision int64) {
	c.t.Helper()
	etcd, ctx, key := c.Etcd.Client(c.t), harness.Context(c.t), fmt.Sprint(c.Settings["etcd.prefix"], "/live/", b.ID)
	now, err := etcd.Get(ctx, key)
	harness.Check(c.t, err)
	b.Stop()
	deleted := <-etcd.Watch(ctx, key, clientv3.WithRev(now.Header.Revision+1), clientv3.WithFilterPut())
	if len(deleted.Events) == 0 {
		c.t.Fatalf("%s was never deleted: %v", key, deleted.Err())
	}
	return deleted.Events[0].Kv.ModRevision
}

// leaderAsOf reads a partition's leader from etcd's history. It returns -1 if
// there was none, or if the partition was still as it had been placed.
func (c *busyCluster) leaderAsOf(revision int64, topic string, partition int32) int32 {
	c.t.Helper()
	etcd := c.Etcd.Client(c.t)
	defer etcd.Close()
	get := func(key string) []byte {
		resp, err := etcd.Get(harness.Context(c.t), c.Settings["etcd.prefix"]+key, clientv3.WithRev(revision))
		harness.Check(c.t, err)
		if len(resp.Kvs) == 0 {
			return []byte("{}")
		}
		return resp.Kvs[0].Value
	}
	var described struct{ ID string }
	harness.Check(c.t, json.Unmarshal(get("/topics/"+topic), &described))
	var state struct{ Leader struct{ ID int32 } }
	state.Leader.ID = -1
	harness.Check(c.t, json.Unmarshal(get(fmt.Sprintf("/partitions/%s/state/%d", described.ID, partition)), &state))
	return state.Leader.ID
}

func TestALeaderFrozenPastItsLeaseAcknowledgesNothingAloneOnceThawed(t *testing.T) {
	c := startBusyCluster(t, "s3")
	// The controller's lease runs out with it.
	frozen := c.Controller()
	others := c.Others(frozen)
	c.NewTopicOn("notes", [][]int32{{frozen.ID, others[0].ID, others[1].ID}})
	write := func(ctx context.Context, client *kgo.Client, value string, offset int64) error {
		r, err := client.ProduceSync(ctx, &kgo.Record{Topic: "notes", Value: []byte(value)}).First()
		if err == nil && r.Offset != offset {
			err = fmt.Errorf("%q was acknowledged at offset %d, not %d", value, r.Offset, offset)
		}
		return err
	}
	// This client outwaits the freeze, so the old leader wakes to a request.
	loyal := frozen.Client(kgo.RequestTimeoutOverhead(harness.Patience))
	harness.Check(t, write(harness.Context(t), loyal, "before", 0))

	var awaitLate func()
	c.lose(frozen, func() {
		frozen.Freeze()
		awaitLate = harness.InBackground(t, "write to the frozen leader", func(ctx context.Context) error {
			return write(ctx, loyal, "late", 2)
		})
	})
	harness.Check(t, write(harness.Context(t), c.Leader("notes", 0).Client(), "meanwhile", 1))
	c.awaitHealthy() // its successors upload past all that it holds

	frozen.Thaw()
	awaitLate()
	c.awaitHealthy()
	c.spreadLeaders(busyTopic)
	c.load.AwaitWrites()
	c.finish(c.load)

	c.ExpectEqualReplicas("notes")
	var notes []string
	for _, r := range c.ReadAll("notes") {
		notes = append(notes, string(r.Value))
	}
	if want := strings.Fields("before meanwhile late"); !slices.Equal(notes, want) {
		t.Errorf("the log holds %q, want %q", notes, want)
	}
}
