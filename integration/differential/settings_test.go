package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A setting is a key with values to try: the first is sound, and others may not be.
type setting struct {
	name   string
	values []string
}

var topicSettings = []setting{
	{"retention.ms", []string{"86400000", "-1", "-2", " 5 ", "1.5", "soon", "", "9223372036854775808"}},
	{"retention.bytes", []string{"1000000", "-1", "-7", "+3", "0x10"}},
	{"segment.bytes", []string{"1048576", "1048575", "2147483647", "2147483648"}},
	{"segment.ms", []string{"60000", "0"}},
	{"max.message.bytes", []string{"5000", "0", "-1"}},
	{"min.insync.replicas", []string{"1", "0", "7"}},
	{"cleanup.policy", []string{"delete", "compact", "compact,delete", "delete, compact", "delete,delete", "", "shred"}},
	{"compression.type", []string{"zstd", "producer", "uncompressed", "none"}},
	{"compression.gzip.level", []string{"9", "-1", "0", "10"}},
	{"message.timestamp.type", []string{"LogAppendTime", "CreateTime", "never"}},
	{"unclean.leader.election.enable", []string{"true", "FALSE", "yes"}},
	{"delete.retention.ms", []string{"1000", "0", "-1"}},
	{"min.cleanable.dirty.ratio", []string{"0.25", "1", "0", "1e-1", "1.1", "half"}},
	{"min.compaction.lag.ms", []string{"1000", "0", "-1"}},
	{"max.compaction.lag.ms", []string{"5000", "500", "0"}},
	{"leader.replication.throttled.replicas", []string{"0:1", "*", "0:1,1:2", "", "0", "*,0:1"}},
	{"preallocate", []string{"true", "1"}},
	{"no.such.setting", []string{"1"}},
}

var brokerSettings = []setting{
	{"log.retention.ms", []string{"864000000", "-1", "soon"}},
	{"log.segment.bytes", []string{"10485760", "1"}},
	{"message.max.bytes", []string{"500000", "-1"}},
	{"compression.type", []string{"lz4", "producer", "none"}},
	{"log.message.timestamp.type", []string{"LogAppendTime", "never"}},
	{"log.cleaner.delete.retention.ms", []string{"1000", "-1"}},
	{"leader.replication.throttled.rate", []string{"100000000", "-1", "fast"}},
	{"log.retention.hours", []string{"1"}},
	{"auto.create.topics.enable", []string{"false"}},
}

var groupSettings = []setting{
	{"consumer.session.timeout.ms", []string{"50000", "1", "600001", "soon"}},
	{"consumer.heartbeat.interval.ms", []string{"6000", "1", "15001"}},
	{"no.such.setting", []string{"1"}},
}

// minISROfOne is a setting that Kafka's clusters have from the start, and must keep.
var minISROfOne = kmsg.AlterConfigsRequestResourceConfig{Name: "min.insync.replicas", Value: new("1")}

func (h *history) setting(from []setting) (name string, value *string) {
	s := pick(h, from...)
	if h.oneIn(30) {
		return s.name, nil
	}
	return s.name, new(pick(h, s.values[0], pick(h, s.values...)))
}

// playSettings comes last, since it changes the brokers' defaults.
func (h *history) playSettings() {
	h.subjects = []string{"tuned", "retuned"}
	for _, name := range h.subjects {
		h.create(name, [][]int32{{1}})
	}
	h.play(500, h.describeConfigs, h.describeConfigs, h.alterConfigs, h.incrementalAlterConfigs, h.incrementalAlterConfigs)
	h.play(40, h.listConfigResources)
}

// A resource is what has settings.
type resource struct {
	kind     kmsg.ConfigResourceType
	name     string
	settings []setting
}

// resources names none twice: Kafka never answers an AlterConfigs that does.
func (h *history) resources(broker int32) []resource {
	all := some(h, func() resource {
		switch h.IntN(12) {
		case 0, 1, 2:
			return resource{kmsg.ConfigResourceTypeBroker, mostly(h, pick(h, "", fmt.Sprint(broker)), fmt.Sprint(broker%brokers+1), "first"), brokerSettings}
		case 3:
			name := mostly(h, "tuned", "")
			if name == "" {
				h.provoke(twoFaults)
			}
			return resource{kmsg.ConfigResourceTypeGroupConfig, name, groupSettings}
		default:
			name := h.anyTopicName()
			if slices.Contains(illegalNames, name) {
				h.provoke(twoFaults)
			}
			return resource{kmsg.ConfigResourceTypeTopic, name, topicSettings}
		}
	})
	return distinct(all, func(r resource) string { return fmt.Sprint(r.kind, r.name) })
}

func (h *history) describeConfigs() {
	broker := h.anyBroker()
	req := &kmsg.DescribeConfigsRequest{Version: h.version(kmsg.DescribeConfigs), IncludeSynonyms: h.oneIn(2), IncludeDocumentation: h.oneIn(4)}
	for _, r := range h.resources(broker) {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name, ConfigNames: orNull(h, some(h, func() string { return pick(h, r.settings...).name })),
		})
	}
	h.send(broker, req)
}

func (h *history) listConfigResources() {
	kind := func() int8 {
		return int8(mostly(h, pick(h, kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker), kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, 0, 99))
	}
	h.send(h.anyBroker(), &kmsg.ListConfigResourcesRequest{Version: h.version(kmsg.ListConfigResources), ResourceTypes: some(h, kind)})
}

func (h *history) alterConfigs() {
	broker := h.anyBroker()
	req := &kmsg.AlterConfigsRequest{Version: h.version(kmsg.AlterConfigs), ValidateOnly: h.oneIn(3)}
	for _, r := range h.resources(broker) {
		configs := some(h, func() kmsg.AlterConfigsRequestResourceConfig {
			name, value := h.setting(r.settings)
			return kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value}
		})
		if r.kind == kmsg.ConfigResourceTypeBroker && r.name == "" {
			configs = append(configs, minISROfOne)
		}
		req.Resources = append(req.Resources, kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, Configs: configs})
	}
	h.send(broker, req)
}

func (h *history) incrementalAlterConfigs() {
	broker := h.anyBroker()
	req := &kmsg.IncrementalAlterConfigsRequest{Version: h.version(kmsg.IncrementalAlterConfigs), ValidateOnly: h.oneIn(3)}
	for _, r := range h.resources(broker) {
		req.Resources = append(req.Resources, kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name, Configs: some(h, func() kmsg.IncrementalAlterConfigsRequestResourceConfig {
				name, value := h.setting(r.settings)
				op := pick(h, kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete)
				return kmsg.IncrementalAlterConfigsRequestResourceConfig{
					Name: name, Value: value, Op: mostly(h, op, kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract),
				}
			}),
		})
	}
	h.send(broker, req)
}
