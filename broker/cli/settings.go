package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka's names for the topic settings that commands read or set.
const (
	keyCleanup       = "cleanup.policy"
	keyRetentionAge  = "retention.ms"
	keyRetentionSize = "retention.bytes"
	keyLocalAge      = "local.retention.ms"
	keyLocalSize     = "local.retention.bytes"
	keySegmentAge    = "segment.ms"
	keySegmentSize   = "segment.bytes"
	keyTiering       = "remote.storage.enable"
	keyPaused        = "remote.log.copy.disable"
	keyDeleteRemote  = "remote.log.delete.on.disable"
	keyDirtyRatio    = "min.cleanable.dirty.ratio"
	keyMinLag        = "min.compaction.lag.ms"
	keyMaxLag        = "max.compaction.lag.ms"
	keyTombstoneAge  = "delete.retention.ms"
	keyMaxBatch      = "max.message.bytes"
	keyMinISR        = "min.insync.replicas"
)

const unseenSettings = "Note: to show the topic's settings takes DescribeConfigs on it."

// settings are all of a topic's settings by key, as a broker describes them.
type settings map[string]kadm.Config

func (c *client) settings(ctx context.Context, topic string) (settings, error) {
	all, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if denied(err) {
		return nil, refusal("describe", topic, err, "")
	} else if err != nil {
		return nil, err
	}
	described, err := all.On(topic, func(r *kadm.ResourceConfig) error { return r.Err })
	if err != nil {
		return nil, refusal("describe", topic, err, described.ErrMessage)
	}
	return settingsOf(described), nil
}

// visibleSettings leaves out the topics that are gone, and those whose settings the
// ACLs hide. One of those would fail kadm's call for all.
func (c *client) visibleSettings(ctx context.Context, topics []string) (map[string]settings, error) {
	ask := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		ask.Resources = append(ask.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
	}
	answer, err := ask.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	visible := map[string]settings{}
	for _, r := range answer.Resources {
		if r.ErrorCode != 0 {
			continue
		}
		visible[r.ResourceName] = settings{}
		for _, config := range r.Configs {
			visible[r.ResourceName][config.Name] = kadm.Config{Key: config.Name, Value: config.Value, Source: config.Source}
		}
	}
	return visible, nil
}

func settingsOf(described kadm.ResourceConfig) settings {
	s := make(settings, len(described.Configs))
	for _, config := range described.Configs {
		s[config.Key] = config
	}
	return s
}

func (s settings) text(key string) string {
	config := s[key]
	return config.MaybeValue()
}

func (s settings) enabled(key string) bool { return strings.EqualFold(s.text(key), "true") }

// number reads a setting that the broker lacks as unlimited.
func (s settings) number(key string) int64 {
	n, err := strconv.ParseInt(s.text(key), 10, 64)
	if err != nil {
		return unlimited
	}
	return n
}
