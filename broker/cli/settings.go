package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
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

// settings are all of a topic's settings by key, as a broker describes them.
type settings map[string]kadm.Config

func (c *client) settings(ctx context.Context, topic string) (settings, error) {
	all, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	described, err := all.On(topic, func(r *kadm.ResourceConfig) error { return r.Err })
	if err != nil {
		return nil, refusal("describe", topic, err, described.ErrMessage)
	}
	return settingsOf(described), nil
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
