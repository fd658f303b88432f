package integration

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wireResource is what has settings.
type wireResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (p wirePartition) resource() wireResource {
	return wireResource{kmsg.ConfigResourceTypeTopic, p.topic}
}

var brokerResource = wireResource{kmsg.ConfigResourceTypeBroker, "1"}

func (w *wire) configs(version int16, r wireResource, keys ...string) kmsg.DescribeConfigsResponseResource {
	w.t.Helper()
	got := answerTo[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{
		Version: version, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, ConfigNames: keys}},
	}).Resources[0]
	slices.SortFunc(got.Configs, func(a, b kmsg.DescribeConfigsResponseResourceConfig) int { return strings.Compare(a.Name, b.Name) })
	return got
}

// setting gives a setting's value and source, and then those of its synonyms.
func (w *wire) setting(r wireResource, key string) string {
	w.t.Helper()
	got := w.configs(4, r, key)
	return outcome(got.ErrorCode, inWords(got.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) string {
		return fmt.Sprintf("%s %s (%s)", *c.Value, c.Source, inWords(c.ConfigSynonyms, func(s kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) string {
			return fmt.Sprintf("%s=%s %s", s.Name, *s.Value, s.Source)
		}))
	}))
}

// ownSettings gives the settings that a topic does not inherit.
func (w *wire) ownSettings(p wirePartition) func() string {
	return func() string {
		own := slices.DeleteFunc(w.configs(4, p.resource()).Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
			return c.Source != kmsg.ConfigSourceDynamicTopicConfig
		})
		return inWords(own, func(c kmsg.DescribeConfigsResponseResourceConfig) string { return c.Name + "=" + *c.Value })
	}
}

func (w *wire) checkDescribeConfigs() {
	p := w.newTopic(1, "segment.bytes=2000000")
	for _, version := range w.versions(kmsg.DescribeConfigs) {
		got := w.configs(version, p.resource(), "segment.bytes", "retention.bytes", "no.such.key").Configs
		w.expect(atVersion(version), inWords(got, func(c kmsg.DescribeConfigsResponseResourceConfig) string {
			if version >= 3 && (c.Documentation == nil || *c.Documentation == "" || c.ConfigType == 0) || c.ReadOnly || c.IsSensitive {
				w.t.Errorf("version %d: %+v", version, c)
			}
			return fmt.Sprintf("%s=%s %t", c.Name, *c.Value, c.IsDefault || c.Source == kmsg.ConfigSourceDefaultConfig)
		}), "retention.bytes=-1 true; segment.bytes=2000000 false")
	}
	for _, c := range []struct {
		resource  wireResource
		key, want string
	}{
		{p.resource(), "segment.bytes", "2000000 DYNAMIC_TOPIC_CONFIG (segment.bytes=2000000 DYNAMIC_TOPIC_CONFIG; log.segment.bytes=1073741824 DEFAULT_CONFIG)"},
		{p.resource(), "cleanup.policy", "delete DEFAULT_CONFIG (log.cleanup.policy=delete DEFAULT_CONFIG)"},
		{brokerResource, "num.partitions", "1 DEFAULT_CONFIG (num.partitions=1 DEFAULT_CONFIG)"},
		{wireResource{kmsg.ConfigResourceTypeBroker, ""}, "num.partitions", "ok"},
		{wireResource{kmsg.ConfigResourceTypeBroker, "2"}, "num.partitions", "INVALID_REQUEST"},
		{wireResource{kmsg.ConfigResourceTypeBroker, "one"}, "num.partitions", "INVALID_REQUEST"},
		{absentPartition.resource(), "retention.ms", "UNKNOWN_TOPIC_OR_PARTITION"},
		{wireResource{99, "x"}, "retention.ms", "INVALID_REQUEST"},
	} {
		w.expect(fmt.Sprint(c.key, " of ", c.resource), w.setting(c.resource, c.key), c.want)
	}
	w.differs("a default in another unit", w.setting(p.resource(), "retention.ms"),
		"604800000 DEFAULT_CONFIG (log.retention.hours=168 DEFAULT_CONFIG)", "604800000 DEFAULT_CONFIG ()")
}

