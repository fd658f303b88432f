package config

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

// Each case is the settings, the key that the stop names, a part of its
// remedy, and settings that follow the remedy and let the broker start.
func TestStopsNameTheKeyAndTheLineToWrite(t *testing.T) {
	for _, c := range [][4]string{
		{"log.segment.bytes=128MiB", "log.segment.bytes", "log.segment.bytes=134217728"},
		{"log.segment.bytes=4GiB", "log.segment.bytes", "log.segment.bytes=1073741824"},
		{"log.retention.ms=30d", "log.retention.ms", "log.retention.ms=2592000000"},
		{"log.retention.hours=30d", "log.retention.hours", "log.retention.hours=720"},
		{"log.retention.hours=forever", "log.retention.hours", "log.retention.hours=-1"},
		{"log.retention.hours=90m", "log.retention.hours", "log.retention.ms=5400000", "log.retention.hours=1"},
		{"num.partitions=5m", "num.partitions", "for example, num.partitions=1", "num.partitions=1"},
		{"num.partitions=10001", "num.partitions", "num.partitions=10000"},
		{"num.partitions=2147483647", "num.partitions", "num.partitions=10000"},
		{"log.segment.bytes=2147483648", "log.segment.bytes", "log.segment.bytes=1073741824"},
		{"log.retention.ms=9223372036854775808", "log.retention.ms", "log.retention.ms=604800000"},
		{"log.retention.ms=", "log.retention.ms", "log.retention.ms=604800000"},
		{"log.retention.minutes=0", "log.retention.minutes", "log.retention.minutes=-1"},
		{"delete.topic.enable=no", "delete.topic.enable", "delete.topic.enable=true"},
		{"remote.storage.path.style=1", "remote.storage.path.style", "remote.storage.path.style=true"},
		{"log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1", "log.cleaner.min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms=0"},
		{"node.id=1 broker.id=2", "broker.id", "broker.id=1"},
		{"log.dirs=", "log.dirs", "log.dirs=/var/lib/firn"},
		{"log.dirs=/a,/b,/a/", "log.dirs", "log.dirs=/a,/b"},
		{`log.dirs="/a"`, "log.dirs", "the bare value", "log.dirs=/a"},
		{"log.dirs=~/a", "log.dirs", "the bare value", "log.dirs=/a"},
		{"log.dir=/a/b,/a", "log.dir", "log.dir=/a/b"},
		{"queued.max.request.bytes=1000", "queued.max.request.bytes", "queued.max.request.bytes=104857600"},
		{"queued.max.response.bytes=1GiB", "queued.max.response.bytes", "queued.max.response.bytes=1073741824"},
		{"socket.request.read.timeout.ms=30s", "socket.request.read.timeout.ms", "socket.request.read.timeout.ms=30000"},
		{"max.connections.per.ip=0", "max.connections.per.ip", "max.connections.per.ip.overrides=10.0.0.1:5"},
		{"max.connections.per.ip.overrides=10.0.0.1", "max.connections.per.ip.overrides", "host:count", "max.connections.per.ip.overrides=10.0.0.1:5"},
		{"max.connections.per.ip.overrides=a:1:2", "max.connections.per.ip.overrides", "host:count", "max.connections.per.ip.overrides=a:2"},
		{"max.connections.per.ip.overrides=a:-1", "max.connections.per.ip.overrides", "host:count", "max.connections.per.ip.overrides=a:0"},
		{"http.listener=9680", "http.listener", "http.listener=127.0.0.1:9680"},
		{"etcd.prefix=/", "etcd.prefix", "etcd.prefix=/firn"},
		{"etcd.endpoints=", "etcd.endpoints", "etcd.endpoints=embedded"},
		{"etcd.endpoints=internal", "etcd.endpoints", "etcd.endpoints=embedded"},
		{"etcd.endpoints=http://e:2379", "remote.storage.url", "remote.storage.url=s3://bucket/prefix"},
		{"etcd.endpoints=e:1/firn remote.storage.url=s3://bucket", "etcd.endpoints", "no path", "etcd.endpoints=e:1"},
		{"etcd.endpoints=https://a:1,http://b:1 remote.storage.url=s3://bucket", "etcd.endpoints", "etcd.endpoints=https://a:1,https://b:1"},
		{"etcd.endpoints=http://a:1 etcd.tls.ca.file=ca remote.storage.url=s3://bucket", "etcd.endpoints", "etcd.endpoints=https://a:1"},
		{"etcd.endpoints=a:1 etcd.tls.cert.file=c remote.storage.url=s3://bucket", "etcd.tls.cert.file", "etcd.tls.key.file=..."},
		{"etcd.endpoints=a:1 etcd.password=p remote.storage.url=s3://bucket", "etcd.password", "etcd.username=..."},
		{"etcd.endpoints=a:1 etcd.username=u etcd.password= remote.storage.url=s3://bucket", "etcd.username", "etcd.password=..."},
		{"etcd.username=u etcd.password=p", "etcd.username", "etcd.endpoints=embedded"},
		{"etcd.endpoints=a:1 remote.storage.url=s3://bucket inter.broker.listener.name=PEERS", "inter.broker.listener.name", "inter.broker.listener.name=PLAINTEXT"},
		{"replica.lag.time.max.ms=400", "replica.lag.time.max.ms", "replica.fetch.wait.max.ms=200"},
		{"replica.socket.timeout.ms=100", "replica.socket.timeout.ms", "replica.fetch.wait.max.ms=50"},
		{"leader.imbalance.check.interval.seconds=5m", "leader.imbalance.check.interval.seconds", "leader.imbalance.check.interval.seconds=300"},
		{"leader.replication.throttled.rate=10MiB", "leader.replication.throttled.rate", "leader.replication.throttled.rate=10485760"},
		{"zookeeper.connect=z:2181", "zookeeper.connect", "etcd.endpoints=embedded"},
		{"controller.quorum.voters=1@a:1,2@b:1", "controller.quorum.voters", "etcd.endpoints=embedded"},
		{"controller.quorum.bootstrap.servers=a:1,b:1", "controller.quorum.bootstrap.servers", "etcd.endpoints=embedded"},
		{"process.roles=broker controller.quorum.voters=9@c:1", "process.roles", "etcd.endpoints=embedded"},
		{"process.roles=controller", "process.roles", "process.roles=broker,controller"},
		{"rsm.config.storage.s3.bucket.name=b", "rsm.config.storage.s3.bucket.name", "remote.storage.url=s3://bucket/prefix"},
		{"remote.storage.url=s3://bucket rsm.config.encryption.enabled=true", "rsm.config.encryption.enabled", "rsm.config.encryption.enabled=false"},
		{"remote.storage.endpoint=http://s:9000", "remote.storage.endpoint", "remote.storage.url=s3://bucket/prefix"},
		{"remote.storage.url=bucket", "remote.storage.url", "s3://bucket/prefix", "remote.storage.url=s3://bucket/prefix"},
		{"authorizer.class.name=x.Authorizer", "authorizer.class.name", "authorizer.class.name=" + standardAuthorizer},
		{"create.topic.policy.class.name=x.Policy", "create.topic.policy.class.name", "create.topic.policy.class.name="},
		{"security.inter.broker.protocol=SSL", "security.inter.broker.protocol", "security.inter.broker.protocol=PLAINTEXT"},
		{"config.providers=env log.dirs=${env:DIR}", "log.dirs", "no such variable", "log.dirs=/a"},

		{"listeners=localhost:9092", "listeners", "listeners=PLAINTEXT://localhost:9092"},
		{"listeners=PLAINTEXT://h:65536", "listeners", "listeners=PLAINTEXT://localhost:9092"},
		{"listeners=PLAINTEXT://h:1:2", "listeners", "listeners=PLAINTEXT://localhost:9092"},
		{"listeners=CONTROLLER://:9093", "listeners", "listeners=PLAINTEXT://127.0.0.1:9092"},
		{"listeners=PLAINTEXT://:1,plaintext://:2", "listeners", "another name", "listeners=PLAINTEXT://:1"},
		{"listeners=A://10.0.0.1:1,B://10.0.0.2:1 listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT", "listeners", "another port for B", "listeners=A://:1,B://:2"},
		{"listeners=IN://h:1", "listener.security.protocol.map", "listener.security.protocol.map=IN:PLAINTEXT"},
		{"listener.security.protocol.map=PLAINTEXT:TCP", "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT"},
		{"listeners=PLAINTEXT://0.0.0.0:1", "advertised.listeners", "advertised.listeners=PLAINTEXT://HOST:1"},
		{"advertised.listeners=PLAINTEXT://[::]:1", "advertised.listeners", "advertised.listeners=PLAINTEXT://HOST:1"},
		{"advertised.listeners=OUT://h:1", "advertised.listeners", "OUT is not in listeners", "advertised.listeners="},
	} {
		settings, key, remedy, mended := strings.Fields(c[0]), c[1], c[2], c[3]
		t.Run(c[0], func(t *testing.T) {
			_, err := Load("", nil, settings)
			if err == nil || !strings.HasPrefix(err.Error(), key) || !strings.Contains(err.Error(), remedy) {
				t.Fatalf("got %v, want a stop on %s with %q", err, key, remedy)
			}
			if mended == "" {
				mended = remedy
			}
			load(t, append(settings, mended)...)
		})
	}
}

