package forecast

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/retention"
)

// The settings that are shown, in this order. The second lot only for a compacted topic.
var (
	retentionSettings = []string{
		"cleanup.policy", "retention.ms", "retention.bytes", "local.retention.ms", "local.retention.bytes",
		"segment.ms", "segment.jitter.ms", "segment.bytes",
		"remote.storage.enable", "remote.log.copy.disable", "remote.log.delete.on.disable",
	}
	compactionSettings = []string{"min.cleanable.dirty.ratio", "min.compaction.lag.ms", "max.compaction.lag.ms", "delete.retention.ms"}
)

var origins = map[kmsg.ConfigSource]Origin{
	kmsg.ConfigSourceDynamicTopicConfig:         FromTopic,
	kmsg.ConfigSourceDynamicBrokerConfig:        FromBroker,
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: FromCluster,
	kmsg.ConfigSourceStaticBrokerConfig:         FromStart,
	kmsg.ConfigSourceDefaultConfig:              FromDefault,
}

// describe lists the settings of a topic whose own go from present to next.
func describe(defaults *config.Broker, present, next map[string]string) (settings []Setting) {
	topic, names := defaults.Topic(next), retentionSettings
	if topic.Policy.Compaction != nil {
		names = slices.Concat(names, compactionSettings)
	}
	before, after := defaults.DescribeTopic(present), defaults.DescribeTopic(next)
	for _, name := range names {
		i := slices.IndexFunc(after, func(e config.Entry) bool { return e.Name == name })
		e := after[i]
		s := Setting{Name: name, Value: *e.Value, Effective: effective(e, &topic), Source: origins[e.Source]}
		if from := e.Synonyms[0].Name; from != name {
			s.From = from
		}
		if *before[i].Value != s.Value {
			s.Was = before[i].Value
		}
		settings = append(settings, s)
	}
	return settings
}

// effective reads a limit back from the policy that the broker applies.
func effective(e config.Entry, t *config.Topic) string {
	p, endless := t.Policy, strings.HasPrefix(*e.Value, "-")
	var limit int64
	var applies bool
	switch e.Name {
	case "retention.ms":
		limit, applies = millis(p.Age), p.Age != retention.Unlimited || endless
	case "retention.bytes":
		limit, applies = p.Bytes, p.Bytes != retention.Unlimited || endless
	case "local.retention.ms":
		limit, applies = millis(p.LocalAge), p.Tiered
	case "local.retention.bytes":
		limit, applies = p.LocalBytes, p.Tiered
	default:
		return *e.Value
	}
	if !applies {
		return ""
	}
	return strconv.FormatInt(limit, 10)
}

func millis(age time.Duration) int64 {
	if age == retention.Unlimited {
		return retention.Unlimited
	}
	return age.Milliseconds()
}
