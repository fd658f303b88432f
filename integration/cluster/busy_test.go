package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// busyCluster is three brokers on MinIO, with a topic that is written, read,
// uploaded and evicted all the while.
type busyCluster struct {
	*harness.Cluster
	t    *testing.T
	load *harness.Workload
}

const busyTopic = "orders"

var (
	busyPartitions = harness.Size(3, 50)
	busyBatches    = harness.Size(10, 20) // in a segment
	busyPace       = harness.Pace{Every: 100 * time.Millisecond, Size: 200}
)

// busySettings keep a few batches behind the active segment on disk, so that
// replicas have more to be compared by.
func busySettings() harness.Settings {
	return harness.SegmentsOf(busyBatches).With(harness.Settings{"local.retention.bytes": "1000"})
}

// newBusyCluster does not start the brokers. One such cluster at full size is
// work enough for a small machine, so only the short forms run side by side.
func newBusyCluster(t *testing.T, driver string, spec harness.ClusterSpec) *busyCluster {
	t.Helper()
	if !harness.Full() {
		t.Parallel()
	}
	spec.Bucket = harness.SharedMinIO(t).NewBucket(t, driver)
	return &busyCluster{Cluster: harness.NewCluster(t, spec), t: t}
}

func startBusyCluster(t *testing.T, driver string) *busyCluster {
	t.Helper()
	c := newBusyCluster(t, driver, harness.ClusterSpec{})
	c.begin()
	return c
}

func (c *busyCluster) begin() {
	c.t.Helper()
	c.Start()
	c.load = c.StartWorkload(c.NewTopic(busyTopic, busyPartitions, busySettings()), busyPace)
	c.awaitHealthy()
}

// awaitHealthy waits until every partition takes writes and is in sync, and each
// of its replicas that is up has evicted records that the bucket did not yet hold.
func (c *busyCluster) awaitHealthy() {
	c.t.Helper()
	c.load.AwaitWrites()
	partitions, tiered := c.AwaitInSync(busyTopic), c.Offsets(busyTopic, harness.LatestTiered)
	harness.Eventually(c.t, "every replica evicts what was not yet uploaded", func() error {
		for number, p := range partitions {
			for _, id := range p.ISR {
				bases := c.Broker(id).LocalSegments(busyTopic, int32(number))
				if end := tiered[int32(number)] + 1; len(bases) == 0 || bases[0] <= end {
					return fmt.Errorf("partition %d was tiered up to %d, and broker %d has segments at %v", number, end, id, bases)
				}
			}
		}
		return nil
	})
}

// spreadLeaders has every partition of a topic led by its preferred leader.
func (c *busyCluster) spreadLeaders(topic string) {
	c.t.Helper()
	harness.Eventually(c.t, "the preferred leaders of "+topic+" lead", func() error {
		astray := kadm.TopicsSet{}
		for number, p := range c.AwaitInSync(topic) {
			if p.Leader != p.Replicas[0] {
				astray.Add(topic, int32(number))
			}
		}
		if len(astray) == 0 {
			return nil
		}
		results, err := c.Admin().ElectLeaders(harness.Context(c.t), kadm.ElectPreferredReplica, astray)
		harness.Check(c.t, err)
		return fmt.Errorf("the last elections gave %+v", results)
	})
}

// ledBy returns the partitions of a topic that a broker leads. There must be some.
func (c *busyCluster) ledBy(b *harness.Broker, topic string) (led []int32) {
	c.t.Helper()
	for number, p := range c.Partitions(topic) {
		if p.Leader == b.ID {
			led = append(led, int32(number))
		}
	}
	if len(led) == 0 {
		c.t.Fatalf("broker %d leads no partition of %s", b.ID, topic)
	}
	return led
}

// lose has a fault take out a broker that leads partitions, and waits until the
// others lead them, in later epochs, and take writes without it.
func (c *busyCluster) lose(b *harness.Broker, fault func()) {
	c.t.Helper()
	before := c.Partitions(busyTopic)
	c.t.Logf("losing broker %d, which leads %v", b.ID, c.ledBy(b, busyTopic))
	fault()
	for number, p := range c.AwaitInSync(busyTopic) {
		if was := before[number]; was.Leader == b.ID && (p.Leader == b.ID || p.Epoch <= was.Epoch) {
			c.t.Fatalf("partition %d was %+v, and is %+v", number, was, p)
		}
	}
	c.load.AwaitWrites()
}

// finish ends a workload, and checks it against its live consumer, the replicas'
// files and a new consumer that reads from the bucket.
func (c *busyCluster) finish(load *harness.Workload) {
	c.t.Helper()
	load.Finish()
	c.ExpectEqualReplicas(load.Ledger.Topic)
	c.Verify(load.Ledger)
	var records int64
	for _, end := range load.Ledger.End() {
		records += end
	}
	c.t.Logf("%s has %d records, and %d objects in the bucket", load.Ledger.Topic, records, len(c.Bucket.TopicKeys(load.Ledger.Topic)))
}
