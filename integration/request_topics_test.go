package integration

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// splitSetting reads key=value. A key alone has a null value.
func splitSetting(setting string) (string, *string) {
	if key, value, ok := strings.Cut(setting, "="); ok {
		return key, &value
	}
	return setting, nil
}

func topicToCreate(name string, partitions int32, replicas int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, setting := range settings {
		key, value := splitSetting(setting)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return topic
}

func creationOf(version int16, topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: 60_000, Topics: topics}
}

// createTopics gives the outcomes in order of name.
func (w *wire) createTopics(req *kmsg.CreateTopicsRequest) string {
	w.t.Helper()
	topics := answerTo[*kmsg.CreateTopicsResponse](w, req).Topics
	slices.SortFunc(topics, func(a, b kmsg.CreateTopicsResponseTopic) int { return strings.Compare(a.Topic, b.Topic) })
	return inWords(topics, func(t kmsg.CreateTopicsResponseTopic) string { return outcome(t.ErrorCode, "") })
}

func (w *wire) create(topics ...kmsg.CreateTopicsRequestTopic) string {
	w.t.Helper()
	return w.createTopics(creationOf(7, topics...))
}

// assigned places partitions by hand; each list is a partition's number and then its replicas.
func assigned(topic kmsg.CreateTopicsRequestTopic, partitions ...[]int32) kmsg.CreateTopicsRequestTopic {
	for _, p := range partitions {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p[0], Replicas: p[1:]})
	}
	return topic
}

func (w *wire) checkCreateTopics() {
	for _, version := range w.versions(kmsg.CreateTopics) {
		req := creationOf(version, topicToCreate(w.newName(), 2, 1, "retention.bytes=5000000"))
		name := req.Topics[0].Topic
		if req.ValidateOnly = version >= 1; req.ValidateOnly {
			w.expect("a dry run in "+atVersion(version), w.createTopics(req), "ok")
			req.ValidateOnly = false
		}
		got := answerTo[*kmsg.CreateTopicsResponse](w, req).Topics[0]
		w.expect(atVersion(version), outcome(got.ErrorCode, got.Topic), name)
		p := w.served(name, 2)
		described := slices.ContainsFunc(got.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
			return c.Name == "retention.bytes" && *c.Value == "5000000" && c.Source == int8(kmsg.ConfigSourceDynamicTopicConfig)
		})
		if version >= 5 && (got.NumPartitions != 2 || got.ReplicationFactor != 1 || !described) || version >= 7 && got.TopicID != p.id {
			w.t.Errorf("version %d answers %+v", version, got)
		}
		w.expect("again in "+atVersion(version), w.createTopics(req), "TOPIC_ALREADY_EXISTS")
	}
	for want, topic := range map[string]kmsg.CreateTopicsRequestTopic{
		"1 partitions": topicToCreate(strings.Repeat("n", 249), -1, -1),
		"2 partitions": assigned(topicToCreate(w.newName(), -1, -1), []int32{1, 1}, []int32{0, 1}),
	} {
		w.expect("create "+topic.Topic, w.create(topic), "ok")
		w.shows(topic.Topic, w.partitionsOf(topic.Topic), want)
	}
}

func (w *wire) checkCreateTopicsRefusals() {
	const name = "refused"
	manual := topicToCreate(name, -1, -1)
	w.expect("a name with a dot", w.create(topicToCreate("with.dot", 1, 1)), "ok")
	for _, c := range []struct {
		topic kmsg.CreateTopicsRequestTopic
		want  string
	}{
		{topicToCreate("with_dot", 1, 1), "INVALID_TOPIC_EXCEPTION"},
		{topicToCreate("__cluster_metadata", 1, 1), "INVALID_REQUEST"},
		{topicToCreate(name, 0, 1), "INVALID_PARTITIONS"},
		{topicToCreate(name, -2, 1), "INVALID_PARTITIONS"},
		{topicToCreate(name, 1<<31-1, 1), "POLICY_VIOLATION"},
		{topicToCreate(name, 1, 0), "INVALID_REPLICATION_FACTOR"},
		{topicToCreate(name, 1, -2), "INVALID_REPLICATION_FACTOR"},
		{topicToCreate(name, 1, 2), "INVALID_REPLICATION_FACTOR"},
		{topicToCreate(name, 0, 0), "INVALID_REPLICATION_FACTOR"},
		{topicToCreate(name, 1, 1, "no.such.key=1"), "INVALID_CONFIG"},
		{topicToCreate(name, 1, 1, "retention.ms=soon"), "INVALID_CONFIG"},
		{topicToCreate(name, 1, 1, "retention.ms"), "INVALID_CONFIG"},
		{topicToCreate(name, 1, 1, "segment.bytes=1000"), "INVALID_CONFIG"},
		{topicToCreate(name, 0, 1, "segment.bytes=1000"), "INVALID_CONFIG"},
		{topicToCreate("with.dot", 0, 1, "segment.bytes=1000"), "TOPIC_ALREADY_EXISTS"},
		{assigned(topicToCreate(name, 1, 1), []int32{0, 1}), "INVALID_REQUEST"},
		{assigned(manual, []int32{0, 2}), "INVALID_REPLICA_ASSIGNMENT"},
		{assigned(manual, []int32{0, 1, 1}), "INVALID_REPLICA_ASSIGNMENT"},
		{assigned(manual, []int32{0}), "INVALID_REPLICA_ASSIGNMENT"},
		{assigned(manual, []int32{1, 1}), "INVALID_REPLICA_ASSIGNMENT"},
		{assigned(manual, []int32{0, 1}, []int32{0, 1}), "INVALID_REPLICA_ASSIGNMENT"},
	} {
		req := creationOf(7, c.topic)
		for _, req.ValidateOnly = range []bool{true, false} {
			w.expect(fmt.Sprintf("%+v", req), w.createTopics(req), c.want)
		}
	}
	w.expect("a topic twice beside another", w.create(manual, manual, topicToCreate(w.newName(), 1, 1)), "INVALID_REQUEST; ok")
	w.unusedTransactionalID(olderFlow)
	w.expect("an internal topic", w.create(topicToCreate("__transaction_state", 1, 1)), "TOPIC_ALREADY_EXISTS")
	hasty := creationOf(7, topicToCreate(w.newName(), 1, 1))
	hasty.TimeoutMillis = 0
	w.differs("a timeout of 0", w.createTopics(hasty), "ok", "REQUEST_TIMED_OUT")
	w.expect("what was refused", w.partitionsOf(name)(), "UNKNOWN_TOPIC_OR_PARTITION")
}

