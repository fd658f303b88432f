package security

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	initialized = (*scene).initProducer
	begun       = steps(initialized, (*scene).addPartition)

	transacts = onTransactionalID(opWrite)
)

var transactionCases = []aclCase{
	{key: kmsg.FindCoordinator, how: "of a transaction", from: 1, needs: []need{onTransactionalID(opDescribe)}, reveals: theText("127.0.0.1"),
		request: func(s *scene) kmsg.Request {
			return &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: s.transactionalID, CoordinatorKeys: []string{s.transactionalID}}
		}},
	{key: kmsg.InitProducerID, how: "for transactions", needs: []need{transacts}, request: initTransactions, changes: true},
	{key: kmsg.InitProducerID, how: "by a topic's ACL", needs: []need{onTopic(opWrite).orElse(kerr.ClusterAuthorizationFailed)},
		instead: []need{onCluster(opIdempotentWrite)}, request: bare(kmsg.InitProducerID)},
	{key: kmsg.InitProducerID, how: "by the cluster's ACL", needs: []need{onCluster(opIdempotentWrite)},
		instead: []need{onTopic(opWrite)}, request: bare(kmsg.InitProducerID)},

	{key: kmsg.AddPartitionsToTxn, below: 4, needs: []need{transacts, onTopic(opWrite)}, prepare: initialized, request: addPartitions, changes: true},
	{key: kmsg.AddPartitionsToTxn, how: "as a leader", from: 4, needs: []need{onCluster(opClusterAction)}, prepare: initialized, request: addPartitions, changes: true},
	{key: kmsg.Produce, how: "in a transaction", from: 3, needs: []need{transacts, onTopic(opWrite)}, prepare: begun, request: produce, changes: true},
	{key: kmsg.AddOffsetsToTxn, needs: []need{transacts, onGroup(opRead)}, prepare: initialized, request: addOffsets, changes: true},
	{key: kmsg.TxnOffsetCommit, needs: []need{transacts, onGroup(opRead), onTopic(opRead)}, prepare: steps(initialized, (*scene).addGroup), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.TxnOffsetCommitRequest{
				TransactionalID: s.transactionalID, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Group: s.group, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
			}
		}},
	{key: kmsg.EndTxn, needs: []need{transacts}, prepare: begun, changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.EndTxnRequest{TransactionalID: s.transactionalID, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch}
		}},
	{key: kmsg.WriteTxnMarkers, how: "as a coordinator", needs: []need{onCluster(opClusterAction)}, instead: []need{onCluster(opAlter)},
		prepare: steps(begun, (*scene).write), request: abortMarker, changes: true},
	{key: kmsg.WriteTxnMarkers, how: "as an operator", needs: []need{onCluster(opAlter)}, instead: []need{onCluster(opClusterAction)},
		prepare: steps(begun, (*scene).write), request: abortMarker, changes: true},

	{key: kmsg.DescribeTransactions, needs: []need{onTransactionalID(opDescribe), onTopic(opDescribe).orFiltered()}, prepare: begun, reveals: theTopic,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.transactionalID}}
		}},
	{key: kmsg.ListTransactions, needs: []need{onTransactionalID(opDescribe).orFiltered()},
		prepare: initialized, request: bare(kmsg.ListTransactions), reveals: theTransactionalID},
}

func initTransactions(s *scene) kmsg.Request {
	return &kmsg.InitProducerIDRequest{TransactionalID: &s.transactionalID, TransactionTimeoutMillis: longMillis, ProducerID: -1, ProducerEpoch: -1}
}

func addPartitions(s *scene) kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.transactionalID, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: s.transactionalID, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: s.topic, Partitions: []int32{0}}},
		}},
	}
}

func addOffsets(s *scene) kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.transactionalID, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Group: s.group}
}

func abortMarker(s *scene) kmsg.Request {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.topic, Partitions: []int32{0}}},
	}}}
}
