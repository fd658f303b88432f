package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

func TestAWrongCertificateOrPasswordIsNamedAtStart(t *testing.T) {
	t.Parallel()
	etcd := startGuardedEtcd(t)
	addr, stranger := etcd.Members[0].Addr, issueCertificate(t, nil, "stranger", time.Hour)
	noUser, noCertificate := harness.Settings{"etcd.username": "", "etcd.password": ""}, new(certificate).settings()
	mistakes := []struct {
		settings harness.Settings
		words    string
	}{
		{harness.Settings{"etcd.password": "not " + etcdPassword}, `no user "firn" with that password: check etcd.username and etcd.password`},
		{harness.Settings{"etcd.tls.ca.file": stranger.certFile}, "is not trusted: set etcd.tls.ca.file"},
		{issueCertificate(t, stranger, "broker", time.Hour).settings(), "does not accept this broker's certificate: set etcd.tls.cert.file"},

		{harness.Settings{"etcd.tls.ca.file": ""}, "is not trusted: set etcd.tls.ca.file"},
		{harness.Settings{"etcd.endpoints": strings.Replace(addr, "127.0.0.1", "localhost", 1)}, "is for another name: write that name in etcd.endpoints"},
		{noCertificate, "asks for a client certificate: set etcd.tls.cert.file"},
		{issueCertificate(t, etcd.authority, "broker", -time.Hour).settings(), "has expired: renew etcd.tls.cert.file"},
		{harness.Settings{"etcd.tls.key.file": stranger.keyFile}, "etcd.tls.key.file must hold a certificate and its unencrypted key"},
		{harness.Settings{"etcd.tls.cert.file": stranger.certFile + ".gone"}, "etcd.tls.cert.file: open .* no such file"},
		{harness.Settings{"etcd.tls.ca.file": stranger.keyFile}, "etcd.tls.ca.file: .* holds no certificate"},
		{noCertificate.With(harness.Settings{"etcd.tls.ca.file": "", "etcd.endpoints": "http://" + addr}), "expects TLS: write https://"},
		{harness.Settings{"etcd.endpoints": harness.SharedEtcd(t).Members[0].Addr}, "does not speak TLS"},
		{harness.Settings{"etcd.username": "nobody"}, `no user "nobody" with that password`},
		{noUser, "the user named in etcd.tls.cert.file .* set etcd.username and etcd.password"},
		{harness.Settings{"etcd.username": "reader"}, `does not let user "reader" read and write`},
		{harness.Settings{"etcd.prefix": "/other"}, "grant that user readwrite on etcd.prefix"},
	}
	b := harness.NewCluster(t, harness.ClusterSpec{Brokers: 1, Etcd: etcd.Etcd, Settings: etcd.access}).Broker(1)
	right := b.Settings
	for _, mistake := range harness.Size(mistakes[:3], mistakes) {
		b.Settings = right.With(mistake.settings)
		said := b.StartRefused()
		harness.ExpectMatches(t, said, `(?m)^firn: .*`+mistake.words, 1)
		if strings.Contains(said, etcdPassword) {
			t.Errorf("the password shows in %s", said)
		}
	}
	if harness.Full() {
		// With no password, etcd takes the name in the certificate for the user.
		b.Settings = right.With(noUser, issueCertificate(t, etcd.authority, "firn", time.Hour).settings())
		b.Start()
	}
}

