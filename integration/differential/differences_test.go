package differential

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// The differences that a generator must provoke on purpose.
const (
	oldProduce       = "Produce 0-2"
	kafkaFails       = "A request that Kafka fails on"
	abortingInit     = "InitProducerId while a transaction is open"
	staleInit        = "InitProducerId with a stale epoch while a transaction is open"
	skippingOffsets  = "Uncompressed records whose offsets skip or repeat"
	deletedMatch     = "ListOffsets by time, or -3, whose match lies below the log start"
	retriedBatch     = "The append time of a retried batch under `CreateTime`"
	creatingMetadata = "Metadata that creates a topic"
	namesBesideIDs   = "Metadata with both names and ids"
	dryRunID         = "The topic id from a CreateTopics that only validates"
	collidingNames   = "Creating `a.b` and `a_b` in one request"
	clusterMinISR    = "The cluster-wide `min.insync.replicas`"
	twoFaults        = "An illegal name together with a bad setting"
	replicaOffsets   = "ListOffsets with a replica's id, under an authorizer"
	falseRetry       = "EndTxn 5 from the epoch before, if that epoch did not end the last transaction"
	letterCase       = "A setting's value in another letter case, such as `GZIP`"

	otherQuotas       = "Quotas on request time, controller mutations and new connections"
	uselessCredential = "A SCRAM credential with no salt, or with a salted password of the wrong length"
)

// A difference allows one kind of mismatch.
type difference struct {
	name string // the case, as docs/compatibility.md words it
	keys []kmsg.Key
	// Patterns for the whole of the mismatch's path and of its two values.
	path, firn, kafka string
	provoked          bool // only where the generator has said so
	guarded           bool // only the histories with an authorizer come upon it
}

const (
	anything  = `.*`
	errorCode = `.*\.ErrorCode`
)

