package cluster

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

func TestEtcdLosingItsLeaderMovesNoPartition(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 3)})
	losses := []struct {
		name       string
		lose, mend func(*harness.EtcdMember)
	}{
		{"killed", (*harness.EtcdMember).Kill, func(m *harness.EtcdMember) { m.Start(t) }},
		{"stopped", func(m *harness.EtcdMember) { m.Stop(t) }, func(m *harness.EtcdMember) { m.Start(t) }},
		// Last, since a leader that thaws may revoke leases before it learns that it is deposed.
		{"frozen", (*harness.EtcdMember).Freeze, (*harness.EtcdMember).Thaw},
	}
	for _, loss := range losses[len(losses)-harness.Size(1, len(losses)):] {
		t.Logf("etcd's leader is %s", loss.name)
		expectUnmoved, old := r.noteRoles("orders"), r.Etcd.Leader(t)
		loss.lose(old)
		w.AwaitWrites()
		if r.Etcd.Leader(t) == old {
			t.Fatalf("etcd has the same leader")
		}
		r.outliveLeases()
		expectUnmoved()
		r.awaitTieredPast("orders", r.tieredEnds("orders"))
		loss.mend(old)
	}
	r.finish(w)
}

func TestProduceAndFetchGoOnWhileEtcdIsStopped(t *testing.T) {
	t.Parallel()
	r, w := startUnderLoad(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1)})
	cold := r.topic("cold", ledInTurn(0))
	r.write(cold, 2)
	r.MakeCold("cold")
	expectUnmoved := r.noteRoles("orders")

	if harness.Full() {
		r.Etcd.Stop(t) // It lingers for seconds, with connections that are open and useless.
	}
	r.Etcd.Kill()
	stoppedAt := r.Offsets("orders", harness.Latest)
	throughout(harness.Size(brokerLease+time.Second, time.Minute), func() {
		consumed := w.Consumed()
		w.AwaitWrites()
		r.until("the consumer gets further", func() bool { return w.Consumed() > consumed })
		r.expectProbes("/readyz", http.StatusOK)
	})
	r.Verify(cold) // by a client that is new, from objects that no broker has read
	for partition, end := range r.tieredEnds("orders") {
		if end > stoppedAt[partition] {
			t.Errorf("partition %d is tiered up to %d, though etcd stopped at %d", partition, end, stoppedAt[partition])
		}
	}

	r.Etcd.Start(t)
	r.awaitTieredPast("orders", stoppedAt)
	r.outliveLeases()
	expectUnmoved()
	r.finish(w)
	r.awaitEvicted("orders", r.Brokers...)
}

// KAFKA-19426.
func TestUploadsBeginUnaidedAfterAStartWithoutEtcdOrTheStore(t *testing.T) {
	t.Parallel()
	minio := harness.StartMinIO(t)
	r := newTieredRig(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1), Bucket: minio.NewBucket(t, "s3")})
	for _, b := range r.Brokers {
		b.Settings["remote.storage.endpoint"] = minio.URL
	}
	r.Start()
	ledger := r.topic("late", ledInTurn(0), harness.EvictAtOnce())
	r.write(ledger, 8)
	r.AwaitUploaded("late")
	long := harness.Size(time.Second, 30*time.Second)
	r.Stop()
	r.Etcd.Stop(t)
	minio.Stop()

	for _, b := range r.Brokers {
		b.Launch()
	}
	for _, b := range r.Brokers {
		r.awaitLogged(b, "is not available")
	}
	throughout(long, func() {
		r.expectProbes("/healthz", http.StatusOK)
		r.expectProbes("/readyz", http.StatusServiceUnavailable)
	})

	r.Etcd.Start(t)
	for _, b := range r.Brokers {
		b.AwaitReady()
		r.awaitLogged(b, "cannot use the bucket")
	}
	r.write(ledger, 8)
	tiered := r.tieredEnds("late") // Not before the stop, in which a successor may upload more.
	for partition, end := range tiered {
		if end == 0 || end > 8 {
			t.Errorf("partition %d is tiered up to %d, of 8 records written while the store was up", partition, end)
		}
	}
	throughout(long, func() { r.expectOffsets("the tiered ends", r.tieredEnds("late"), tiered) })

	minio.Start(t)
	r.awaitTieredPast("late", tiered)
	r.awaitEvicted("late", r.Brokers...)
	r.expectIntact(ledger)
}

// brokerLease is the default of broker.session.timeout.ms.
const brokerLease = 3 * time.Second

// outliveLeases returns once etcd would have ended a broker's lease that had not
// been renewed since the call. A new leader of etcd adds its election timeout.
func (r *tieredRig) outliveLeases() {
	r.t.Helper()
	const electionTimeout = time.Second
	etcd := r.Etcd.Client(r.t)
	defer etcd.Close()
	etcd.SetEndpoints("http://" + r.Etcd.Leader(r.t).Addr)
	lease, err := etcd.Grant(harness.Context(r.t), int64((brokerLease+electionTimeout)/time.Second))
	harness.Check(r.t, err)
	r.until("a lease that nobody renews has ended", func() bool {
		left, err := etcd.TimeToLive(harness.Context(r.t), lease.ID)
		return err == nil && left.TTL < 0
	})
}

// noteRoles returns a check that a topic's leaders, epochs and ISRs are as they are
// now. The controller may change, since an etcd that lingers can end every lease.
func (r *tieredRig) noteRoles(topic string) (expectUnmoved func()) {
	r.t.Helper()
	partitions := r.AwaitInSync(topic)
	return func() {
		r.t.Helper()
		if now := r.Partitions(topic); !slices.EqualFunc(now, partitions, harness.Partition.Equal) {
			r.t.Fatalf("the partitions were %v, and are %v", partitions, now)
		}
	}
}

func (r *tieredRig) expectProbes(path string, want int) {
	r.t.Helper()
	for _, b := range r.Brokers {
		if status, body := b.Get(path); status != want {
			r.t.Fatalf("%s of broker %d answers %d, not %d: %s", path, b.ID, status, want, body)
		}
	}
}
