package integration

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These are the requests about replicas, as far as one broker can answer them.
// What takes several is in package cluster.

func (w *wire) checkElectLeaders() {
	p := w.newTopic(2)
	elect := func(version int16, kind int8, topics []kmsg.ElectLeadersRequestTopic) string {
		resp := answerTo[*kmsg.ElectLeadersResponse](w, &kmsg.ElectLeadersRequest{Version: version, ElectionType: kind, Topics: topics, TimeoutMillis: 60_000})
		var all []kmsg.ElectLeadersResponseTopicPartition
		for _, t := range resp.Topics {
			all = append(all, t.Partitions...)
		}
		return outcome(resp.ErrorCode, inWords(all, func(p kmsg.ElectLeadersResponseTopicPartition) string { return outcome(p.ErrorCode, "") }))
	}
	some := []kmsg.ElectLeadersRequestTopic{{Topic: p.topic, Partitions: []int32{1, 2, -1}}, {Topic: absentPartition.topic, Partitions: []int32{0}}}
	const answers = "ELECTION_NOT_NEEDED; UNKNOWN_TOPIC_OR_PARTITION; UNKNOWN_TOPIC_OR_PARTITION; UNKNOWN_TOPIC_OR_PARTITION"
	for _, version := range w.versions(kmsg.ElectLeaders) {
		w.expect("some in "+atVersion(version), elect(version, 0, some), answers)
		w.expect("all in "+atVersion(version), elect(version, 0, nil), "ok")
		w.expect("none in "+atVersion(version), elect(version, 0, some[:0]), "ok")
	}
	w.expect("unclean", elect(2, 1, some), answers)
	w.expect("an unknown kind", elect(2, 9, some), "INVALID_REQUEST")
}

func (w *wire) checkReassignments() {
	p := w.newTopic(1)
	alter := func(version int16, p wirePartition, targets ...[]int32) string {
		topic := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: p.topic}
		for _, replicas := range targets {
			topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.index, Replicas: replicas})
		}
		resp := answerTo[*kmsg.AlterPartitionAssignmentsResponse](w, &kmsg.AlterPartitionAssignmentsRequest{
			Version: version, TimeoutMillis: 60_000, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{topic},
		})
		return outcome(resp.ErrorCode, inWords(resp.Topics[0].Partitions, func(p kmsg.AlterPartitionAssignmentsResponseTopicPartition) string {
			return outcome(p.ErrorCode, "")
		}))
	}
	for _, version := range w.versions(kmsg.AlterPartitionAssignments) {
		for _, c := range []struct {
			what      string
			partition wirePartition
			replicas  []int32
			want      string
		}{
			{"no change", p, []int32{1}, "ok"},
			{"a cancellation of nothing", p, nil, "NO_REASSIGNMENT_IN_PROGRESS"},
			{"no replicas", p, []int32{}, "INVALID_REPLICA_ASSIGNMENT"},
			{"a broker twice", p, []int32{1, 1}, "INVALID_REPLICA_ASSIGNMENT"},
			{"an unknown broker", p, []int32{1, 2}, "INVALID_REPLICA_ASSIGNMENT"},
			{"a negative broker", p, []int32{-1}, "INVALID_REPLICA_ASSIGNMENT"},
			{"an unknown partition", p.sibling(1), []int32{1}, "UNKNOWN_TOPIC_OR_PARTITION"},
			{"an unknown topic", absentPartition, []int32{1}, "UNKNOWN_TOPIC_OR_PARTITION"},
		} {
			w.expect(c.what+" in "+atVersion(version), alter(version, c.partition, c.replicas), c.want)
		}
	}
	w.differs("a partition twice", alter(1, p, []int32{1}, []int32{1}), "INVALID_REQUEST; INVALID_REQUEST", "ok; ok")

	some := []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: p.topic, Partitions: []int32{0, 9}}, {Topic: absentPartition.topic, Partitions: []int32{0}}}
	for _, topics := range [][]kmsg.ListPartitionReassignmentsRequestTopic{nil, some} {
		resp := answerTo[*kmsg.ListPartitionReassignmentsResponse](w, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 60_000, Topics: topics})
		w.expect(fmt.Sprint("the list of ", topics), outcome(resp.ErrorCode, fmt.Sprint(resp.Topics)), "[]")
	}
}

func (w *wire) checkAlterReplicaLogDirs() {
	p := w.newTopic(1)
	home := answerTo[*kmsg.DescribeLogDirsResponse](w, &kmsg.DescribeLogDirsRequest{Version: 1}).Dirs[0].Dir
	for _, version := range w.versions(kmsg.AlterReplicaLogDirs) {
		move := func(p wirePartition, dir string) string {
			resp := answerTo[*kmsg.AlterReplicaLogDirsResponse](w, &kmsg.AlterReplicaLogDirsRequest{Version: version, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: p.topic, Partitions: []int32{p.index}}}},
			}})
			return outcome(resp.Topics[0].Partitions[0].ErrorCode, "")
		}
		w.expect("where it is", move(p, home), "ok")
		w.expect("an unknown dir", move(p, home+"-2"), "LOG_DIR_NOT_FOUND")
		w.expect("an unknown partition", move(p.sibling(1), home), "UNKNOWN_TOPIC_OR_PARTITION")
	}
}

