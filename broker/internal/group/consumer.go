package group

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/consumer"
	"github.com/firn/firn/broker/internal/meta"
)

var consumerKind = &kind{name: "consumer", records: consumer.RecordTypes(), make: func(m *machine, id string) protocol {
	return consumer.New(id, m.consumers)
}}

var errConsumerOff = meta.Refuse(kerr.UnsupportedVersion,
	"group.coordinator.rebalance.protocols leaves out the consumer protocol; use group.protocol=classic")

func newConsumerConfig(cfg Config) *consumer.Config {
	settings := cfg.Settings.Consumer
	return &consumer.Config{
		Timing: func(id string) consumer.Timing {
			own := settings
			if cfg.SettingsOf != nil {
				own = cfg.SettingsOf(id)
			}
			return consumer.Timing{Session: own.Session, Heartbeat: own.Heartbeat, Assignment: own.Assignment}
		},
		MaxSize: settings.MaxSize, Assignors: settings.Assignors, Logger: cfg.Logger,
		Topics: func() consumer.Topics { return catalog{cfg.Image()} },
	}
}

// ConsumerHeartbeat joins, keeps or leaves a group under the consumer protocol.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, client consumer.Client, sight consumer.Sight, req *kmsg.ConsumerGroupHeartbeatRequest) (none kmsg.ConsumerGroupHeartbeatResponse, err error) {
	if !c.Settings.Consumer.Enabled {
		return none, errConsumerOff
	}
	if err := c.consumers.Validate(req); err != nil {
		return none, err
	}
	if req.MemberEpoch == 0 || req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil {
		c.census()
	}
	return call(ctx, c, req.Group, func(m *machine, s *coordinator.Step) (kmsg.ConsumerGroupHeartbeatResponse, error) {
		known, _ := membersOf[*consumer.Group](m, req.Group)
		if err := m.grow(known.Growth(client, req)); err != nil {
			return none, err
		}
		if req.MemberEpoch == 0 {
			if _, ok := claim[*consumer.Group](m, s, req.Group, consumerKind); !ok {
				return none, meta.Refuse(kerr.GroupIDNotFound,
					"Group %s has members that use the classic protocol. Stop them all, then start them with the consumer protocol.", req.Group)
			}
		}
		members, err := m.consumerGroup(req.Group)
		if err != nil {
			return none, err
		}
		return members.Heartbeat(s, client, sight, req)
	})
}

// DescribeConsumer fails with GROUP_ID_NOT_FOUND for a group of another protocol too.
func (c *Coordinator) DescribeConsumer(ctx context.Context, id string) (none kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	switch {
	case !c.Settings.Consumer.Enabled:
		return none, errConsumerOff
	case id == "":
		return none, kerr.InvalidGroupID
	}
	return call(ctx, c, id, func(m *machine, _ *coordinator.Step) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
		members, err := m.consumerGroup(id)
		if err != nil {
			return none, err
		}
		return members.Describe(), nil
	})
}

func (m *machine) consumerGroup(id string) (*consumer.Group, error) {
	members, ok := membersOf[*consumer.Group](m, id)
	switch {
	case ok:
		return members, nil
	case m.groups[id] == nil:
		return nil, meta.Refuse(kerr.GroupIDNotFound, "Group %s not found.", id)
	default:
		return nil, meta.Refuse(kerr.GroupIDNotFound, "Group %s is not a consumer group.", id)
	}
}

// catalog shows an image as consumer.Topics.
type catalog struct{ image *meta.Image }

func (c catalog) Version() int64 { return c.image.CatalogRevision }

func (c catalog) Named(name string) (consumer.Topic, bool) { return topicOf(c.image.Topic(name)) }

func (c catalog) WithID(id [16]byte) (consumer.Topic, bool) { return topicOf(c.image.TopicByID(id)) }

func (c catalog) All() iter.Seq[consumer.Topic] {
	return func(yield func(consumer.Topic) bool) {
		for _, t := range c.image.Topics() {
			if topic, _ := topicOf(t); !yield(topic) {
				return
			}
		}
	}
}

func topicOf(t *meta.Topic) (topic consumer.Topic, exists bool) {
	if t != nil {
		topic.ID, topic.Partitions, topic.Name, topic.Created = t.ID, int32(len(t.Partitions)), t.Name, t.Created
	}
	return topic, t != nil
}
