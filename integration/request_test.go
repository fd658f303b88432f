package integration

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol"
)

// wireScripts are conversations with a broker, by name. Each states the answers
// that it expects, and the same scripts run against Firn and Apache Kafka.
type wireScripts map[string]func(*wire)

var requestScripts = wireScripts{
	"ApiVersions":                  (*wire).checkAPIVersions,
	"Metadata":                     (*wire).checkMetadata,
	"Metadata creates topics":      (*wire).checkAutoCreation,
	"DescribeCluster":              (*wire).checkDescribeCluster,
	"DescribeLogDirs":              (*wire).checkDescribeLogDirs,
	"FindCoordinator":              (*wire).checkFindCoordinator,
	"OffsetCommit":                 (*wire).checkOffsetCommit,
	"OffsetFetch":                  (*wire).checkOffsetFetch,
	"OffsetDelete":                 (*wire).checkOffsetDelete,
	"ListGroups and DeleteGroups":  (*wire).checkListAndDeleteGroups,
	"Produce":                      (*wire).checkProduce,
	"Produce refusals":             (*wire).checkProduceRefusals,
	"Produce pipelined":            (*wire).checkPipelining,
	"InitProducerId":               (*wire).checkInitProducerID,
	"idempotence":                  (*wire).checkIdempotence,
	"bad batches":                  (*wire).checkBadBatches,
	"bad frames":                   (*wire).checkBadFrames,
	"illegal names":                (*wire).checkIllegalNames,
	"compression.type":             (*wire).checkCompressionType,
	"max.message.bytes":            (*wire).checkMaxMessageBytes,
	"CreateTime":                   (*wire).checkCreateTime,
	"LogAppendTime":                (*wire).checkLogAppendTime,
	"Fetch":                        (*wire).checkFetch,
	"Fetch limits":                 (*wire).checkFetchLimits,
	"Fetch long poll":              (*wire).checkLongPoll,
	"Fetch sessions":               (*wire).checkFetchSessions,
	"Fetch by topic id":            (*wire).checkFetchByID,
	"ListOffsets":                  (*wire).checkListOffsets,
	"OffsetForLeaderEpoch":         (*wire).checkEpochEnds,
	"DeleteRecords":                (*wire).checkDeleteRecords,
	"CreateTopics":                 (*wire).checkCreateTopics,
	"CreateTopics refusals":        (*wire).checkCreateTopicsRefusals,
	"CreatePartitions":             (*wire).checkCreatePartitions,
	"DeleteTopics":                 (*wire).checkDeleteTopics,
	"DescribeConfigs":              (*wire).checkDescribeConfigs,
	"AlterConfigs":                 (*wire).checkAlterConfigs,
	"IncrementalAlterConfigs":      (*wire).checkIncrementalAlterConfigs,
	"both ways to alter, refusals": (*wire).checkAlterRefusals,
	"live settings":                (*wire).checkLiveSettings,
	"a group's own settings":       (*wire).checkGroupSettings,
	"ElectLeaders":                 (*wire).checkElectLeaders,
	"reassignments":                (*wire).checkReassignments,
	"AlterReplicaLogDirs":          (*wire).checkAlterReplicaLogDirs,
	"UnregisterBroker":             (*wire).checkUnregisterBroker,
	"DescribeTopicPartitions":      (*wire).checkDescribeTopicPartitions,
	"consumer protocol":            (*wire).checkConsumerGroup,
	"consumer protocol, static":    (*wire).checkStaticConsumer,
	"a classic group's life":       (*wire).checkClassicLife,
	"classic static members":       (*wire).checkClassicStaticMembers,
	"classic refusals":             (*wire).checkClassicRefusals,

	"transaction.version":        (*wire).checkTransactionFeature,
	"a transactional id's lives": (*wire).checkTransactionalInit,
	"AddPartitionsToTxn":         (*wire).checkAddPartitions,
	"Produce in a transaction":   (*wire).checkTransactionalProduce,
	"EndTxn":                     (*wire).checkOlderEnd,
	"EndTxn with a new epoch":    (*wire).checkNewerEnd,
	"TxnOffsetCommit":            (*wire).checkTxnOffsetCommit,
	"TxnOffsetCommit of members": (*wire).checkTxnOffsetCommitOfMembers,
	"WriteTxnMarkers":            (*wire).checkWriteTxnMarkers,
	"DescribeProducers":          (*wire).checkDescribeProducers,
	"DescribeTransactions":       (*wire).checkDescribeTransactions,
	"ListTransactions":           (*wire).checkListTransactions,
	"transactions unverified":    (*wire).checkVerificationSetting,
	"transactions fenced":        inBothFlows((*wire).checkFencing),
	"transactions timed out":     inBothFlows((*wire).checkTransactionTimeout),
	"read_committed":             inBothFlows((*wire).checkReadCommitted),
	"stable offsets":             inBothFlows((*wire).checkStableOffsets),

	"security: SASL":   (*wire).checkSASLWithoutAMechanism,
	"security: ACLs":   (*wire).checkACLsWithoutAnAuthorizer,
	"security: quotas": (*wire).checkClientQuotas,
	"security: users":  (*wire).checkScramCredentials,
}

// run plays the scripts to Firn. The full form plays them to Kafka too, which
// shows that what they expect is what Kafka does.
func (scripts wireScripts) run(t *testing.T, settings harness.Settings, after ...func(*wire)) {
	t.Parallel()
	play := func(t *testing.T, server *wireServer) {
		ran := 0
		for _, name := range slices.Sorted(maps.Keys(scripts)) {
			t.Run(name, func(t *testing.T) { ran++; scripts[name](server.dial(t)) })
		}
		if ran == len(scripts) { // and not just those that -run picks
			for _, check := range after {
				check(server.dial(t))
			}
		}
	}
	t.Run("firn", func(t *testing.T) { play(t, &wireServer{addr: harness.StartBroker(t, settings).Addr}) })
	if harness.Full() {
		t.Run("kafka", func(t *testing.T) { play(t, &wireServer{addr: harness.StartKafka(t, settings).Addr, kafka: true}) })
	}
}

func TestKafkaToolBrokerAndFirnAnswerRequestsAlike(t *testing.T) {
	prompt := harness.Settings{
		"group.initial.rebalance.delay.ms": "0", "group.consumer.assignment.interval.ms": "0",
		"transaction.state.log.num.partitions": "1", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "50",
	}
	requestScripts.run(t, prompt, (*wire).checkEveryVersionWasAnswered)
}

func (w *wire) checkEveryVersionWasAnswered() {
	for _, api := range protocol.NewTable().Versions() {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if _, ok := w.answered.Load(wireVersion{api.ApiKey, version}); !ok && !w.kafka {
				w.t.Errorf("no script had an answer to %s version %d", kmsg.NameForKey(api.ApiKey), version)
			}
		}
	}
}
