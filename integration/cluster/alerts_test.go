package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// awaitFiring waits until the brokers that are up fire just these alerts, in order of name.
func awaitFiring(t *testing.T, c *harness.Cluster, want ...string) (firing map[string][]harness.Alert) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(want, " fire"), func() error {
		var scrapes []harness.Scrape
		for _, b := range c.Up() {
			scrapes = append(scrapes, b.Scrape())
		}
		firing = harness.FiringAlerts(t, scrapes...)
		if delete(firing, "FirnDiskFilling"); !slices.Equal(slices.Sorted(maps.Keys(firing)), want) {
			return fmt.Errorf("firing are %v", firing)
		}
		return nil
	})
	return firing
}

func TestLostBrokersFireTheirAlerts(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	c.NewTopicOn("wide", [][]int32{{1, 2, 3}})
	c.NewTopicOn("lone", [][]int32{{2}})
	awaitFiring(t, c)
	c.Broker(3).Stop()
	awaitFiring(t, c, "FirnBrokerDown", "FirnUnderReplicated")
	c.Broker(2).Kill()
	awaitFiring(t, c, "FirnBrokerDown", "FirnPartitionOffline", "FirnUnderMinISR", "FirnUnderReplicated")
	c.Start(c.Broker(2), c.Broker(3))
	awaitFiring(t, c)
}

func TestAFillingOrLostEtcdFiresItsAlerts(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	const quota = 8 << 20
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1, Etcd: harness.StartEtcd(t, 1, "--quota-backend-bytes", fmt.Sprint(quota))})
	ledger := c.NewTopic("orders", 1, harness.SegmentPerBatch())
	awaitFiring(t, c)

	etcd := c.Etcd.Client(t)
	for size := int64(0); size < quota*82/100; {
		_, err := etcd.Put(harness.Context(t), "/elsewhere", strings.Repeat("x", 32<<10))
		harness.Check(t, err)
		// The size follows a put only once that is committed, which a hash forces.
		_, err = etcd.HashKV(harness.Context(t), c.Etcd.URLs()[0], 0)
		harness.Check(t, err)
		status, err := etcd.Status(harness.Context(t), c.Etcd.URLs()[0])
		harness.Check(t, err)
		size = status.DbSize
	}
	awaitFiring(t, c, "FirnEtcdNearlyFull")
	if got, used := c.Metric("firn_etcd_quota_bytes"), c.Metric("firn_etcd_database_used_bytes"); got != quota || used < quota/2 {
		t.Errorf("etcd uses %v bytes of a quota of %v", used, got)
	}

	c.Etcd.Kill()
	ledger.Produce(t, c.Client(), harness.Load{Batches: 3, Records: 1, Size: 10})
	stalled := awaitFiring(t, c, "FirnEtcdNearlyFull", "FirnEtcdUnreachable", "FirnUploadStalled")["FirnUploadStalled"]
	if reason := stalled[0].Labels["reason"]; reason != "etcd" {
		t.Errorf("uploads are held up for the reason %q", reason)
	}

	// A broker that is restarted now answers Prometheus, and has nothing to say.
	b := c.Broker(1)
	b.Kill()
	b.Launch()
	harness.Eventually(t, "it listens", func() error { return harness.Firn(t, "health", "http://"+b.HTTPAddr+"/healthz").Run() })
	awaitFiring(t, c, "FirnBrokerNotReady")
	c.Etcd.Start(t)
	b.AwaitReady()
}
