package api

import (
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
)

// leastSegmentBytes is the least that segment.bytes may be.
const leastSegmentBytes = 1 << 20

// errOffsetsTopicFixed keeps each group's records in the partition that its id leads to.
var errOffsetsTopicFixed = meta.Refuse(kerr.InvalidPartitions, "%s cannot grow: its groups would lose their offsets", group.Topic)

// ensureOffsetsTopic creates the groups' topic if it is missing. The clients that
// ask meanwhile share the attempt.
func (c *call) ensureOffsetsTopic(ctx context.Context) error {
	im, factor := c.replicas.Image(), c.settings.Groups.ReplicationFactor
	if im.Topic(group.Topic) != nil {
		return nil
	}
	if brokers := len(im.Brokers()); brokers < int(factor) {
		c.fewBrokersLog.Do(func() {
			c.logger.Warn("consumer groups wait for more brokers: start them, or lower offsets.topic.replication.factor",
				"brokers", brokers, "offsets.topic.replication.factor", factor)
		})
		return meta.Refuse(kerr.InvalidReplicationFactor, "offsets.topic.replication.factor is %d, and the number of brokers %d", factor, brokers)
	}
	_, err, _ := c.creating.Do(group.Topic, func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
		defer cancel()
		_, err := c.createTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: group.Topic, NumPartitions: useDefault, ReplicationFactor: useDefault}, false)
		if errors.Is(err, kerr.TopicAlreadyExists) && c.recentImage(ctx).Topic(group.Topic) != nil {
			return nil, nil
		}
		return nil, err
	})
	return err
}

// shapeOffsetsTopic gives a request to create the topic the defaults that are its own.
func (c *call) shapeOffsetsTopic(in kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsRequestTopic {
	settings := c.settings.Groups
	if len(in.ReplicaAssignment) == 0 && in.NumPartitions == useDefault {
		in.NumPartitions = settings.Partitions
	}
	if len(in.ReplicaAssignment) == 0 && in.ReplicationFactor == useDefault {
		in.ReplicationFactor = settings.ReplicationFactor
	}
	// Of two values for a name, the later counts.
	in.Configs = append([]kmsg.CreateTopicsRequestTopicConfig{
		{Name: "compression.type", Value: new("producer")},
		{Name: "segment.bytes", Value: new(strconv.Itoa(max(settings.SegmentBytes, leastSegmentBytes)))},
	}, in.Configs...)
	return in
}

// keepOffsetsSafe keeps the groups' topic compacted and local. It puts back a setting
// that is missing, and refuses another value. Other topics pass.
func keepOffsetsSafe(topic string, config map[string]string) (map[string]string, error) {
	if topic != group.Topic {
		return config, nil
	}
	safe := map[string]string{"cleanup.policy": "compact", "remote.storage.enable": "false"}
	for name, value := range safe {
		if asked, ok := config[name]; ok && asked != value {
			return nil, meta.Refuse(kerr.InvalidConfig, "%s must keep %s=%s, or groups could lose their offsets", topic, name, value)
		}
	}
	maps.Copy(config, safe)
	return config, nil
}
