package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

func TestTheControllerCompactsEtcdAndABrokerThatWasCutOffCatchesUp(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{
		Brokers: 2, Etcd: harness.StartEtcd(t, 1), Cuttable: true, Settings: harness.Settings{"etcd.compaction.retention.ms": "200"},
	})
	controller := r.Controller()
	cutOff := r.Others(controller)[0]
	r.NewTopicOn("dropped", [][]int32{{controller.ID}})
	etcd := r.Etcd.Client(t)

	// A cut only holds traffic back. Without its connection, the watch cannot go on where it was.
	r.CutFromEtcd(cutOff)
	r.Etcd.Kill()
	r.Etcd.Start(t)
	controller.DeleteTopic("dropped")
	r.NewTopicOn("added", [][]int32{{controller.ID}})
	missed := r.etcdRevision()
	controller.AlterTopic("added", harness.Settings{"retention.ms": "-1"})
	r.until("the history is compacted", func() bool {
		_, err := etcd.Get(harness.Context(t), "/", clientv3.WithRev(missed))
		return errors.Is(err, rpctypes.ErrCompacted)
	})

	r.Heal()
	r.awaitLogged(cutOff, "loading its state afresh")
	r.until("the broker has caught up", func() bool {
		_, added := cutOff.Partitions("added")
		_, dropped := cutOff.Partitions("dropped")
		return added == nil && dropped != nil
	})
	r.NewTopicOn("later", [][]int32{{controller.ID}})
}

func TestCompactionOfASharedEtcdCanBeTurnedOff(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{
		Brokers: 1, Etcd: harness.StartEtcd(t, 1), Settings: harness.Settings{"etcd.compaction.retention.ms": "100", "etcd.compaction.enable": "false"},
	})
	c.NewTopic("orders", 1)
	etcd := c.Etcd.Client(t)
	awaitLeaseExpiry(t, etcd)
	_, err := etcd.Get(harness.Context(t), "/", clientv3.WithRev(1))
	harness.Check(t, err)
}

func TestAFullEtcdIsReportedWhileProduceAndFetchGoOn(t *testing.T) {
	t.Parallel()
	r := startTieredRig(t, harness.ClusterSpec{Brokers: harness.Size(1, 3), Etcd: harness.StartEtcd(t, 1, "--quota-backend-bytes", fmt.Sprint(2<<20))})
	ledger := r.NewTopic("orders", 3, harness.EvictAtOnce())
	etcd, ctx := r.Etcd.Client(t), harness.Context(t)
	r.until("etcd is full", func() bool {
		_, err := etcd.Put(ctx, "/elsewhere", strings.Repeat("x", 256<<10))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})

	const plainly = "is full: it has reached its quota: compact and defragment it, then disarm its alarm"
	if refused := r.CLI("", "topic", "create", "more"); refused.Code != 1 || !strings.Contains(refused.Stderr, plainly) {
		t.Errorf("creating a topic: %+v", refused)
	}
	// By a producer that has no id yet, and past the point where an upload is due.
	r.write(ledger, 8)
	r.Verify(ledger)
	for _, b := range r.Brokers {
		r.awaitLogged(b, "is full; changes wait until it has space")
	}
	r.until("the status shows it", func() bool { return strings.Contains(r.CLI("", "cluster", "status").Stdout, plainly) })

	deleted, err := etcd.Delete(ctx, "/elsewhere")
	harness.Check(t, err)
	_, err = etcd.Compact(ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	harness.Check(t, err)
	_, err = etcd.Defragment(ctx, r.Etcd.URLs()[0])
	harness.Check(t, err)
	_, err = etcd.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	harness.Check(t, err)

	r.NewTopic("at-last", 1)
	r.AwaitUploaded("orders")
	for _, b := range r.Brokers {
		r.awaitLogged(b, "has space again")
	}
	r.Verify(ledger)
}
