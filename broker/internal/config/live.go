package config

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// Live holds the settings that were changed for a running broker: its Own, which
// win, and those for every broker of the Cluster. Both beat its file.
type Live struct{ Own, Cluster map[string]string }

// At returns this broker's settings as they are in force at an image.
func (b *Broker) At(im *meta.Image) *Broker {
	return b.With(Live{Own: im.BrokerConfig(b.NodeID), Cluster: im.BrokerConfig(meta.NoBroker)})
}

// With returns the settings that b started with, under live ones. It returns b
// itself if it already has those.
func (b *Broker) With(live Live) *Broker {
	if maps.Equal(live.Own, b.live.Own) && maps.Equal(live.Cluster, b.live.Cluster) {
		return b
	}
	next := *b
	next.live = live
	next.resolveLive()
	return &next
}

// resolveLive works out all that depends on a setting that can change live.
func (b *Broker) resolveLive() {
	b.inherited = make(map[string]value, len(topicSettings))
	for name, s := range topicSettings {
		b.inherited[name] = value(s.def)
		if s.broker != "" {
			b.inherited[name] = b.get(s.broker)
		}
	}
	b.Tier.ProducerExpiry = b.get("producer.id.expiration.ms").duration()
	b.Tier.UploadInterval = max(0, b.get("remote.upload.interval.ms").duration())
	b.Tier.UploadRate = b.get("remote.log.manager.copy.max.bytes.per.second").int64()
	b.Tier.ColdReadRate = b.get("remote.log.manager.fetch.max.bytes.per.second").int64()
	b.Tier.BucketScrubInterval = b.get("remote.storage.scrub.interval.ms").duration()
	b.Tier.BucketScrubRate = b.get("remote.storage.scrub.bytes.per.second").int64()
	b.Connections, b.MaxBrokerPartitions = b.connections(), b.get("max.partitions.per.broker").int()
	b.Retention.Cleaner = b.cleaner()
	b.Groups.Consumer.Assignment = b.get("group.consumer.assignment.interval.ms").duration()
	b.Transactions.Verify = b.get("transaction.partition.verification.enable").bool()
}

// chain lists the live values of a broker setting, the winner first.
func (live Live) chain(key string) []Synonym {
	s := brokerSettings[key]
	var chain []Synonym
	add := func(settings map[string]string, source kmsg.ConfigSource) {
		// Stored settings may come from another version of Firn.
		if text, ok := settings[key]; ok && s.changesLive() {
			if text, err := s.kind.parse(text); err == nil {
				chain = append(chain, Synonym{key, &text, source})
			}
		}
	}
	if agreed[key] == "" {
		add(live.Own, kmsg.ConfigSourceDynamicBrokerConfig)
	}
	add(live.Cluster, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	return chain
}

// changesLive reports whether a broker setting can change while the broker runs.
// Kafka's defaults of topic settings all can. Firn's own for tiering cannot: one
// request would stop the uploads of every topic, and discard the cold records of some.
func (s *setting) changesLive() bool {
	return s.live || s.topic != "" && s.broker != "" && s.topic != "remote.storage.enable"
}

// agreed holds the live settings that cannot be given to one broker, with the reason.
var agreed = map[string]string{
	"min.insync.replicas":       "a partition's leader and the controller must agree on it",
	"max.partitions.per.broker": "any broker places partitions on all the others",
	"log.cleanup.policy":        "a partition's replicas must agree on whether it is compacted or tiered",
}

// DescribeCluster lists, by name, the live settings that are set for every broker.
func DescribeCluster(settings map[string]string) []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if s, ok := brokerSettings[name]; ok {
			if chain := (Live{Cluster: settings}).chain(name); len(chain) > 0 {
				entries = append(entries, s.entry(name, chain[0].Value, chain[0].Source, chain))
			}
		}
	}
	return entries
}