// replaceSettings sends AlterConfigs.
func (w *wire) replaceSettings(version int16, dryRun bool, r wireResource, settings ...string) string {
	w.t.Helper()
	in := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, setting := range settings {
		key, value := splitSetting(setting)
		in.Configs = append(in.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
	}
	req := &kmsg.AlterConfigsRequest{Version: version, ValidateOnly: dryRun, Resources: []kmsg.AlterConfigsRequestResource{in}}
	return outcome(answerTo[*kmsg.AlterConfigsResponse](w, req).Resources[0].ErrorCode, "")
}

// editSettings sends IncrementalAlterConfigs. An edit sets a key, unless it
// starts with "delete ", "append " or "subtract ".
func (w *wire) editSettings(version int16, dryRun bool, r wireResource, edits ...string) string {
	w.t.Helper()
	in := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, edit := range edits {
		var c kmsg.IncrementalAlterConfigsRequestResourceConfig
		if op, rest, ok := strings.Cut(edit, " "); ok {
			c.Op, edit = kmsg.IncrementalAlterConfigOp(slices.Index([]string{"set", "delete", "append", "subtract"}, op)), rest
		}
		c.Name, c.Value = splitSetting(edit)
		in.Configs = append(in.Configs, c)
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Version: version, ValidateOnly: dryRun, Resources: []kmsg.IncrementalAlterConfigsRequestResource{in}}
	return outcome(answerTo[*kmsg.IncrementalAlterConfigsResponse](w, req).Resources[0].ErrorCode, "")
}

// takesLargeBatch tells whether a limit of 500 bytes is in force.
func (w *wire) takesLargeBatch(p wirePartition) func() string {
	return func() string {
		return outcome(answerTo[*kmsg.ProduceResponse](w, produceTo(12, 1, p, draftOf(10).encode())).Topics[0].Partitions[0].ErrorCode, "")
	}
}

func (w *wire) checkAlterConfigs() {
	for _, version := range w.versions(kmsg.AlterConfigs) {
		p := w.newTopic(1, "retention.bytes=9000000")
		w.expect("a dry run", w.replaceSettings(version, true, p.resource(), "max.message.bytes=500"), "ok")
		w.expect("after a dry run", w.takesLargeBatch(p)(), "ok")
		w.expect(atVersion(version), w.replaceSettings(version, false, p.resource(), "max.message.bytes=500"), "ok")
		w.shows("the new limit", w.takesLargeBatch(p), "MESSAGE_TOO_LARGE")
		w.shows("the new settings", w.ownSettings(p), "max.message.bytes=500")
		w.expect("no settings", w.replaceSettings(version, false, p.resource()), "ok")
		w.shows("the default limit", w.takesLargeBatch(p), "ok")
	}
}

func (w *wire) checkIncrementalAlterConfigs() {
	for _, version := range w.versions(kmsg.IncrementalAlterConfigs) {
		p := w.newTopic(1, "retention.bytes=9000000")
		edit := func(edits ...string) string { return w.editSettings(version, false, p.resource(), edits...) }
		w.expect("a dry run", w.editSettings(version, true, p.resource(), "max.message.bytes=500"), "ok")
		w.expect("after a dry run", w.takesLargeBatch(p)(), "ok")
		w.expect(atVersion(version), edit("max.message.bytes=500"), "ok")
		w.shows("the new limit", w.takesLargeBatch(p), "MESSAGE_TOO_LARGE")
		w.shows("the new settings", w.ownSettings(p), "max.message.bytes=500; retention.bytes=9000000")
		w.expect("delete", edit("delete max.message.bytes", "delete retention.bytes", "delete segment.ms"), "ok")
		w.shows("the default limit", w.takesLargeBatch(p), "ok")

		const list = "leader.replication.throttled.replicas"
		w.expect("append", edit("append "+list+"=0:1,1:1"), "ok")
		w.expect("append again", edit("append "+list+"=1:1,2:1"), "ok")
		w.expect("subtract", edit("subtract "+list+"=0:1,9:1"), "ok")
		w.shows("the list", w.ownSettings(p), list+"=1:1,2:1")
		w.expect("append to a number", edit("append retention.ms=1"), "INVALID_CONFIG")
		w.differs("an unknown operation", edit("multiply retention.ms=1"), "INVALID_REQUEST", serverError)
	}
}

func (w *wire) checkAlterRefusals() {
	p := w.newTopic(1, "retention.bytes=9000000")
	for way, alter := range map[string]func(int16, bool, wireResource, ...string) string{"replace": w.replaceSettings, "edit": w.editSettings} {
		for _, c := range []struct {
			resource wireResource
			settings []string
			want     string
		}{
			{p.resource(), []string{"no.such.key=1"}, "INVALID_CONFIG"},
			{p.resource(), []string{"segment.ms=5000", "retention.ms=soon"}, "INVALID_CONFIG"},
			{p.resource(), []string{"compression.type=brotli"}, "INVALID_CONFIG"},
			{p.resource(), []string{"retention.ms"}, "INVALID_REQUEST"},
			{p.resource(), []string{"retention.ms=1", "retention.ms=2"}, "INVALID_REQUEST"},
			{absentPartition.resource(), []string{"retention.ms=1"}, "UNKNOWN_TOPIC_OR_PARTITION"},
			{wireResource{99, "x"}, []string{"retention.ms=1"}, "INVALID_REQUEST"},
			{brokerResource, []string{"auto.create.topics.enable=false"}, "INVALID_REQUEST"},
		} {
			w.expect(fmt.Sprint(way, c.resource, c.settings), alter(1, false, c.resource, c.settings...), c.want)
		}
		w.expect(way+" a broker's default", alter(1, true, brokerResource, "log.retention.ms=1000"), "ok")
	}
	w.expect("the settings", w.ownSettings(p)(), "retention.bytes=9000000")
}
