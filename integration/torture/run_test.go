//go:build linux

package torture

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/history"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	diskBytes = 64 << 20
	// localBytes is what a replica keeps of a tiered partition's uploaded segments.
	localBytes = 20_000

	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// brokerSettings are the defaults, but for times that are short enough for a fault
// of a few seconds to outlast, and sizes that a minute's records exceed.
func (p plan) brokerSettings() harness.Settings {
	settings := harness.Settings{
		"auto.create.topics.enable": "false",
		"log.dirs.min.free.bytes":   "4194304",
		"log.dirs.evict.percent":    "90",

		"broker.session.timeout.ms": "2000",
		"replica.lag.time.max.ms":   "1500",
		"replica.socket.timeout.ms": "3000",

		"leader.imbalance.check.interval.seconds": "10",

		"log.retention.check.interval.ms": "250",
		"remote.storage.stall.timeout.ms": "1500",
		"remote.storage.delete.delay.ms":  "2000",
		"remote.storage.cache.bytes":      "2097152",
		"log.scrub.interval.ms":           "1000",
		"log.cleaner.backoff.ms":          "250",
		"log.cleaner.dedupe.buffer.size":  "1048576",

		"remote.storage.scrub.interval.ms":      "10000",
		"remote.storage.scrub.bytes.per.second": "4194304",

		"offsets.topic.num.partitions":         "2",
		"transaction.state.log.num.partitions": "2",

		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "1000",
		"group.consumer.min.session.timeout.ms":    "3000",
		"group.consumer.session.timeout.ms":        "3000",
		"group.consumer.min.heartbeat.interval.ms": "300",
		"group.consumer.heartbeat.interval.ms":     "300",
	}
	if p.hasInterval() {
		// About every other segment is then sent in two parts. A shorter one would starve the brokers.
		settings["remote.upload.interval.ms"] = "3000"
	}
	if p.lasts > time.Minute {
		// Objects then grow to whole blocks, of which the smaller cache holds one, for all readers.
		settings["remote.storage.cache.bytes"] = "8388608"
	}
	return settings
}

// A run is one cluster, its clients and their history.
type run struct {
	*harness.Cluster
	plan
	t     *testing.T
	nodes []*node
	admin *admin
	tally tally
	diary diary
	calm  atomic.Bool // the faults are over

	// These belong to the test's goroutine.
	topics map[string]*topic // each in its present life
	logs   []*history.Log    // of all lives
}

// A node is a broker with a disk and a way to the store of its own.
type node struct {
	*harness.Broker
	disk  harness.Disk
	store *storeproxy.Proxy
}

func (n *node) String() string { return fmt.Sprint("broker ", n.ID) }

// start starts three to five brokers, on an etcd of one or three members and
// through either driver, and sets the clients to work.
func start(t *testing.T, p plan) *run {
	r := &run{plan: p, t: t, topics: map[string]*topic{}}
	harness.Tool(t, "minio")
	brokers, members, driver := 3+int(p.seed+2)%3, 1+2*int(p.seed/4%2), harness.Drivers()[p.seed%2]
	r.logf("%d brokers, an etcd of %d, the %s driver, an upload interval: %t", brokers, members, driver, p.hasInterval())

	t.Cleanup(r.keepLogs)
	minio := harness.StartMinIO(t)
	for range brokers {
		r.nodes = append(r.nodes, &node{disk: harness.SmallDisk(t, diskBytes), store: storeproxy.Start(t, minio.Addr)})
	}
	r.Cluster = harness.NewCluster(t, harness.ClusterSpec{
		Brokers: brokers, Cuttable: true, Settings: p.brokerSettings(),
		Etcd: harness.StartEtcd(t, members), Bucket: minio.NewBucket(t, driver),
	})
	for i, n := range r.nodes {
		n.Broker = r.Brokers[i]
		n.Settings["log.dirs"], n.Settings["remote.storage.endpoint"], n.Quiet = filepath.Join(n.disk.Dir, "data"), n.store.URL, true
	}
	t.Cleanup(r.keepScene)
	r.Start()
	r.watchRewrites()
	r.admin = r.newAdmin()
	r.employ()
	return r
}

// source returns the randomness that the seed has for one purpose.
func (r *run) source(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(r.seed, uint64(crc32.ChecksumIEEE([]byte(purpose)))))
}

// logf shows a line in the test's output, and keeps it in the diary.
func (r *run) logf(format string, args ...any) {
	r.t.Helper()
	r.t.Log(r.diary.note(fmt.Sprintf(format, args...)))
}

func pick[V any](random *rand.Rand, among ...V) V { return among[random.IntN(len(among))] }
