package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

// Unlike an etcd that starts again, one that thaws finds that every lease has run out.
func TestEveryLeaseRunningOutAtOnceMovesNoPartition(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	const lease = 8 * time.Second // which is also how long a straggler has
	c := harness.StartCluster(t, harness.ClusterSpec{
		Etcd: harness.StartEtcd(t, 1), Settings: harness.Settings{"broker.session.timeout.ms": fmt.Sprint(lease.Milliseconds())},
	})
	c.NewTopic("steady", 6)
	before, straggler := c.AwaitInSync("steady"), c.Controller()

	c.Etcd.Members[0].Freeze()
	time.Sleep(lease + time.Second)
	straggler.Freeze()
	c.Etcd.Members[0].Thaw()
	c.Controller() // a new one, which sees the straggler without a lease
	straggler.Thaw()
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
