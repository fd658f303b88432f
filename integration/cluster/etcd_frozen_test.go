package cluster

import (
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

// Unlike an etcd that starts again, one that thaws finds that every lease has run out.
func TestEveryLeaseRunningOutAtOnceMovesNoPartition(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	c := startTieredRig(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1)})
	c.NewTopic("steady", 6)
	before := c.AwaitInSync("steady")

	c.Etcd.Members[0].Freeze()
	time.Sleep(brokerLease + time.Second)
	c.Etcd.Members[0].Thaw()
	for _, b := range c.Brokers {
		c.awaitLogged(b, "registering again")
	}
	c.Controller()
	c.AwaitPartitions("steady", "no partition has moved", func(number int32, p harness.Partition) bool { return p.Equal(before[number]) })

	// The controller's patience ends, and a broker that did die is replaced.
	dead := c.Leader("steady", 0)
	dead.Kill()
	for number, p := range c.AwaitInSync("steady") {
		if was := before[number]; (p.Epoch != was.Epoch) != (was.Leader == dead.ID) {
			t.Errorf("partition %d went from %+v to %+v", number, was, p)
		}
	}
}
