package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// A topicPartition is a partition as a request names it.
type topicPartition struct {
	topic string
	index int32
}

// find returns the partition's id, or Kafka's error for its absence.
func (p topicPartition) find(im *meta.Image) (meta.PartitionID, error) {
	t, err := findTopic(im, p.topic)
	if err != nil {
		return meta.PartitionID{}, err
	}
	if t.Partition(p.index) == nil {
		return meta.PartitionID{}, meta.Refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", p.topic, p.index)
	}
	return meta.PartitionID{Topic: t.ID, Index: p.index}, nil
}

// metadataTopic is where Kafka keeps what Firn keeps in etcd.
const metadataTopic = "__cluster_metadata"

// reserved reports whether the name is kept for one of Kafka's own topics. Names
// that differ only by '.' for '_' collide, so those are reserved as well.
func reserved(name string) bool {
	name = strings.ReplaceAll(name, ".", "_")
	return meta.Internal(name) || name == metadataTopic
}

// findTopic returns the topic of that name, or Kafka's error for its absence.
func findTopic(im *meta.Image, name string) (*meta.Topic, error) {
	if t := im.Topic(name); t != nil {
		return t, nil
	}
	return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist", name)
}

// findLegalTopic is findTopic for the requests that tell an illegal name from
// an unknown one.
func findLegalTopic(im *meta.Image, name string) (*meta.Topic, error) {
	if err := meta.CheckName(name); err != nil {
		return nil, err
	}
	return findTopic(im, name)
}

var errRepeatedTopic = meta.Refuse(kerr.InvalidRequest, "the request names this topic more than once")

// A topicRef is a topic as the requests give it that take a name or an id.
type topicRef struct {
	named bool
	name  string
	id    meta.TopicID
}

func newTopicRef(name *string, id meta.TopicID) topicRef {
	if name == nil {
		return topicRef{id: id}
	}
	return topicRef{named: true, name: *name, id: id}
}

func (r topicRef) hasID() bool { return r.id != meta.TopicID{} }

func (r topicRef) nullableName() *string {
	if !r.named {
		return nil
	}
	return &r.name
}

func (r topicRef) find(im *meta.Image) (*meta.Topic, error) {
	switch {
	case r.named == r.hasID():
		return nil, meta.Refuse(kerr.InvalidRequest, "give a topic's name or its id, and only one of them")
	case r.named:
		return findTopic(im, r.name)
	}
	if t := im.TopicByID(r.id); t != nil {
		return t, nil
	}
	return nil, meta.Refuse(kerr.UnknownTopicID, "no topic has the id %s", r.id)
}