func (w *wire) checkCreatePartitions() {
	p, count := w.newTopic(1), int32(1)
	w.fill(p, draftOf(2))
	growth := func(version int16, topic string, count int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
		t := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
		for _, r := range replicas {
			t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
		}
		return &kmsg.CreatePartitionsRequest{Version: version, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{t}}
	}
	grow := func(req *kmsg.CreatePartitionsRequest) string {
		return inWords(answerTo[*kmsg.CreatePartitionsResponse](w, req).Topics, func(t kmsg.CreatePartitionsResponseTopic) string { return outcome(t.ErrorCode, "") })
	}
	for _, version := range w.versions(kmsg.CreatePartitions) {
		count++
		req := growth(version, p.topic, count)
		for _, req.ValidateOnly = range []bool{true, false} {
			w.expect(atVersion(version), grow(req), "ok")
		}
		w.shows("the new partition", func() string { return w.write(p.sibling(count-1), draftOf(1)) }, "0")
	}
	twice := growth(3, p.topic, count+1)
	twice.Topics = append(twice.Topics, twice.Topics...)
	w.expect("a topic twice", grow(twice), "INVALID_REQUEST")
	w.expect("as many", grow(growth(3, p.topic, count)), "INVALID_PARTITIONS")
	w.expect("fewer", grow(growth(3, p.topic, 1)), "INVALID_PARTITIONS")
	w.expect("an unknown topic", grow(growth(3, "absent", 2)), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown broker", grow(growth(3, p.topic, count+1, []int32{2})), "INVALID_REPLICA_ASSIGNMENT")
	w.expect("too few placed", grow(growth(3, p.topic, count+2, []int32{1})), "INVALID_REPLICA_ASSIGNMENT")
	w.expect("placed by hand", grow(growth(3, p.topic, count+1, []int32{1})), "ok")
	w.shows("the topic", w.partitionsOf(p.topic), fmt.Sprint(count+1, " partitions"))
	w.expect("the first partition", w.fetch(fetchFrom(13, p, 0)), "[0] of 0..2")
}

// deletionOf names topics by id in version 6, and by name before it.
func deletionOf(version int16, topics ...wirePartition) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{Version: version, TimeoutMillis: 60_000}
	for _, p := range topics {
		req.TopicNames, req.Topics = append(req.TopicNames, p.topic), append(req.Topics, kmsg.DeleteTopicsRequestTopic{TopicID: p.id})
	}
	return req
}

func (w *wire) deleteTopics(req *kmsg.DeleteTopicsRequest) string {
	w.t.Helper()
	return inWords(answerTo[*kmsg.DeleteTopicsResponse](w, req).Topics, func(t kmsg.DeleteTopicsResponseTopic) string { return outcome(t.ErrorCode, "") })
}

func (w *wire) checkDeleteTopics() {
	for _, version := range w.versions(kmsg.DeleteTopics) {
		p := w.newTopic(2)
		w.fill(p, draftOf(1))
		w.expect("a topic twice in "+atVersion(version), w.deleteTopics(deletionOf(version, p, p)), "INVALID_REQUEST")
		w.expect(atVersion(version), w.deleteTopics(deletionOf(version, p)), "ok")
		w.shows("its metadata", w.partitionsOf(p.topic), "UNKNOWN_TOPIC_OR_PARTITION")
		w.expect("a write to it", w.write(p, draftOf(1)), "UNKNOWN_TOPIC_OR_PARTITION")
	}
	w.expect("an unknown name", w.deleteTopics(deletionOf(5, absentPartition)), "UNKNOWN_TOPIC_OR_PARTITION")
	w.expect("an unknown id", w.deleteTopics(deletionOf(6, absentPartition)), "UNKNOWN_TOPIC_ID")
	w.expect("neither name nor id", w.deleteTopics(deletionOf(6, wirePartition{})), "INVALID_REQUEST")

	p := w.newTopic(1)
	req := deletionOf(6, p)
	req.Topics[0].Topic = &p.topic
	w.expect("both name and id", w.deleteTopics(req), "INVALID_REQUEST")
	req.Topics[0].TopicID = [16]byte{}
	if got := answerTo[*kmsg.DeleteTopicsResponse](w, req).Topics[0]; got.ErrorCode != 0 || *got.Topic != p.topic || got.TopicID != p.id {
		w.t.Errorf("a name in version 6: %+v", got)
	}
}