func TestTheWatchAndTheLeaseOutliveTokensAndARestartOfEtcd(t *testing.T) {
	t.Parallel()
	etcd := startGuardedEtcd(t)
	c := harness.StartCluster(t, harness.ClusterSpec{
		Brokers: harness.Size(1, 3), Etcd: etcd.Etcd, Settings: etcd.access.With(harness.Settings{"etcd.compaction.retention.ms": "200"}),
	})
	leases := brokerLeases(t, c, etcd.root)
	for i, step := range []func(){
		func() {}, // The tokens expire meanwhile.
		func() { etcd.Kill(); etcd.Start(t) },
		func() { etcd.addUser(t, "newcomer", clientv3.PermissionType(clientv3.PermRead)) }, // which voids every token
	}[:harness.Size(2, 3)] {
		step()
		awaitLeaseExpiry(t, etcd.root)
		ledger := c.NewTopic(fmt.Sprint("topic-", i), 1)
		ledger.Produce(t, c.Client(), harness.Load{Batches: 1, Records: 1, Size: 10})
		if now := brokerLeases(t, c, etcd.root); !maps.Equal(now, leases) {
			t.Fatalf("after step %d the leases are %v, and were %v", i, now, leases)
		}
	}

	// Only root may compact.
	if n := strings.Count(c.Controller().Log(), "does not let this user compact its history"); n != 1 {
		t.Errorf("the controller warned %d times that it cannot compact", n)
	}
	for _, b := range c.Brokers {
		described, err := b.Admin().DescribeBrokerConfigs(harness.Context(t), b.ID)
		harness.Check(t, err)
		shown := b.Log()
		for _, setting := range described[0].Configs {
			shown += setting.Key + "=" + setting.MaybeValue() + "\n"
		}
		if strings.Contains(shown, etcdPassword) || !strings.Contains(shown, "etcd.username=firn\n") {
			t.Errorf("broker %d should show its user and not its password:\n%s", b.ID, shown)
		}
	}
}

func TestBrokersKeepTheirLeasesWhenTheirMemberOfEtcdFails(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	etcd := harness.StartEtcd(t, 3)
	c := harness.NewCluster(t, harness.ClusterSpec{Etcd: etcd})
	for i, b := range c.Brokers { // so that every member is in use
		b.Settings["etcd.endpoints"] = strings.Join(slices.Concat(etcd.URLs()[i:], etcd.URLs()[:i]), ",")
	}
	c.Start()
	leader := etcd.Client(t)
	leases := brokerLeases(t, c, leader)
	for i, fault := range []struct{ begin, end func(*harness.EtcdMember) }{
		{(*harness.EtcdMember).Freeze, (*harness.EtcdMember).Thaw},
		{(*harness.EtcdMember).Kill, func(m *harness.EtcdMember) { m.Start(t) }},
	} {
		// A follower: no election then gives the leases more time.
		leading := etcd.Leader(t)
		leader.SetEndpoints(leading.Addr)
		failed := etcd.Members[(slices.Index(etcd.Members, leading)+1+i)%3]
		fault.begin(failed)
		awaitLeaseExpiry(t, leader)
		c.NewTopic(fmt.Sprint("topic-", i), 1)
		if now := brokerLeases(t, c, leader); !maps.Equal(now, leases) {
			t.Fatalf("after fault %d the leases are %v, and were %v", i, now, leases)
		}
		fault.end(failed)
	}

	first := c.Broker(1)
	first.Stop()
	etcd.Members[0].Freeze()
	defer etcd.Members[0].Thaw()
	c.Start(first)
}

// brokerLeases returns the lease of each of a cluster's brokers, all being live.
func brokerLeases(t *testing.T, c *harness.Cluster, etcd *clientv3.Client) map[string]int64 {
	t.Helper()
	live, err := etcd.Get(harness.Context(t), c.Settings["etcd.prefix"]+"/live/", clientv3.WithPrefix())
	harness.Check(t, err)
	leases := map[string]int64{}
	for _, kv := range live.Kvs {
		leases[string(kv.Key)] = kv.Lease
	}
	if len(leases) != len(c.Brokers) {
		t.Fatalf("only these are live: %v", leases)
	}
	return leases
}

// awaitLeaseExpiry returns once etcd would have ended a broker's lease that had
// not been renewed since the call, even with the second that a new leader adds.
func awaitLeaseExpiry(t *testing.T, etcd *clientv3.Client) {
	t.Helper()
	ctx := harness.Context(t)
	var lease *clientv3.LeaseGrantResponse
	harness.Eventually(t, "etcd grants a lease", func() (err error) {
		lease, err = etcd.Grant(ctx, int64(brokerLease/time.Second)+1)
		return err
	})
	harness.Eventually(t, "a lease that nobody renews has ended", func() error {
		left, err := etcd.TimeToLive(ctx, lease.ID)
		if err == nil && left.TTL >= 0 {
			err = fmt.Errorf("it has %d s left", left.TTL)
		}
		return err
	})
}