func (w *wire) checkUnregisterBroker() {
	unregister := func(id int32) string {
		return outcome(answerTo[*kmsg.UnregisterBrokerResponse](w, &kmsg.UnregisterBrokerRequest{BrokerID: id}).ErrorCode, "")
	}
	w.expect("an unknown broker", unregister(2), "BROKER_ID_NOT_REGISTERED")
	if !w.kafka { // which would do it
		w.expect("a live broker", unregister(1), "INVALID_REQUEST")
	}
}

func (w *wire) checkDescribeTopicPartitions() {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	// These sort after the topics of all other scripts.
	for topic, partitions := range map[string]int32{"z1": 3, "z2": 2} {
		w.expect("create "+topic, w.create(topicToCreate(topic, partitions, 1)), "ok")
		w.served(topic, partitions)
	}
	describe := func(limit int32, from *cursor, topics ...string) string {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, topic := range topics {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic})
		}
		resp := answerTo[*kmsg.DescribeTopicPartitionsResponse](w, req)
		words := inWords(resp.Topics, func(t kmsg.DescribeTopicPartitionsResponseTopic) string {
			var indexes []int32
			for _, p := range t.Partitions {
				indexes = append(indexes, p.Partition)
				w.expect("a partition", fmt.Sprint(p.ErrorCode, p.LeaderID, p.LeaderEpoch, p.Replicas, p.ISR, p.OfflineReplicas), "0 1 0 [1] [1] []")
				w.expect("its candidates", fmt.Sprintf("%#v %#v", p.EligibleLeaderReplicas, p.LastKnownELR), "[]int32{} []int32{}")
				w.expect("its topic", fmt.Sprintf("%t %b", t.TopicID != [16]byte{}, t.AuthorizedOperations), "true 110111111000")
			}
			slices.Sort(indexes)
			return *t.Topic + " " + outcome(t.ErrorCode, fmt.Sprint(indexes))
		})
		if next := resp.NextCursor; next != nil {
			words += fmt.Sprintf(", next %s-%d", next.Topic, next.Partition)
		}
		return words
	}
	w.expect("in order, and once", describe(100, nil, "z2", "z1", "z2"), "z1 [0 1 2]; z2 [0 1]")
	w.expect("a page that ends inside a topic", describe(2, nil, "z1", "z2"), "z1 [0 1], next z1-2")
	w.expect("a page that ends with a topic", describe(3, nil, "z1", "z2"), "z1 [0 1 2], next z2-0")
	w.expect("a page across topics", describe(2, &cursor{Topic: "z1", Partition: 2}, "z1", "z2"), "z1 [2]; z2 [0], next z2-1")
	w.expect("the last page", describe(2, &cursor{Topic: "z2"}, "z1", "z2"), "z2 [0 1]")
	w.expect("a limit of 0", describe(0, nil, "z1"), "z1 [0], next z1-1")
	w.expect("all, from a name that no topic has", describe(4, &cursor{Topic: "z", Partition: 1}), "z1 [0 1 2]; z2 [0], next z2-1")
	w.expect("a cursor past a topic's end", describe(9, &cursor{Topic: "z1", Partition: 7}, "z1", "z2"), "z1 []; z2 [0 1]")
	w.expect("bad names", describe(9, nil, "z2", "absent", "a b"), "a b INVALID_TOPIC_EXCEPTION; absent UNKNOWN_TOPIC_OR_PARTITION; z2 [0 1]")
	w.expect("a cursor outside the list", describe(9, &cursor{Topic: "z1"}, "z2"), "z2 INVALID_REQUEST")
	w.expect("a negative cursor", describe(9, &cursor{Topic: "z1", Partition: -1}, "z1"), "z1 INVALID_REQUEST")
}

func (w *wire) checkLiveSettings() {
	const rate = "leader.replication.throttled.rate"
	inForce := func(r wireResource) func() string {
		return func() string {
			set := slices.DeleteFunc(w.configs(4, r, rate).Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
				return c.Source == kmsg.ConfigSourceDefaultConfig
			})
			return inWords(set, func(c kmsg.DescribeConfigsResponseResourceConfig) string { return fmt.Sprint(*c.Value, " ", c.Source) })
		}
	}
	w.expect("a dry run", w.editSettings(1, true, brokerResource, rate+"=1"), "ok")
	w.expect("after a dry run", inForce(brokerResource)(), "")
	w.expect("for every broker", w.editSettings(1, false, allBrokers, rate+"=2000"), "ok")
	w.shows("the default", inForce(allBrokers), "2000 DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.shows("the inherited rate", inForce(brokerResource), "2000 DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.expect("for one", w.replaceSettings(2, false, brokerResource, rate+"=3000"), "ok")
	w.shows("its own rate", inForce(brokerResource), "3000 DYNAMIC_BROKER_CONFIG")
	w.expect("what kafka-reassign-partitions clears", w.editSettings(1, false, brokerResource,
		"delete "+rate, "delete follower.replication.throttled.rate", "delete replica.alter.log.dirs.io.max.bytes.per.second"), "ok")
	w.shows("the inherited rate again", inForce(brokerResource), "2000 DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.expect("no defaults", w.editSettings(1, false, allBrokers, "delete "+rate), "ok")
	w.shows("no rate", inForce(brokerResource), "")

	w.expect("not a number", w.editSettings(1, false, brokerResource, rate+"=fast"), "INVALID_REQUEST")
	w.expect("a negative rate", w.replaceSettings(2, false, brokerResource, rate+"=-1"), "INVALID_REQUEST")
	w.expect("another broker", w.editSettings(1, false, wireResource{kmsg.ConfigResourceTypeBroker, "2"}, rate+"=1"), "INVALID_REQUEST")
}
