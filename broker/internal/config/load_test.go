package config

import (
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

func load(t *testing.T, overrides ...string) *Broker {
	t.Helper()
	b, err := Load("", nil, overrides)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func hasAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// warned checks that one warning holds all the parts.
func warned(t *testing.T, b *Broker, parts ...string) {
	t.Helper()
	if !slices.ContainsFunc(b.Warnings, func(w string) bool { return hasAll(w, parts...) }) {
		t.Errorf("no warning has %q among %q", parts, b.Warnings)
	}
}

func notWarned(t *testing.T, b *Broker, part string) {
	t.Helper()
	if strings.Contains(strings.Join(b.Warnings, "\n"), part) {
		t.Errorf("a warning has %q: %q", part, b.Warnings)
	}
}

func plaintext(name, bind, host string, port int32) Listener {
	return Listener{Name: name, Bind: bind, AdvertisedHost: host, AdvertisedPort: port, Protocol: "PLAINTEXT"}
}

// exported returns what the settings mean to other packages.
func exported(b *Broker) Broker {
	out := *b
	out.Warnings, out.static, out.derived, out.inherited, out.prefixes = nil, nil, nil, nil, nil
	return out
}

func TestDefaults(t *testing.T) {
	t.Chdir(t.TempDir())
	dir, _ := filepath.Abs("firn-data")
	b := load(t)
	equal(t, exported(b), Broker{
		NodeID:       1,
		Listeners:    []Listener{plaintext("PLAINTEXT", "127.0.0.1:9092", "127.0.0.1", 9092)},
		HTTPListener: "127.0.0.1:9680",
		Quota:        Quota{Windows: 11, Window: time.Second},
		Logging:      Logging{Level: slog.LevelInfo},
		Network: Network{
			MaxRequestBytes: 100 << 20, MemoryBytes: 128 << 20, ResponseBytes: 256 << 20,
			IdleTimeout: 10 * time.Minute, ReadTimeout: time.Minute, WriteTimeout: time.Minute, SendBuffer: -1, ReceiveBuffer: -1,
		},
		Connections: Connections{Max: 1<<31 - 1, PerIP: 1<<31 - 1},
		Fetch:       Fetch{MaxBytes: 55 << 20, SessionSlots: 1000, SessionPartitions: 100_000},
		Etcd:        Etcd{Dir: dir + "/_etcd", Prefix: "/firn", SessionTimeout: 3 * time.Second},
		Tier:        tier.Config{Dirs: []string{dir}, MinFreeBytes: 1 << 30, CacheBytes: 256 << 20, DeleteDelay: time.Minute, ProducerExpiry: 24 * time.Hour, ScrubInterval: time.Hour, BucketScrubInterval: 7 * 24 * time.Hour, BucketScrubRate: 1 << 20, UploadRate: math.MaxInt64, ColdReadRate: math.MaxInt64},
		Store:       store.Config{URL: "file://" + dir + "/_bucket", Encryption: "none", StallTimeout: 10 * time.Second, MinFreeBytes: 1 << 30},
		Retention:   retention.Config{CheckInterval: 10 * time.Second, EvictPercent: 90, Cleaner: retention.Cleaner{Threads: 1, Backoff: 15 * time.Second, KeyBytes: 128 << 20, BytesPerSecond: math.MaxFloat64}},
		Replication: Replication{
			Listener: "PLAINTEXT", MaxLag: 30 * time.Second, FetchWait: time.Second / 2, FetchBytes: 1 << 20, ResponseBytes: 10 << 20,
			SocketTimeout: 30 * time.Second, ReceiveBuffer: -1, ControlledShutdown: true, AutoRebalance: true, RebalanceInterval: 5 * time.Minute,
		},
		Transactions: Transactions{
			Partitions: 50, ReplicationFactor: 1, MinISR: 1, SegmentBytes: 100 << 20, MaxTimeout: 15 * time.Minute, IDExpiry: 7 * 24 * time.Hour, Verify: true,
		},
		Groups: Groups{
			Partitions: 50, ReplicationFactor: 1, SegmentBytes: 100 << 20, CommitTimeout: 5 * time.Second,
			Retention: 7 * 24 * time.Hour, RetentionCheck: 10 * time.Minute, MaxMetadataBytes: 4096, MemberBytes: 1 << 30,
			Classic: ClassicGroups{MinSession: 6 * time.Second, MaxSession: 30 * time.Minute, InitialDelay: 3 * time.Second, MaxSize: 1<<31 - 1},
			Consumer: ConsumerGroups{
				Enabled: true, Session: 45 * time.Second, Heartbeat: 5 * time.Second, Assignment: time.Second, MaxSize: 1<<31 - 1, Assignors: []string{"uniform", "range"},
			},
		},

		AutoCreateTopics: true, DeleteTopics: true, NumPartitions: 1, ReplicationFactor: 1, MaxDescribedPartitions: 2000,
		MaxRequestPartitions: 100_000, MaxBrokerPartitions: 100_000,
	})
	equal(t, len(b.Warnings), 1)
	warned(t, b, "remote.storage.url", "shares the log's disk")
}

func TestEverySettingReachesItsField(t *testing.T) {
	b := load(t, strings.Fields(`broker.id=7 broker.rack=r1 listeners=PLAINTEXT://h:1 http.listener=
		socket.request.max.bytes=11 queued.max.request.bytes=12 connections.max.idle.ms=13
		socket.send.buffer.bytes=14 socket.receive.buffer.bytes=15 fetch.max.bytes=1600 max.incremental.fetch.session.cache.slots=17
		etcd.endpoints=HTTPS://a:2379/,b:2379 etcd.prefix=/p broker.session.timeout.ms=18
		log.dirs=/a/,/ab log.dirs.min.free.bytes=19 remote.storage.cache.bytes=2000000 remote.storage.delete.delay.ms=21 producer.id.expiration.ms=22
		remote.storage.url=s3://bucket/p remote.storage.endpoint=http://s:9000 remote.storage.region=eu remote.storage.create.bucket=true
		remote.storage.access.key=id remote.storage.secret.key=a=${b} remote.storage.stall.timeout.ms=23
		log.retention.check.interval.ms=24 log.dirs.evict.percent=25
		log.cleaner.threads=51 log.cleaner.backoff.ms=52 log.cleaner.dedupe.buffer.size=5300 log.cleaner.io.max.bytes.per.second=54.5
		auto.create.topics.enable=false num.partitions=26 default.replication.factor=27 max.request.partition.size.limit=28
		etcd.tls.ca.file=ca etcd.tls.cert.file=cert etcd.tls.key.file=key etcd.username=u etcd.password='p#' etcd.compaction.retention.ms=129
		replica.lag.time.max.ms=31 replica.fetch.wait.max.ms=30 replica.fetch.max.bytes=32 replica.fetch.response.max.bytes=33
		replica.socket.timeout.ms=34 replica.socket.receive.buffer.bytes=35 replica.selector.class=`+rackAware+`
		offsets.topic.num.partitions=40 offsets.topic.replication.factor=41 offsets.topic.segment.bytes=42 offsets.topic.compression.codec=3
		offsets.commit.timeout.ms=43 offsets.retention.minutes=44 offsets.retention.check.interval.ms=45 offset.metadata.max.bytes=46
		group.min.session.timeout.ms=47 group.max.session.timeout.ms=48 group.initial.rebalance.delay.ms=49 group.max.size=50
		group.coordinator.rebalance.protocols=classic group.consumer.session.timeout.ms=51000 group.consumer.heartbeat.interval.ms=5200
		group.consumer.max.size=53 group.consumer.assignment.interval.ms=54 group.consumer.assignors=Range
		transaction.state.log.num.partitions=60 transaction.state.log.replication.factor=61 transaction.state.log.min.isr=62
		transaction.state.log.segment.bytes=63 transaction.max.timeout.ms=64 transactional.id.expiration.ms=65
		transaction.partition.verification.enable=false
		max.connections=70 max.connections.per.ip=71 max.connections.per.ip.overrides=a.b:72,10.0.0.1:0,::1:73,[fe80::2]:74
		socket.request.read.timeout.ms=75 socket.response.write.timeout.ms=76 queued.max.response.bytes=7700000
		max.partitions.per.request=78 max.partitions.per.broker=79 group.members.max.bytes=80 log.scrub.interval.ms=81
		remote.storage.scrub.interval.ms=811 remote.storage.scrub.bytes.per.second=812000
		remote.log.manager.copy.max.bytes.per.second=82 remote.log.manager.fetch.max.bytes.per.second=83
		quota.window.num=84 quota.window.size.seconds=85 remote.storage.encryption=SSE-KMS remote.storage.kms.key.id=k
		logging.format=JSON logging.level=Warn auto.leader.rebalance.enable=false leader.imbalance.check.interval.seconds=36`)...)
	const ms = time.Millisecond
	equal(t, exported(b), Broker{
		NodeID: 7, Rack: "r1", Quota: Quota{Windows: 84, Window: 85 * time.Second}, Logging: Logging{JSON: true, Level: slog.LevelWarn},
		Listeners: []Listener{plaintext("PLAINTEXT", "h:1", "h", 1)},
		Network: Network{
			MaxRequestBytes: 11, MemoryBytes: 12, ResponseBytes: 7700000, IdleTimeout: 13 * ms, ReadTimeout: 75 * ms, WriteTimeout: 76 * ms, SendBuffer: 14, ReceiveBuffer: 15,
		},
		Connections: Connections{Max: 70, PerIP: 71, Overrides: map[string]int{"a.b": 72, "10.0.0.1": 0, "::1": 73, "fe80::2": 74}},
		Fetch:       Fetch{MaxBytes: 1600, SessionSlots: 17, SessionPartitions: 78},
		Replication: Replication{
			Listener: "PLAINTEXT", MaxLag: 31 * ms, FetchWait: 30 * ms, FetchBytes: 32, ResponseBytes: 33,
			SocketTimeout: 34 * ms, ReceiveBuffer: 35, RackAware: true, ControlledShutdown: true, RebalanceInterval: 36 * time.Second,
		},
		Transactions: Transactions{
			Partitions: 60, ReplicationFactor: 61, MinISR: 62, SegmentBytes: 63, MaxTimeout: 64 * time.Millisecond, IDExpiry: 65 * time.Millisecond,
		},
		Groups: Groups{
			Partitions: 40, ReplicationFactor: 41, SegmentBytes: 42, Codec: 3, CommitTimeout: 43 * ms,
			Retention: 44 * time.Minute, RetentionCheck: 45 * ms, MaxMetadataBytes: 46, MemberBytes: 80,
			Classic:  ClassicGroups{MinSession: 47 * ms, MaxSession: 48 * ms, InitialDelay: 49 * ms, MaxSize: 50},
			Consumer: ConsumerGroups{Session: 51 * time.Second, Heartbeat: 5200 * ms, Assignment: 54 * ms, MaxSize: 53, Assignors: []string{"range"}},
		},
		Etcd: Etcd{
			Endpoints: []string{"https://a:2379", "https://b:2379"}, Prefix: "/p", SessionTimeout: 18 * ms,
			CAFile: "ca", CertFile: "cert", KeyFile: "key", Username: "u", Password: "'p#'", History: 129 * ms,
		},
		Tier: tier.Config{Dirs: []string{"/a", "/ab"}, MinFreeBytes: 19, CacheBytes: 2000000, DeleteDelay: 21 * ms, ProducerExpiry: 22 * ms, ScrubInterval: 81 * ms, BucketScrubInterval: 811 * ms, BucketScrubRate: 812000, UploadRate: 82, ColdReadRate: 83},
		Store: store.Config{
			URL: "s3://bucket/p", Endpoint: "http://s:9000", Region: "eu", AccessKey: "id", SecretKey: "a=${b}",
			Encryption: "sse-kms", KMSKeyID: "k", PathStyle: true, CreateBucket: true, StallTimeout: 23 * ms, MinFreeBytes: 19,
		},
		Retention:    retention.Config{CheckInterval: 24 * ms, EvictPercent: 25, Cleaner: retention.Cleaner{Threads: 51, Backoff: 52 * ms, KeyBytes: 5300, BytesPerSecond: 54.5}},
		DeleteTopics: true, NumPartitions: 26, ReplicationFactor: 27, MaxDescribedPartitions: 28, MaxRequestPartitions: 78, MaxBrokerPartitions: 79,
	})
	equal(t, b.Warnings, nil)
	equal(t, load(t, "delete.topic.enable=false").DeleteTopics, false)
	equal(t, load(t, "remote.storage.url=s3://bucket", "remote.storage.endpoint=http://s", "remote.storage.path.style=false").Store.PathStyle, false)
	equal(t, load(t, "controlled.shutdown.enable=false").Replication.ControlledShutdown, false)
	equal(t, load(t, "etcd.endpoints=e:1", "remote.storage.url=s3://bucket", "etcd.compaction.enable=false").Etcd.History, 0)
	equal(t, load(t, "log.dir=/one").Tier.Dirs, []string{"/one"})
}

func TestMemoryBudgetHoldsTheLargestRequest(t *testing.T) {
	equal(t, load(t, "socket.request.max.bytes=500000000").Network.MemoryBytes, 500000000)
	equal(t, load(t, "queued.max.request.bytes=-1").Network.MemoryBytes, math.MaxInt64)
	equal(t, load(t, "connections.max.idle.ms=-1").Network.IdleTimeout, math.MaxInt64)
}

func TestDefaultBucketSurvivesAnyDirectoryName(t *testing.T) {
	const dir = "/data/50% a#1?@é"
	u, err := url.Parse(load(t, "log.dirs="+dir+",/other").Store.URL)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, u.Path, dir+"/_bucket")
}

func TestOverridesBeatEnvironmentBeatsFile(t *testing.T) {
	file := writeFile(t, "node.id=1\nnum.partitions=1\ndefault.replication.factor=5\nbroker.rack=a\nlog.roll.ms=5\n")
	b, err := Load(file,
		[]string{"FIRN_NODE_ID=2", "FIRN_NUM_PARTITIONS=2", "FIRN_BROKER_RACK=", "FIRN_REMOTE_STORAGE_PATH_STYLE=", "NODE_ID=9"},
		[]string{"node.id=4", "node.id=3", "log.roll.hours=1"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, []any{b.NodeID, b.NumPartitions, b.ReplicationFactor, b.Rack}, []any{int32(3), int32(2), int16(5), ""})
	equal(t, b.Topic(nil).Log.SegmentAge, 5*time.Millisecond)
	warned(t, b, "log.roll.hours (set in an override) has no effect", "log.roll.ms")
}

func TestVariablesOfTestsAndKubernetesAreNotSettings(t *testing.T) {
	b, err := Load("", []string{
		"FIRN_TEST_FULL=1", "FIRN_PORT=tcp://10.0.0.1:9092", "FIRN_PORT_9092_TCP_ADDR=10.0.0.1", "FIRN_SERVICE_HOST=10.0.0.1",
		"FIRN_SERVICE_PORT_HTTP=9680", "FIRN_0_SERVICE_HOST=10.0.0.2", "FIRN_LOG_SEGMENT_BYTE=1",
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, len(b.Warnings), 2)
	warned(t, b, "FIRN_LOG_SEGMENT_BYTE)", "did you mean FIRN_LOG_SEGMENT_BYTES?")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "node.id=7\nlog.dirs=/a,\\\n  /é\ncompression.type=gzip\ndelete.topic.enable=false\nlisteners=PLAINTEXT://h:1\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain":           plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":             "\ufeff" + plain,
		"UTF-16":          utf16,
		"no last newline": strings.TrimSpace(plain),
		"Latin-1 comment": "# caf\xe9\n" + plain,
		"loose": "  node.id = 7 \t\n\n! note\nlog.dirs : /a , /é, \ncompression.type GZIP\n" +
			"delete.topic.enable=False\u00a0\nlisteners=plaintext://h:1 ,\n",
	} {
		t.Run(name, func(t *testing.T) {
			b, err := Load(writeFile(t, content), nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, fmt.Sprintf("%v %v %v %v", b.NodeID, b.Tier.Dirs, b.Topic(nil).Rules.Codec, b.DeleteTopics), "7 [/a /é] gzip false")
			equal(t, b.Listeners, []Listener{plaintext("PLAINTEXT", "h:1", "h", 1)})
			notWarned(t, b, "unknown")
		})
	}
}

func TestUnreadableFilesStopTheStart(t *testing.T) {
	for file, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):             "absent",
		writeFile(t, "log.dirs=/a # the fast disk\n"):    "the bare value",
		writeFile(t, "node.id=1\nlog.dirs=C:\\users\n"):  "line 2",
		writeFile(t, "node.id=1\nlog.dirs=/caf\xe9\n\n"): "save the file as UTF-8",
	} {
		if _, err := Load(file, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEmptyFileIsNamed(t *testing.T) {
	file := writeFile(t, "# nothing else\n")
	b, err := Load(file, nil, []string{"node.id=2"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, b.Warnings[0], file+" holds no settings")
}

func TestSampleLoadsWithoutWarnings(t *testing.T) {
	b, err := Load("../../../deploy/server.properties", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, b.Warnings, nil)
	equal(t, b.Topic(nil).Policy, retention.Policy{Age: 30 * day, Bytes: -1, LocalAge: 2 * time.Hour, LocalBytes: -1, Tiered: true})
}