var differences = []difference{
	{name: oldProduce, provoked: true, keys: on(kmsg.Produce), path: ``, firn: `\{.*\}|closed`, kafka: closed},
	{name: kafkaFails, provoked: true, keys: on(kmsg.Produce, kmsg.Fetch, kmsg.Metadata, kmsg.DescribeTopicPartitions, kmsg.IncrementalAlterConfigs, kmsg.OffsetFetch),
		path: errorCode, firn: anything, kafka: `UNKNOWN_SERVER_ERROR`},
	{name: kafkaFails, provoked: true, keys: on(kmsg.Metadata), path: `\.(Brokers.*|ClusterID|ControllerID)`, firn: anything, kafka: `absent|null|-1`},
	{name: skippingOffsets, provoked: true, keys: on(kmsg.Produce), path: errorCode, firn: `INVALID_RECORD`, kafka: noErr},
	{name: deletedMatch, provoked: true, keys: on(kmsg.ListOffsets), path: `.*\.(Offset|Timestamp|LeaderEpoch)`, firn: `\d+`, kafka: anything},
	{name: retriedBatch, provoked: true, keys: on(kmsg.Produce), path: `.*\.LogAppendTime`, firn: `-1`, kafka: `\d+`},
	{name: "A leader hint that would name the answering broker", keys: on(kmsg.Fetch), path: `\.Brokers\[\d\]|.*\.CurrentLeader\.\w+`, firn: `absent|-1`, kafka: anything},
	{name: "The aborted transactions of a fetch that has room for no batch", keys: on(kmsg.Fetch), path: `.*\.AbortedTransactions`, firn: `\[\]`, kafka: absent},

	{name: "Leader epochs after reassignments", keys: on(kmsg.DescribeTopicPartitions), path: `\.Topics\[(moving|moved)\].*\.LeaderEpoch`, firn: `\d+`, kafka: `\d+`},
	{name: "`allow_replication_factor_change` in the answer to an empty reassignment", keys: on(kmsg.AlterPartitionAssignments),
		path: `\.AllowReplicationFactorChange`, firn: `false`, kafka: `true`},
	{name: creatingMetadata, provoked: true, keys: on(kmsg.Metadata), path: errorCode, firn: noErr, kafka: `UNKNOWN_TOPIC_OR_PARTITION`},
	{name: namesBesideIDs, provoked: true, keys: on(kmsg.Metadata), path: `\.Topics\[orders\]`, firn: anything, kafka: absent},
	{name: dryRunID, provoked: true, keys: on(kmsg.CreateTopics), path: `.*\.TopicID`, firn: `""`, kafka: anything},
	{name: collidingNames, provoked: true, keys: on(kmsg.CreateTopics), path: errorCode, firn: `INVALID_TOPIC_EXCEPTION`, kafka: noErr},
	{name: "The requests, versions and features in ApiVersions", keys: on(kmsg.ApiVersions), path: `\.(ApiKeys|\w+Features).*`, firn: anything, kafka: anything},
	{name: "The size of a tiered or internal partition in DescribeLogDirs", keys: on(kmsg.DescribeLogDirs),
		path: `.*\[(orders|events|ledger|watched|accounts|__consumer_offsets|__transaction_state)\].*\.Size`, firn: `\d+`, kafka: `\d+`},

	{name: replicaOffsets, provoked: true, guarded: true, keys: on(kmsg.ListOffsets), path: errorCode, firn: anything, kafka: `TOPIC_AUTHORIZATION_FAILED`},
	{name: "Empty entries in an answer of `CLUSTER_AUTHORIZATION_FAILED`", guarded: true, keys: on(kmsg.WriteTxnMarkers, kmsg.ListPartitionReassignments),
		path: `\.(Markers|Topics)\[[^]]*\]'*`, firn: absent, kafka: `\{ProducerID:\d+\}|.* Replicas:null\}.*`},

	{name: kafkaFails, provoked: true, guarded: true, keys: on(kmsg.CreateACLs), path: errorCode + `|`, firn: `.*INVALID_REQUEST.*`, kafka: `UNKNOWN_SERVER_ERROR|closed`},
	{name: otherQuotas, provoked: true, guarded: true, keys: on(kmsg.AlterClientQuotas), path: errorCode, firn: `INVALID_REQUEST`, kafka: noErr},
	{name: uselessCredential, provoked: true, guarded: true, keys: on(kmsg.AlterUserSCRAMCredentials), path: errorCode, firn: `UNACCEPTABLE_CREDENTIAL`, kafka: noErr},

	{name: abortingInit, provoked: true, keys: on(kmsg.InitProducerID), path: errorCode, firn: noErr, kafka: `CONCURRENT_TRANSACTIONS`},
	{name: falseRetry, provoked: true, guarded: true, keys: on(kmsg.EndTxn), path: errorCode, firn: `PRODUCER_FENCED`, kafka: `NONE|INVALID_TXN_STATE`},
	{name: staleInit, provoked: true, keys: on(kmsg.InitProducerID), path: errorCode, firn: `PRODUCER_FENCED`, kafka: `CONCURRENT_TRANSACTIONS`},

	{name: letterCase, provoked: true, keys: on(kmsg.CreateTopics), path: errorCode, firn: noErr, kafka: `INVALID_CONFIG`},
	{name: "The default of `remote.storage.enable`", keys: describers, path: `.*Configs\[remote.storage.enable\]\.Value`, firn: `"true"`, kafka: `"false"`},
	{name: clusterMinISR, provoked: true, keys: on(kmsg.CreateTopics), path: `.*Configs\[min.insync.replicas\]\.Source`, firn: `4`, kafka: `3`},
	{name: twoFaults, provoked: true, keys: on(kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs), path: errorCode, firn: `INVALID_TOPIC_EXCEPTION|INVALID_REQUEST`, kafka: `INVALID_REQUEST|INVALID_CONFIG`},
	{name: "The values of brokers' settings for addresses, buffers and timers", keys: on(kmsg.DescribeConfigs), firn: anything, kafka: anything,
		path: `\.Resources\[BROKER \d\]\.Configs\[(broker.id|broker.session.timeout.ms|log.dir|listeners|listener.security.protocol.map|queued.max.request.bytes|.*socket.*.buffer.bytes|log.retention.check.interval.ms|group.coordinator.rebalance.protocols)\].*`},
	{name: "Broker loggers and client metrics as resources", guarded: true, keys: on(kmsg.ListConfigResources), path: `\.ConfigResources\[\d 8\]`, firn: absent, kafka: anything},
	{name: "How brokers describe their settings for TLS and SASL", keys: on(kmsg.DescribeConfigs), firn: anything, kafka: anything,
		path: `\.Resources\[BROKER \d\]\.Configs\[(ssl\.[^]]*|sasl\.[^]]*|config.providers|principal.builder.class)\]\.(ReadOnly|Value|ConfigSynonyms.*)`},
	{name: "A broker's setting that is unset and has a synonym, such as `log.retention.ms`", keys: on(kmsg.DescribeConfigs),
		path: `\.Resources\[BROKER \d\]\.Configs\[log.(retention|roll|roll.jitter|flush.interval).ms\]\.Value`, firn: `"\d+"`, kafka: null},
	{name: "The spelling of a value that was set, such as `+3` or `1e-1`", keys: describers, path: `.*\.Value`,
		firn: anything, kafka: `"([01]\.0|1e-1|\+3| 5 |FALSE|delete, compact|delete,delete)"`},
	{name: "The synonyms of a default", keys: on(kmsg.DescribeConfigs), path: `.*\.ConfigSynonyms\[\d\]`, firn: `.*Source:DEFAULT_CONFIG.*`, kafka: absent},
	{name: "The synonyms of a default", keys: on(kmsg.DescribeConfigs), path: `.*\[remote.copy.lag.\w+\]\.ConfigSynonyms\[0\]\.Name`, firn: anything, kafka: anything},
	{name: "Settings of brokers and groups that only one has", keys: on(kmsg.DescribeConfigs), path: `\.Resources\[(BROKER \d|GROUP.*)\]\.Configs\[[^]]*\]`, firn: absent, kafka: anything},
	{name: "Settings of brokers and groups that only one has", keys: on(kmsg.DescribeConfigs), path: `\.Resources\[BROKER \d\]\.Configs\[[^]]*\]`, firn: anything, kafka: absent},
}

var describers = on(kmsg.CreateTopics, kmsg.DescribeConfigs)

func TestEveryAllowedDifferenceIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	harness.Check(t, err)
	for _, d := range differences {
		if !strings.Contains(string(page), "\n| "+d.name+" |") {
			t.Errorf("docs/compatibility.md has no row for %q", d.name)
		}
	}
}

func on(keys ...kmsg.Key) []kmsg.Key { return keys }

func (d difference) covers(x *exchange, m mismatch) bool {
	return slices.Contains(d.keys, kmsg.Key(x.req.Key())) && (!d.provoked || slices.Contains(x.cases, d.name)) &&
		matches(d.path, m.path) && matches(d.firn, m.firn) && matches(d.kafka, m.kafka)
}

var patterns = map[string]*regexp.Regexp{}

func matches(pattern, text string) bool {
	if patterns[pattern] == nil {
		patterns[pattern] = regexp.MustCompile(`^(?:` + pattern + `)$`)
	}
	return patterns[pattern].MatchString(text)
}