func TestOneStopReportsEveryBadValueAndItsSource(t *testing.T) {
	file := writeFile(t, "node.id=one\n")
	_, err := Load(file, []string{"FIRN_NUM_PARTITIONS=0"}, []string{"log.roll.ms=0"})
	if err == nil || !hasAll(err.Error(), "node.id (set in "+file, "FIRN_NUM_PARTITIONS", "log.roll.ms (set in an override)") {
		t.Fatal(err)
	}
}

func TestNoKeyIsIgnoredInSilence(t *testing.T) {
	for setting, want := range map[string]string{
		"log.retension.hours=1":                    "did you mean log.retention.hours?",
		"LOG.DIRS=/a":                              "did you mean log.dirs?",
		"retention.ms=1":                           "did you mean log.retention.ms?",
		"remote.storage.enable=false":              "did you mean log.remote.storage.enable?",
		"remote.log.storage.enable=false":          "is unknown",
		"remote.log.copy.disable=true":             "topics only",
		"replica.selector.class=x.Selector":        "runs no plugins",
		"inter.broker.listener.name=PEERS":         "names no listener",
		"num.replica.fetchers=4":                   "no meaning",
		"num.io.threads=8":                         "no meaning",
		"log.preallocate=true":                     "no effect",
		"add.partitions.to.txn.retry.backoff.ms=1": "no meaning",
		"group.streams.max.size=1":                 "no streams groups",
		"ssl.keystore.location=/k":                 "no effect",
		"max.connection.creation.rate=1":           "no quotas",
		"listener.name.a.max.connections=1":        "single listener",
		"remote.log.storage.system.enable=false":   "write log.remote.storage.enable=false",
		"log.local.retention.ms=-1":                "caps it",
		"advertised.listeners=PLAINTEXT://h:1":     "loopback only",
	} {
		key, _, _ := strings.Cut(setting, "=")
		warned(t, load(t, setting), key, want)
	}
	notWarned(t, load(t, "zzzz.qqqq=1"), "did you mean")
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	keys := "remote.storage.access.key=" + secret + "\nremote.storage.secret.key=" + secret + "\n"
	keys += "etcd.endpoints=embedded\netcd.username=u\netcd.password=" + secret + "\n"
	b, err := Load(writeFile(t, keys+"ssl.key.password="+secret+"\nremote.storage.secretkey="+secret), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, b.Store.SecretKey, secret)
	described, err := json.Marshal(b.DescribeBroker())
	if err != nil {
		t.Fatal(err)
	}
	shown := append([]string{string(described)}, b.Warnings...)

	for _, content := range []string{
		"remote.storage.url=s3://bucket\nremote.storage.secret.key=" + secret,
		"remote.storage.secret.key\n=" + secret,
		"etcd.password=" + secret,
		"remote.storage.secret.key=" + secret + "\xff",
		"remote.storage.url=s3://id:a/" + secret + "@bucket",
		"remote.storage.url=file:///b\nremote.storage.endpoint=http://id:" + secret + "@host",
		"etcd.endpoints=http://id:" + secret + "@host:2379\nremote.storage.url=s3://bucket",
	} {
		if _, err = Load(writeFile(t, content), nil, nil); err == nil {
			t.Fatalf("%q was accepted", content)
		}
		shown = append(shown, err.Error())
	}
	if _, err = Load("", nil, []string{secret}); err == nil {
		t.Fatal("an override with no key was accepted")
	}
	for _, text := range append(shown, err.Error()) {
		if strings.Contains(text, secret) {
			t.Errorf("the secret shows in %q", text)
		}
	}
}

func TestTopicSettingWithAUnitIsToldItsNumber(t *testing.T) {
	_, err := load(t).CheckTopic(nil, map[string]string{"segment.bytes": "128MiB"})
	if err == nil || !strings.Contains(err.Error(), "write segment.bytes=134217728") {
		t.Error(err)
	}
}

func TestLogDirsThatOverlapThroughALink(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("made", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"link": "made", "dangling": "unmade", "loop": "loop/x"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	for _, dirs := range []string{"made,link", "link/new,made", "made/new,link/new", "unmade,dangling", "dangling/new,unmade"} {
		if _, err := Load("", nil, []string{"log.dirs=" + dirs}); err == nil || !strings.Contains(err.Error(), "overlap through a symbolic link") {
			t.Errorf("%s: got %v", dirs, err)
		}
	}
	equal(t, len(load(t, "log.dirs=made/a,link/b,dangling,loop").Tier.Dirs), 4)
}
