// Package protocol is the broker's side of Kafka's wire protocol: which requests it takes, how
// they are framed, and how responses reach the socket. Message bodies are kmsg's, except the
// Fetch response, whose records must not be copied.
package protocol

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:generate go test -run TestManualListsExactlyTheTable -update .

// API is one kind of request that the broker takes.
type API struct {
	Key      int16
	Min, Max int16 // versions, inclusive

	// MaxFrame caps the request's size in bytes. Zero leaves only the listener's limit. For a
	// private request it is the only bound on what the frame decodes to.
	MaxFrame int

	// New returns an empty request to decode into.
	New func() kmsg.Request

	layout []field // nil for a private request
}

// Frame caps, by what a request can list. The least has room for strings of the greatest length.
const (
	listsNothing     = 128 << 10
	listsTopics      = 1 << 20
	listsPartitions  = 4 << 20
	listsAssignments = 16 << 20
	carriesRecords   = 0
)

// kafkaAPIs is kept by hand, because a version is a promise to honour its fields and kmsg runs
// ahead of that. Ranges start lower than Kafka 4's, for clients that guess a broker's release
// from one range and then send that release's versions of everything.
var kafkaAPIs = []API{
	// Produce 0 to 2 carry older record formats and must be refused, but librdkafka before 2.11
	// stops compressing unless they are listed.
	kafka(kmsg.Produce, 0, 13, carriesRecords),
	kafka(kmsg.Fetch, 4, 18, listsPartitions),
	kafka(kmsg.ListOffsets, 1, 10, listsPartitions), // 11 adds timestamp -6
	kafka(kmsg.Metadata, 0, 13, listsTopics),
	kafka(kmsg.OffsetCommit, 0, 10, listsPartitions),
	kafka(kmsg.OffsetFetch, 0, 10, listsPartitions),
	kafka(kmsg.FindCoordinator, 0, 6, listsTopics),
	kafka(kmsg.JoinGroup, 0, 9, listsPartitions),
	kafka(kmsg.Heartbeat, 0, 4, listsNothing),
	kafka(kmsg.LeaveGroup, 0, 5, listsTopics),
	kafka(kmsg.SyncGroup, 0, 5, listsAssignments),
	kafka(kmsg.DescribeGroups, 0, 6, listsTopics),
	kafka(kmsg.ListGroups, 0, 5, listsNothing),
	kafka(kmsg.SASLHandshake, 0, 1, listsNothing),
	kafka(kmsg.ApiVersions, 0, 4, listsNothing), // 5 adds a check of cluster and node id
	kafka(kmsg.CreateTopics, 0, 7, listsPartitions),
	kafka(kmsg.DeleteTopics, 0, 6, listsTopics),
	kafka(kmsg.DeleteRecords, 0, 2, listsPartitions),
	kafka(kmsg.InitProducerID, 0, 5, listsNothing), // 6 adds two-phase commit
	kafka(kmsg.OffsetForLeaderEpoch, 0, 4, listsPartitions),
	kafka(kmsg.AddPartitionsToTxn, 0, 5, listsPartitions),
	kafka(kmsg.AddOffsetsToTxn, 0, 4, listsNothing),
	kafka(kmsg.EndTxn, 0, 5, listsNothing),
	kafka(kmsg.WriteTxnMarkers, 0, 2, listsPartitions),
	kafka(kmsg.TxnOffsetCommit, 0, 6, listsPartitions),
	kafka(kmsg.DescribeACLs, 0, 3, listsNothing),
	kafka(kmsg.CreateACLs, 0, 3, listsPartitions),
	kafka(kmsg.DeleteACLs, 0, 3, listsTopics),
	kafka(kmsg.DescribeConfigs, 0, 4, listsTopics),
	kafka(kmsg.AlterConfigs, 0, 2, listsTopics),
	kafka(kmsg.AlterReplicaLogDirs, 0, 2, listsTopics),
	kafka(kmsg.DescribeLogDirs, 0, 5, listsTopics),
	kafka(kmsg.SASLAuthenticate, 0, 2, listsTopics), // the listener sets a lower cap
	kafka(kmsg.CreatePartitions, 0, 3, listsTopics),
	kafka(kmsg.DeleteGroups, 0, 3, listsTopics),
	kafka(kmsg.ElectLeaders, 0, 2, listsTopics),
	kafka(kmsg.IncrementalAlterConfigs, 0, 1, listsTopics),
	kafka(kmsg.AlterPartitionAssignments, 0, 1, listsPartitions),
	kafka(kmsg.ListPartitionReassignments, 0, 0, listsTopics),
	kafka(kmsg.OffsetDelete, 0, 0, listsTopics),
	kafka(kmsg.DescribeClientQuotas, 0, 1, listsNothing),
	kafka(kmsg.AlterClientQuotas, 0, 1, listsTopics),
	kafka(kmsg.DescribeUserSCRAMCredentials, 0, 0, listsTopics),
	kafka(kmsg.AlterUserSCRAMCredentials, 0, 0, listsTopics),
	kafka(kmsg.DescribeCluster, 0, 2, listsNothing),
	kafka(kmsg.DescribeProducers, 0, 0, listsTopics),
	kafka(kmsg.UnregisterBroker, 0, 0, listsNothing),
	kafka(kmsg.DescribeTransactions, 0, 0, listsTopics),
	kafka(kmsg.ListTransactions, 0, 2, listsTopics),
	kafka(kmsg.ConsumerGroupHeartbeat, 0, 1, listsTopics),
	kafka(kmsg.ConsumerGroupDescribe, 0, 1, listsTopics),
	kafka(kmsg.ListConfigResources, 0, 1, listsNothing),
	kafka(kmsg.DescribeTopicPartitions, 0, 0, listsTopics),
}

func kafka(key kmsg.Key, minVersion, maxVersion int16, maxFrame int) API {
	return API{Key: key.Int16(), Min: minVersion, Max: maxVersion, MaxFrame: maxFrame, New: key.Request, layout: layouts[key]}
}

// Table is the set of requests that a listener takes and advertises. It never changes.
type Table struct {
	apis []API
}

// NewTable returns the Kafka requests that Firn implements, and the given private ones.
func NewTable(private ...API) *Table {
	t := &Table{apis: slices.Clone(kafkaAPIs)}
	for _, api := range private {
		if _, taken := t.lookup(api.Key); taken {
			panic(fmt.Sprintf("protocol: request key %d is listed twice", api.Key))
		}
		t.apis = append(t.apis, api)
	}
	return t
}

// Versions is the table as an ApiVersions response lists it.
func (t *Table) Versions() []kmsg.ApiVersionsResponseApiKey {
	keys := make([]kmsg.ApiVersionsResponseApiKey, len(t.apis))
	for i, api := range t.apis {
		keys[i] = kmsg.ApiVersionsResponseApiKey{ApiKey: api.Key, MinVersion: api.Min, MaxVersion: api.Max}
	}
	return keys
}

func (t *Table) lookup(key int16) (API, bool) {
	for _, api := range t.apis {
		if api.Key == key {
			return api, true
		}
	}
	return API{}, false
}
