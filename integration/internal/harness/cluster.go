package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/linkproxy"
)

// ClusterSpec describes a cluster. The zero value is three brokers on the shared
// etcd and a file bucket, which needs no tool but Go.
type ClusterSpec struct {
	Brokers  int
	Etcd     *Etcd
	Bucket   *Bucket
	Settings Settings // of every broker
	Cuttable bool     // brokers reach etcd and each other over links that can be cut
}

// Cluster is several brokers on one etcd and one bucket. As an Endpoint it
// seeds clients with all of them, and gives topics three replicas if it began
// with as many brokers. Brokers have min.insync.replicas=2.
type Cluster struct {
	Endpoint
	Brokers []*Broker // in the order that they were added; ids count from 1
	Etcd    *Etcd
	Bucket  *Bucket // nil for a file bucket

	// Settings are what a broker begins with when it is added.
	Settings Settings

	network  *network          // nil unless the cluster is cuttable
	listings map[string][]byte // the manifests and pages that have been read, by key
}

// NewCluster prepares a cluster without starting its brokers.
func NewCluster(t T, spec ClusterSpec) *Cluster {
	t.Helper()
	brokers := cmp.Or(spec.Brokers, 3)
	c := &Cluster{Etcd: spec.Etcd, Bucket: spec.Bucket, listings: map[string][]byte{}, Endpoint: Endpoint{
		t: t, replicas: int16(min(brokers, 3)),
		// A client leaves a frozen broker only when a request to it times out.
		opts: []kgo.Opt{kgo.RequestTimeoutOverhead(2 * time.Second), kgo.ProduceRequestTimeout(3 * time.Second)},
	}}
	c.up = func() []string { return addrs(c.Up()) }
	if c.Etcd == nil {
		c.Etcd = SharedEtcd(t)
	}
	store := Settings{"remote.storage.url": "file://" + t.TempDir()}
	if c.Bucket != nil {
		store = c.Bucket.Settings()
	}
	c.Settings = Settings{"min.insync.replicas": "2"}.With(c.Etcd.NewPrefix(), store, spec.Settings)
	if spec.Cuttable {
		c.network = &network{links: map[part]*linkproxy.Link{}}
	}
	for id := range int32(brokers) {
		c.NewBroker(id + 1)
	}
	return c
}

// StartCluster is NewCluster and Start.
func StartCluster(t T, spec ClusterSpec) *Cluster {
	t.Helper()
	c := NewCluster(t, spec)
	c.Start()
	return c
}

// Use is [Endpoint.Use] for the cluster and each of its brokers.
func (c *Cluster) Use(opts ...kgo.Opt) {
	c.Endpoint.Use(opts...)
	for _, b := range c.Brokers {
		b.Use(opts...)
	}
}

// For returns the cluster as a subtest uses it: what fails there fails t. Such
// subtests may run in parallel, and must neither start nor stop a broker.
func (c *Cluster) For(t T) *Cluster {
	borrow := func(e Endpoint) Endpoint { return Endpoint{Addr: e.Addr, t: t, replicas: e.replicas, opts: e.opts} }
	lent := *c
	lent.Endpoint, lent.Brokers = borrow(c.Endpoint), nil
	for _, b := range c.Brokers {
		broker := *b
		broker.Endpoint = borrow(b.Endpoint)
		lent.Brokers = append(lent.Brokers, &broker)
	}
	if c.Bucket != nil {
		bucket := *c.Bucket
		bucket.t, lent.Bucket = t, &bucket
	}
	return &lent
}

// NewBroker adds a broker, with ports and a disk of its own, without starting
// it. It takes the place in Brokers of any that has the same id.
func (c *Cluster) NewBroker(id int32, settings ...Settings) *Broker {
	c.t.Helper()
	var wiring Settings
	if c.network != nil {
		wiring = c.network.attach(c.t, id, c.Etcd)
	}
	b := NewBroker(c.t, c.Settings, Settings{"node.id": fmt.Sprint(id)})
	if c.network != nil {
		wiring["listeners"] += ",PLAINTEXT://" + b.Addr
		wiring["advertised.listeners"] += ",PLAINTEXT://" + b.Addr
		c.t.Cleanup(c.Heal) // before the broker is stopped
	}
	b.Settings = b.Settings.With(wiring).With(settings...)
	b.ID, b.replicas, b.opts = id, c.replicas, c.opts

	if at := slices.IndexFunc(c.Brokers, func(old *Broker) bool { return old.ID == id }); at >= 0 {
		c.Brokers[at] = b
	} else {
		c.Brokers = append(c.Brokers, b)
	}
	c.Addr = strings.Join(addrs(c.Brokers), ",")
	return b
}

func addrs(brokers []*Broker) (addrs []string) {
	for _, b := range brokers {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}

// AddBroker starts a new broker, and waits until the others know it.
func (c *Cluster) AddBroker(id int32, settings ...Settings) *Broker {
	c.t.Helper()
	b := c.NewBroker(id, settings...)
	c.Start(b)
	return b
}

// Broker returns the broker that has an id.
func (c *Cluster) Broker(id int32) *Broker {
	c.t.Helper()
	at := slices.IndexFunc(c.Brokers, func(b *Broker) bool { return b.ID == id })
	if at < 0 {
		c.t.Fatalf("the cluster has no broker %d", id)
	}
	return c.Brokers[at]
}

// Others returns all the brokers but the given ones.
func (c *Cluster) Others(than ...*Broker) []*Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(b *Broker) bool { return slices.Contains(than, b) })
}

// Start starts the given brokers, or else all that are down, side by side. It
// waits until they are ready and every broker that is up lists them.
func (c *Cluster) Start(brokers ...*Broker) {
	c.t.Helper()
	if len(brokers) == 0 {
		brokers = slices.DeleteFunc(slices.Clone(c.Brokers), (*Broker).Running)
	}
	for _, b := range brokers {
		b.Launch()
	}
	for _, b := range brokers {
		b.AwaitReady()
	}
	c.awaitViews("the brokers know each other", nil, func(v view) error {
		for _, b := range brokers {
			if !slices.Contains(v.brokers, b.ID) {
				return fmt.Errorf("it lists %v, without %d", v.brokers, b.ID)
			}
		}
		return nil
	})
}

// Kill sends every running broker SIGKILL at the same moment.
func (c *Cluster) Kill() {
	c.t.Helper()
	c.end(syscall.SIGKILL)
}

// Stop sends every running broker SIGTERM at the same moment.
func (c *Cluster) Stop() {
	c.t.Helper()
	c.end(syscall.SIGTERM)
}

func (c *Cluster) end(sig syscall.Signal) {
	c.t.Helper()
	running := slices.DeleteFunc(slices.Clone(c.Brokers), func(b *Broker) bool { return b.process == nil })
	for _, b := range running {
		b.signal(sig)
	}
	for _, b := range running {
		b.awaitEnd(sig)
	}
}

// Metric sums a metric over the brokers that are up.
func (c *Cluster) Metric(name string, labels ...string) (sum float64) {
	c.t.Helper()
	for _, b := range c.Up() {
		sum += b.Metric(name, labels...)
	}
	return sum
}

// Up returns the brokers that run, are not frozen and are not cut off from etcd.
func (c *Cluster) Up() []*Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(b *Broker) bool {
		return !b.Running() || b.frozen || c.network != nil && c.link(etcdAccess{b.ID}).IsCut()
	})
}
