package config

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// summaries renders each entry as its value and source, then its synonyms.
func summaries(entries []Entry) map[string]string {
	sources := map[kmsg.ConfigSource]string{
		sourceTopic: "topic", sourceStatic: "static", sourceDefault: "default", kmsg.ConfigSourceGroupConfig: "group",
		kmsg.ConfigSourceDynamicBrokerConfig: "broker", kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster",
	}
	show := func(v *string) string {
		if v == nil {
			return "null"
		}
		return *v
	}
	byName := map[string]string{}
	for _, e := range entries {
		byName[e.Name] = fmt.Sprintf("%s from %s:", show(e.Value), sources[e.Source])
		for _, s := range e.Synonyms {
			byName[e.Name] += fmt.Sprintf(" %s:%s=%s", sources[s.Source], s.Name, show(s.Value))
		}
	}
	return byName
}

func TestDescribeTopic(t *testing.T) {
	got := summaries(load(t, "log.retention.minutes=2", "log.roll.hours=1").DescribeTopic(pairs("retention.ms=5")))
	for name, want := range map[string]string{
		"retention.ms":            "5 from topic: topic:retention.ms=5 static:log.retention.minutes=2 default:log.retention.hours=168",
		"segment.ms":              "3600000 from static: static:log.roll.hours=1 default:log.roll.hours=168",
		"remote.storage.enable":   "true from default: default:log.remote.storage.enable=true",
		"remote.log.copy.disable": "false from default: default:remote.log.copy.disable=false",
	} {
		equal(t, got[name], want)
	}
}

func TestDescribeBroker(t *testing.T) {
	entries := load(t, "broker.id=3", "log.dirs=/d", "remote.storage.access.key=a", "remote.storage.secret.key=s").DescribeBroker()
	got := summaries(entries)
	for name, want := range map[string]string{
		"node.id":                          "3 from static: static:broker.id=3 default:node.id=1",
		"broker.rack":                      "null from default:",
		"max.connections.per.ip.overrides": " from default: default:max.connections.per.ip.overrides=",
		"log.retention.ms":                 "604800000 from default: default:log.retention.hours=168",
		"log.retention.hours":              "168 from default: default:log.retention.hours=168",
		"remote.storage.url":               "file:///d/_bucket from default: default:remote.storage.url=file:///d/_bucket",
		"remote.storage.secret.key":        "null from static: static:remote.storage.secret.key=null",
		"offsets.topic.replication.factor": "1 from default: default:offsets.topic.replication.factor=1",
	} {
		equal(t, got[name], want)
	}
	for _, e := range entries {
		secret := e.Type == kmsg.ConfigTypePassword || regexp.MustCompile(`\.(key|password|secret)$`).MatchString(e.Name)
		if e.Doc == "" || e.Sensitive != secret {
			t.Errorf("%+v", e)
		}
	}
}

// Tools copy a topic by creating another with everything that was described.
func TestDescribedSettingsCreateAnEqualTopic(t *testing.T) {
	b, own := load(t, "log.retention.hours=1"), pairs("compression.type=lz4")
	all := map[string]string{}
	for _, e := range b.DescribeTopic(own) {
		all[e.Name] = *e.Value
	}
	other := load(t)
	copied, err := other.CheckTopic(nil, all)
	equal(t, err, nil)
	equal(t, other.Topic(copied), b.Topic(own))
}
