package differential

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// playTopics creates, grows and deletes a few topics over and over. Two of the
// names collide.
func (h *history) playTopics() {
	h.subjects = []string{"a.b", "a_b", "c", strings.Repeat("d", 249), placedFreely + "1", placedFreely + "2"}
	h.play(500, h.createTopics, h.createTopics, h.createTopics, h.createPartitions, h.createPartitions, h.deleteTopics,
		h.metadata, h.describeTopicPartitions)
}

// replicas returns a list of n brokers, or one that no partition can have.
func (h *history) replicas(n int) []int32 {
	var ids []int32
	for _, i := range h.Perm(brokers)[:n] {
		ids = append(ids, int32(i+1))
	}
	return mostly(h, ids, []int32{}, []int32{1, 1}, []int32{99}, []int32{-1})
}

func (h *history) createTopics() {
	req := &kmsg.CreateTopicsRequest{Version: h.version(kmsg.CreateTopics), TimeoutMillis: patience, ValidateOnly: h.oneIn(4)}
	req.Topics = some(h, func() kmsg.CreateTopicsRequestTopic {
		t := kmsg.CreateTopicsRequestTopic{Topic: mostly(h, pick(h, h.subjects...), illegalNames...), NumPartitions: -1, ReplicationFactor: -1}
		if h.oneIn(40) {
			t.Topic = pick(h, offsetsTopic, "__cluster_metadata")
		}
		if strings.HasPrefix(t.Topic, placedFreely) {
			t.NumPartitions = mostly(h, 1+h.Int32N(3), -1, 0, -2, math.MaxInt32)
			t.ReplicationFactor = mostly(h, int16(1+h.IntN(brokers)), -1, 0, -2, 5, math.MaxInt16)
		} else {
			factor := 1 + h.IntN(brokers)
			for i := range 1 + h.Int32N(2) {
				t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
					Partition: mostly(h, i, i, 0, 5, -1), Replicas: h.replicas(mostly(h, factor, 1)),
				})
			}
			t.NumPartitions, t.ReplicationFactor = mostly[int32](h, -1, -1, 1), mostly[int16](h, -1, -1, 1)
		}
		if h.oneIn(3) {
			t.Configs = some(h, func() kmsg.CreateTopicsRequestTopicConfig {
				name, value := h.setting(topicSettings)
				return kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value}
			})
		}
		return t
	})
	if slices.ContainsFunc(req.Topics, func(t kmsg.CreateTopicsRequestTopic) bool { return t.Topic == "a.b" }) { // see collidingNames
		req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.CreateTopicsRequestTopic) bool { return t.Topic == "a_b" })
	}
	if req.ValidateOnly {
		h.provoke(dryRunID)
	}
	h.send(h.anyBroker(), req)
}

func (h *history) createPartitions() {
	req := &kmsg.CreatePartitionsRequest{Version: h.version(kmsg.CreatePartitions), TimeoutMillis: patience, ValidateOnly: h.oneIn(4)}
	req.Topics = some(h, func() kmsg.CreatePartitionsRequestTopic {
		t, more, factor := h.anyTopic(), 1+h.IntN(2), 1
		out := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: mostly(h, int32(len(t.partitions)+more), int32(len(t.partitions)), 0, -1)}
		if strings.HasPrefix(t.name, placedFreely) {
			return out
		}
		if len(t.partitions) > 0 {
			factor = len(t.partitions[0].replicas)
		}
		out.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
		for range mostly(h, more, 0, 3) {
			out.Assignment = append(out.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: h.replicas(mostly(h, factor, 1, 2))})
		}
		return out
	})
	h.send(h.anyBroker(), req)
}

func (h *history) deleteTopics() {
	req := &kmsg.DeleteTopicsRequest{Version: h.version(kmsg.DeleteTopics), TimeoutMillis: patience}
	for _, t := range some(h, h.anyTopic) {
		req.TopicNames = append(req.TopicNames, t.name)
		byName, byID := kmsg.DeleteTopicsRequestTopic{Topic: &t.name}, kmsg.DeleteTopicsRequestTopic{TopicID: t.id}
		req.Topics = append(req.Topics, mostly(h, pick(h, byName, byID), kmsg.DeleteTopicsRequestTopic{}, kmsg.DeleteTopicsRequestTopic{Topic: &t.name, TopicID: t.id}))
	}
	h.send(h.anyBroker(), req)
}
