package config

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:generate go test -run TestReferenceIsCurrent -update .

const (
	minute = 60_000
	hour   = 60 * minute
	// never is the largest long, which Kafka's settings use for "no limit".
	never = "9223372036854775807"
)

// Why a setting is inert.
const (
	compactedOnly = "this version of Firn does not compact"
	oneDirOnly    = "Firn does not move replicas between a broker's log dirs"
	internalOnly  = "this version of Firn has no internal topics for groups or transactions"
	kafkaOnly     = "Firn does not handle its files as Kafka does"
)

type section struct {
	title    string
	settings []setting
}

// table holds every setting. Parsing, validation, DescribeConfigs and
// docs/settings.md all come from it.
var table = []section{
	{"Cluster", []setting{
		{broker: "node.id", kind: intFrom(0), def: "1", synonyms: []string{"broker.id"},
			doc: "The broker's id, unique in its cluster."},
		{broker: "broker.id", kind: intFrom(0),
			doc: "Another name for `node.id`. If both are set they must agree."},
		{broker: "broker.rack", kind: text,
			doc: "The broker's rack or zone. A partition's replicas are spread over racks, and clients are told of them."},
		{broker: "auto.create.topics.enable", kind: boolean, def: "true",
			doc: "Whether a client that asks for an unknown topic may create it by asking."},
		{broker: "delete.topic.enable", kind: boolean, def: "true",
			doc: "Whether topics may be deleted."},
		{broker: "num.partitions", kind: intFrom(1), def: "1",
			doc: "The partitions of a topic that is created without a number. Above 10000, the most that can be created at once, it stops the start."},
		{broker: "default.replication.factor", kind: shortFrom(1).as(kmsg.ConfigTypeInt), def: "1",
			doc: "The replicas of a topic that is created without a number."},
	}},
	{"etcd", []setting{
		{broker: "etcd.endpoints", kind: list, def: embedded,
			doc: "The client addresses of the etcd that holds the cluster's metadata: list every member, all as `http://host:port` or all as `https://host:port`. `embedded` runs etcd inside the broker, in `_etcd` in the first log dir, with no port open."},
		{broker: "etcd.prefix", kind: text, def: "/firn",
			doc: "The start of every etcd key. Clusters that share an etcd each need their own."},
		{broker: "etcd.tls.ca.file", kind: text,
			doc: "A PEM file of the authorities that may have signed etcd's certificates. The default is the system's."},
		{broker: "etcd.tls.cert.file", kind: text,
			doc: "A PEM file with the certificate that the broker shows to etcd. It is read again for each new connection."},
		{broker: "etcd.tls.key.file", kind: text,
			doc: "A PEM file with that certificate's private key, not encrypted."},
		{broker: "etcd.username", kind: text,
			doc: "The etcd user, who must be allowed to read and write under `etcd.prefix`."},
		{broker: "etcd.password", kind: text.as(kmsg.ConfigTypePassword), secret: true,
			doc: "That user's password."},
		{broker: "etcd.compaction.enable", kind: boolean, def: "true",
			doc: "Whether the controller compacts the history of an external etcd. Compaction covers all of etcd's keys, so turn it off for one that is shared with a program that needs history or compacts it itself."},
		{broker: "etcd.compaction.retention.ms", kind: longFrom(100), def: "300000",
			doc: "How much history that compaction leaves. A broker that was cut off for longer loads the whole state afresh."},
		{broker: "broker.session.timeout.ms", kind: intFrom(1), def: "3000",
			doc: "The length of the broker's etcd lease: a broker that is silent for this long counts as gone. Kafka's default is 9000."},
	}},
	{"Replication", []setting{
		{broker: "inter.broker.listener.name", kind: text,
			doc: "The listener on which brokers reach each other; the same name on every broker. The default is the one named `PLAINTEXT`, or else the first."},
		{broker: "security.inter.broker.protocol", kind: text, def: "PLAINTEXT",
			doc: "Kafka's other way to name that listener. Anything but `PLAINTEXT` stops the start."},
		{broker: "replica.lag.time.max.ms", kind: longFrom(1), def: "30000",
			doc: "A follower that has not caught up with its leader for this long leaves the ISR."},
		{broker: "replica.fetch.wait.max.ms", kind: intFrom(0), def: "500",
			doc: "How long a follower's fetch waits at the leader when there is nothing new. It is at most `replica.lag.time.max.ms` and `replica.socket.timeout.ms`."},
		{broker: "replica.fetch.max.bytes", kind: intFrom(0), def: "1048576",
			doc: "The most record bytes that a follower asks for from one partition at a time. A larger batch still comes."},
		{broker: "replica.fetch.response.max.bytes", kind: intFrom(0), def: "10485760",
			doc: "The most record bytes that a follower asks for in one fetch. A larger batch still comes."},
		{broker: "replica.socket.timeout.ms", kind: intFrom(1), def: "30000",
			doc: "How long a follower waits for its leader's answer before it connects again."},
		{broker: "replica.socket.receive.buffer.bytes", kind: intFrom(1).orMinusOne(), def: "-1",
			doc: "The receive buffer of a follower's connection. -1 lets the kernel size it to the link; Kafka's default is 65536."},
		{broker: "replica.selector.class", kind: text,
			doc: "With `" + rackAware + "`, a consumer that names its rack reads from an in-sync replica there. Any other class gets a warning."},
		{broker: "controlled.shutdown.enable", kind: boolean, def: "true",
			doc: "Whether a broker that is told to stop first hands its partitions to other leaders."},
		{broker: "auto.leader.rebalance.enable", kind: boolean, def: "true",
			doc: "Whether the controller gives each partition back to its first replica, once that is in sync."},
		{broker: "leader.imbalance.check.interval.seconds", kind: longFrom(1), def: "300",
			doc: "How often it does so."},
	}},
	{"Throttles", []setting{
		{broker: "leader.replication.throttled.rate", kind: longFrom(0), def: never, live: true,
			doc: "The bytes a second that the broker sends, as a leader, for throttled replicas. A follower in the ISR is never held back."},
		{broker: "follower.replication.throttled.rate", kind: longFrom(0), def: never, live: true,
			doc: "The bytes a second that the broker fetches for its throttled replicas. One that is in the ISR is never held back."},
		{topic: "leader.replication.throttled.replicas", kind: replicaList,
			doc: "The replicas that are throttled while they lead."},
		{topic: "follower.replication.throttled.replicas", kind: replicaList,
			doc: "The replicas that are throttled while they follow."},
	}},
	{"Network", []setting{
		{broker: "listeners", kind: list, def: "PLAINTEXT://127.0.0.1:9092",
			doc: "Where the broker accepts clients, as `NAME://host:port`. Unlike Kafka's, the default is loopback only."},
		{broker: "advertised.listeners", kind: list,
			doc: "The address that clients are told to use for each listener, if it is not the one in `listeners`."},
		{broker: "listener.security.protocol.map", kind: list.as(kmsg.ConfigTypeString),
			def: "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
			doc: "The protocol of each listener name, as `NAME:PROTOCOL`. A listener in use must be `PLAINTEXT`."},
		{broker: "http.listener", kind: text, def: "127.0.0.1:9680",
			doc: "The `host:port` of `/metrics`, `/healthz` and `/readyz`. Empty turns HTTP off."},
		{broker: "socket.request.max.bytes", kind: intFrom(1), def: "104857600",
			doc: "The largest request. A larger one closes its connection."},
		{broker: "queued.max.request.bytes", kind: longFrom(-1), def: "134217728",
			doc: "The memory for requests in progress, over all connections; a connection waits for its share. It is at least `socket.request.max.bytes`, and the default rises to that. 0 or -1, Kafka's default, sets no limit."},
		{broker: "connections.max.idle.ms", kind: longFrom(1).orMinusOne(), def: "600000",
			doc: "How long a silent connection stays open. -1 sets no limit."},
		{broker: "socket.send.buffer.bytes", kind: intFrom(1).orMinusOne(), def: "-1",
			doc: "A connection's send buffer. -1 lets the kernel size it to the link; Kafka's default is 102400."},
		{broker: "socket.receive.buffer.bytes", kind: intFrom(1).orMinusOne(), def: "-1",
			doc: "A connection's receive buffer. -1 lets the kernel size it to the link; Kafka's default is 102400."},
		{broker: "fetch.max.bytes", kind: intFrom(1024), def: "57671680",
			doc: "The most record bytes in one fetch response. Its first batch is sent whatever its size."},
		{broker: "max.incremental.fetch.session.cache.slots", kind: intFrom(0), def: "1000",
			doc: "How many fetch sessions the broker keeps."},
		{broker: "max.request.partition.size.limit", kind: intFrom(1), def: "2000",
			doc: "The most partitions in one page of a DescribeTopicPartitions response."},
	}},
	{"Disks", []setting{
		{broker: "log.dirs", kind: list, def: "./firn-data", synonyms: []string{"log.dir"},
			doc: "The directories of the hot tier, usually one a disk. The first holds `_etcd` and `_bucket`, if they are in use, and must stay first. A relative path starts at the working directory. Open segment files take at most half of `ulimit -n`, over all dirs."},
		{broker: "log.dir", kind: list,
			doc: "Another name for `log.dirs`."},
		{broker: "log.dirs.evict.percent", kind: between(0, 100), def: "90",
			doc: "On a disk fuller than this, or near `log.dirs.min.free.bytes`, uploaded segments are evicted early, oldest first."},
		{broker: "log.dirs.min.free.bytes", kind: longFrom(0), def: "1073741824",
			doc: "With less than this free on a disk, produce to it gets a retriable error. The rest is kept for metadata."},
		{broker: "log.retention.check.interval.ms", kind: longFrom(1), def: "10000",
			doc: "How often the limits that depend on time are checked. An upload follows a roll, and eviction an upload, at once. Kafka's default is 300000."},
		{broker: "producer.id.expiration.ms", kind: intFrom(1), def: "86400000",
			doc: "How long a partition remembers an idempotent producer that has stopped writing."},
	}},
	{"Bucket", []setting{
		{broker: "remote.storage.url", kind: text,
			doc: "The cold tier: `s3://bucket/prefix`, `minio://bucket/prefix` or `file:///dir`. With embedded etcd the default is `_bucket` in the first log dir, which shares its disk; with external etcd there is none."},
		{broker: "remote.storage.create.bucket", kind: boolean, def: "false",
			doc: "Whether to create the bucket if it does not exist."},
		{broker: "remote.storage.endpoint", kind: text,
			doc: "The store's address, such as `http://127.0.0.1:9000`, in place of the driver's."},
		{broker: "remote.storage.path.style", kind: boolean,
			doc: "Whether the bucket's name goes in the path and not in the host name. The default is true when an endpoint is set."},
		{broker: "remote.storage.region", kind: text,
			doc: "The bucket's region. The default is the driver's, else `us-east-1`."},
		{broker: "remote.storage.access.key", kind: text.as(kmsg.ConfigTypePassword), secret: true,
			doc: "The id of the key for the store. Without one, the driver looks for credentials in its usual places."},
		{broker: "remote.storage.secret.key", kind: text.as(kmsg.ConfigTypePassword), secret: true,
			doc: "The secret of that key."},
		{broker: "remote.storage.stall.timeout.ms", kind: longFrom(1), def: "10000",
			doc: "A store call that moves no bytes for this long is cancelled and retried."},
		{broker: "remote.storage.cache.bytes", kind: longFrom(1 << 20), def: "268435456",
			doc: "All the memory for cold blocks, read-ahead included."},
		{broker: "remote.storage.delete.delay.ms", kind: longFrom(0), def: "60000",
			doc: "How long a dropped or orphaned object stays in the bucket, for the readers that are in it."},
	}},
	{"Retention and tiering", []setting{
		{topic: "retention.ms", broker: "log.retention.ms", kind: longFrom(-1),
			synonyms: []string{"log.retention.minutes", "log.retention.hours"},
			doc:      "A segment is deleted from both tiers once its newest record is this old. -1 sets no limit."},
		{broker: "log.retention.minutes", kind: intFrom(-1), millis: minute,
			doc: "`log.retention.ms` in minutes."},
		{broker: "log.retention.hours", kind: intFrom(-1), millis: hour, def: "168",
			doc: "`log.retention.ms` in hours."},
		{topic: "retention.bytes", broker: "log.retention.bytes", kind: longFrom(math.MinInt64), def: "-1",
			doc: "A partition's oldest segment is deleted from both tiers when the rest hold at least this much. A negative size sets no limit."},
		{topic: "local.retention.ms", broker: "log.local.retention.ms", kind: longFrom(-2), def: "-2",
			doc: "An uploaded segment leaves the disk once its newest record is this old. -2 follows `retention.ms`; -1 sets no limit."},
		{topic: "local.retention.bytes", broker: "log.local.retention.bytes", kind: longFrom(-2), def: "-2",
			doc: "A partition's oldest uploaded segment leaves the disk when the other local ones hold at least this much. -2 follows `retention.bytes`; -1 sets no limit."},
		{topic: "cleanup.policy", broker: "log.cleanup.policy", kind: cleanupPolicy, def: "delete",
			doc: "`delete` applies `retention.ms` and `retention.bytes`; empty keeps every record. `compact` is refused."},
		{topic: "remote.storage.enable", broker: "log.remote.storage.enable", kind: boolean, def: "true",
			doc: "Whether closed segments are uploaded to the bucket. Kafka's default is false."},
		{topic: "remote.log.copy.disable", kind: boolean, def: "false",
			doc: "Stops a tiered topic's uploads. What the bucket holds stays readable until it expires."},
		{topic: "remote.log.delete.on.disable", kind: boolean, def: "false",
			doc: "Deletes the topic's records from the bucket while `remote.storage.enable` is false. Turning tiering off requires it."},
	}},
	{"Segments", []setting{
		{topic: "segment.bytes", broker: "log.segment.bytes", kind: intFrom(1 << 20), def: "1073741824",
			doc: "A segment rolls before it would pass this size."},
		{topic: "segment.ms", broker: "log.roll.ms", kind: longFrom(1), synonyms: []string{"log.roll.hours"},
			doc: "A segment rolls at this age, even if nothing more is written."},
		{broker: "log.roll.hours", kind: intFrom(1), millis: hour, def: "168",
			doc: "`log.roll.ms` in hours."},
		{topic: "segment.jitter.ms", broker: "log.roll.jitter.ms", kind: longFrom(0), synonyms: []string{"log.roll.jitter.hours"},
			doc: "Each segment rolls early by a random time up to this, so that partitions do not all roll at once."},
		{broker: "log.roll.jitter.hours", kind: intFrom(0), millis: hour, def: "0",
			doc: "`log.roll.jitter.ms` in hours."},
		{topic: "segment.index.bytes", broker: "log.index.size.max.bytes", kind: intFrom(4), def: "10485760",
			doc: "A segment rolls when its offset or time index reaches this size."},
		{topic: "index.interval.bytes", broker: "log.index.interval.bytes", kind: intFrom(0), def: "4096",
			doc: "The log bytes between two index entries."},
	}},
	{"Durability", []setting{
		{topic: "flush.messages", broker: "log.flush.interval.messages", kind: longFrom(1), def: never,
			doc: "A partition is synced to disk once this many records are unsynced. With 1, every record is synced before it is acknowledged."},
		{topic: "flush.ms", broker: "log.flush.interval.ms", kind: longFrom(0), synonyms: []string{"log.flush.scheduler.interval.ms"},
			doc: "A partition is synced to disk once a record has been unsynced for this long."},
		{broker: "log.flush.scheduler.interval.ms", kind: longFrom(0), def: never,
			doc: "Another name for `log.flush.interval.ms`."},
		{topic: "min.insync.replicas", broker: "min.insync.replicas", kind: intFrom(1), def: "1",
			doc: "The in-sync replicas that a write with `acks=all` needs. A number above the replication factor counts as that factor."},
		{topic: "unclean.leader.election.enable", broker: "unclean.leader.election.enable", kind: boolean, def: "false",
			doc: "Whether a replica that may lack acknowledged records can lead when no other is left."},
	}},
	{"Records", []setting{
		{topic: "max.message.bytes", broker: "message.max.bytes", kind: intFrom(0), def: "1048588",
			doc: "The largest record batch, after compression."},
		{topic: "max.decompressed.message.bytes", broker: "max.decompressed.message.bytes", kind: between(1, 2147483639), def: "2147483639",
			doc: "The largest record in a compressed batch, after decompression. Whatever this says, Firn also refuses a batch that expands to more than 64 MiB and 32 times its size."},
		{topic: "compression.type", broker: "compression.type", def: "producer",
			kind: oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
			doc:  "The codec in which batches are stored. `producer` keeps them as they were sent."},
		{topic: "compression.gzip.level", broker: "compression.gzip.level", kind: between(1, 9).orMinusOne(), def: "-1",
			doc: "The level at which the broker recompresses to gzip. -1 is the codec's own default."},
		{topic: "compression.lz4.level", broker: "compression.lz4.level", kind: between(1, 17), def: "9",
			doc: "The level at which the broker recompresses to lz4."},
		{topic: "compression.zstd.level", broker: "compression.zstd.level", kind: between(-131072, 22), def: "3",
			doc: "The level at which the broker recompresses to zstd."},
		{topic: "message.timestamp.type", broker: "log.message.timestamp.type", kind: oneOf("CreateTime", "LogAppendTime"), def: "CreateTime",
			doc: "Whether a record carries the producer's time or the broker's."},
		{topic: "message.timestamp.before.max.ms", broker: "log.message.timestamp.before.max.ms", kind: longFrom(0), def: never,
			doc: "How far behind the broker's clock a record's `CreateTime` may be."},
		{topic: "message.timestamp.after.max.ms", broker: "log.message.timestamp.after.max.ms", kind: longFrom(0), def: "3600000",
			doc: "How far ahead of the broker's clock a record's `CreateTime` may be."},
	}},
	{"Refused unless at the default", []setting{
		{topic: "remote.copy.lag.ms", def: "0",
			kind: longFrom(-1).only("Firn uploads a segment as soon as it closes", "0"),
			doc:  "Kafka can delay an upload by time. Firn uploads a segment as soon as it closes."},
		{topic: "remote.copy.lag.bytes", def: "-1",
			kind: longFrom(-1).only("Firn uploads a segment as soon as it closes", "-1", "0"),
			doc:  "Kafka can delay an upload by size. Firn uploads a segment as soon as it closes."},
		{topic: "errors.deadletterqueue.group.enable", def: "false",
			kind: boolean.only("Firn has no share groups", "false"),
			doc:  "Kafka's share groups can send failed records to a topic. Firn has no share groups."},
	}},
	{"Stored and described only", []setting{
		{topic: "preallocate", broker: "log.preallocate", kind: boolean, def: "false", inert: kafkaOnly,
			doc: "Whether a new segment's file starts at its full size."},
		{topic: "file.delete.delay.ms", broker: "log.segment.delete.delay.ms", kind: longFrom(0), def: "60000", inert: kafkaOnly,
			doc: "How long a deleted segment's file stays on disk."},
		{topic: "delete.retention.ms", broker: "log.cleaner.delete.retention.ms", kind: longFrom(0), def: "86400000", inert: compactedOnly,
			doc: "How long compaction keeps a tombstone."},
		{topic: "min.compaction.lag.ms", broker: "log.cleaner.min.compaction.lag.ms", kind: longFrom(0), def: "0", inert: compactedOnly,
			doc: "The age below which a record is not compacted."},
		{topic: "max.compaction.lag.ms", broker: "log.cleaner.max.compaction.lag.ms", kind: longFrom(1), def: never, inert: compactedOnly,
			doc: "The age at which a record is due for compaction."},
		{topic: "min.cleanable.dirty.ratio", broker: "log.cleaner.min.cleanable.ratio", kind: ratio, def: "0.5", inert: compactedOnly,
			doc: "The uncompacted share of a log at which compaction starts."},
		{broker: "replica.alter.log.dirs.io.max.bytes.per.second", kind: longFrom(0), def: never, live: true, inert: oneDirOnly,
			doc: "The throttle on moves between log dirs, which `kafka-reassign-partitions` clears along with the other two."},
		{broker: "offsets.topic.replication.factor", kind: shortFrom(1), def: "3", inert: internalOnly,
			doc: "The replicas of `__consumer_offsets`. With embedded etcd the default is 1."},
		{broker: "transaction.state.log.replication.factor", kind: shortFrom(1), def: "3", inert: internalOnly,
			doc: "The replicas of `__transaction_state`. With embedded etcd the default is 1."},
		{broker: "transaction.state.log.min.isr", kind: intFrom(1), def: "2", inert: internalOnly,
			doc: "The minimum ISR of `__transaction_state`. With embedded etcd the default is 1."},
	}},
}

var (
	brokerSettings = index(func(s *setting) string { return s.broker })
	topicSettings  = index(func(s *setting) string { return s.topic })
)

func index(nameOf func(*setting) string) map[string]*setting {
	byName := map[string]*setting{}
	for _, sec := range table {
		for i := range sec.settings {
			if s := &sec.settings[i]; nameOf(s) != "" {
				byName[nameOf(s)] = s
			}
		}
	}
	return byName
}
