package formats

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// The shapes of a fixture, each a directory in testdata/<version>.
const (
	single  = "single"  // one broker, with embedded etcd and the default bucket
	cluster = "cluster" // three, with an external etcd and a file bucket
	secured = "secured" // as single, with ACLs, users and quotas in place of topics
	// restored is as single, in the generation after a restore. Version 1 has none.
	restored = "restored"
)

// The files of such a directory.
const (
	archiveFile  = "files.tar.gz"
	etcdFile     = "etcd.json" // of a cluster only
	contentsFile = "contents.json"
)

const anHour = "3600000"

// A site is the brokers of one shape, and what they should hold.
type site struct {
	*harness.Endpoint
	*contents
	t       *testing.T
	root    string // has broker-<id> for each log dir and, in a cluster, bucket
	brokers []*harness.Broker
	cluster *harness.Cluster // nil for a single broker
	client  *kgo.Client
	// unedited holds, by path, what files were before a version in them was raised.
	unedited map[string][]byte
}

// newSite starts no broker.
func newSite(t *testing.T, shape string, settings harness.Settings) *site {
	t.Helper()
	s := &site{t: t, root: t.TempDir(), unedited: map[string][]byte{}}
	// No member of a group sends heartbeats.
	settings = settings.With(harness.EagerCleaner(), harness.Settings{"group.consumer.max.session.timeout.ms": anHour})
	if shape == secured {
		settings = settings.With(securedSettings)
	}
	if shape != cluster {
		b := harness.NewBroker(t, settings)
		s.Endpoint, s.brokers, b.ID = &b.Endpoint, []*harness.Broker{b}, 1
	} else {
		settings["remote.storage.url"] = "file://" + filepath.Join(s.root, "bucket")
		s.cluster = harness.NewCluster(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1), Settings: settings})
		s.Endpoint, s.brokers = &s.cluster.Endpoint, s.cluster.Brokers
	}
	for _, b := range s.brokers {
		b.Settings["log.dirs"] = filepath.Join(s.root, fmt.Sprint("broker-", b.ID))
	}
	s.client = s.Client()
	return s
}

// copyOf returns a site that holds a fixture, and starts no broker.
func copyOf(t *testing.T, fixture string) *site {
	t.Helper()
	s := newSite(t, filepath.Base(fixture), nil)
	s.contents = readJSON(t, filepath.Join(fixture, contentsFile), new(contents))
	unpack(t, filepath.Join(fixture, archiveFile), s.root)
	if s.cluster != nil {
		s.loadEtcd(readJSON(t, filepath.Join(fixture, etcdFile), new(etcdContents)))
	}
	return s
}

// save makes a fixture of a site whose brokers are down.
func (s *site) save(fixture string) {
	s.t.Helper()
	harness.Check(s.t, os.MkdirAll(fixture, 0o755))
	writeJSON(s.t, filepath.Join(fixture, contentsFile), s.contents)
	pack(s.t, s.root, filepath.Join(fixture, archiveFile))
	if s.cluster != nil {
		writeJSON(s.t, filepath.Join(fixture, etcdFile), s.dumpEtcd())
	}
}

// versions returns the directories of testdata, the oldest first.
func versions(t *testing.T) []string {
	t.Helper()
	dirs, err := filepath.Glob("testdata/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("there are no fixtures: %v", err)
	}
	number := func(dir string) int {
		n, err := strconv.Atoi(filepath.Base(dir))
		harness.Check(t, err)
		return n
	}
	slices.SortFunc(dirs, func(a, b string) int { return cmp.Compare(number(a), number(b)) })
	return dirs
}

// start starts the brokers, which keep unlisted objects for deleteDelay milliseconds.
func (s *site) start(deleteDelay string) {
	s.t.Helper()
	for _, b := range s.brokers {
		b.Settings["remote.storage.delete.delay.ms"] = deleteDelay
	}
	if s.cluster == nil {
		s.brokers[0].Start()
		return
	}
	s.cluster.Start()
	// A client from before a restart has more dead connections than it has tries for metadata.
	s.Endpoint = &s.cluster.For(s.t).Endpoint
	s.client = s.Client()
}

func (s *site) stop() {
	s.t.Helper()
	s.whole().Stop()
}

// whole returns what a broker and a cluster both do.
func (s *site) whole() interface {
	Stop()
	MakeCold(topic string)
	AwaitUploaded(topic string)
} {
	if s.cluster != nil {
		return s.cluster
	}
	return s.brokers[0]
}

// files returns what matches a pattern below the root. There must be something.
func (s *site) files(pattern string) []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.root, pattern))
	if err != nil || len(paths) == 0 {
		s.t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

// bucket is a pattern for the cluster's folder in the bucket.
func (s *site) bucket() string {
	if s.cluster != nil {
		return "bucket/*/"
	}
	return "broker-1/_bucket/*/"
}

// ask sends a request until it gets an answer with no error code, which code finds.
// A code that is not retriable fails the test.
func ask[R kmsg.Response](s *site, to kmsg.Requestor, req kmsg.Request, code func(R) int16) (answer R) {
	s.t.Helper()
	what := kmsg.NameForKey(req.Key())
	harness.Eventually(s.t, what+" succeeds", func() error {
		resp, err := to.Request(harness.Context(s.t), req)
		if err != nil {
			return err
		}
		answer = resp.(R)
		err = kerr.ErrorForCode(code(answer))
		if err != nil && !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			s.t.Fatalf("%s of %+v: %v", what, req, err)
		}
		return err
	})
	return answer
}

// describe returns a topic's id and partitions, once each of those has a leader.
func (s *site) describe(name string) kmsg.MetadataResponseTopic {
	s.t.Helper()
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	described := ask(s, s.client, req, func(resp *kmsg.MetadataResponse) int16 {
		code := resp.Topics[0].ErrorCode
		for _, p := range resp.Topics[0].Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
		return code
	}).Topics[0]
	slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	return described
}
