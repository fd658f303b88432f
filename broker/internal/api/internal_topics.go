package api

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/txn"
)

// leastSegmentBytes is the least that segment.bytes may be.
const leastSegmentBytes = 1 << 20

// An internalTopic is one that a coordinator keeps its state in.
type internalTopic struct {
	name string
	// users and stake put it in an operator's terms: who needs it, and what it holds for them.
	users, stake string

	partitions int32
	factor     int16
	factorKey  string
	configs    []kmsg.CreateTopicsRequestTopicConfig

	fewBrokersLog rate.Sometimes
}

func internalTopics(settings *config.Broker) map[string]*internalTopic {
	set := func(name, value string) kmsg.CreateTopicsRequestTopicConfig {
		return kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value}
	}
	segments := func(bytes int) kmsg.CreateTopicsRequestTopicConfig {
		return set("segment.bytes", strconv.Itoa(max(bytes, leastSegmentBytes)))
	}
	g, t := settings.Groups, settings.Transactions
	return map[string]*internalTopic{
		group.Topic: {
			name: group.Topic, users: "consumer groups", stake: "offsets",
			partitions: g.Partitions, factor: g.ReplicationFactor, factorKey: "offsets.topic.replication.factor",
			configs:       []kmsg.CreateTopicsRequestTopicConfig{set("compression.type", "producer"), segments(g.SegmentBytes)},
			fewBrokersLog: rate.Sometimes{Interval: time.Hour},
		},
		txn.Topic: {
			name: txn.Topic, users: "transactions", stake: "outcomes",
			partitions: t.Partitions, factor: t.ReplicationFactor, factorKey: "transaction.state.log.replication.factor",
			configs: []kmsg.CreateTopicsRequestTopicConfig{
				set("compression.type", "uncompressed"), segments(t.SegmentBytes),
				set("min.insync.replicas", strconv.Itoa(t.MinISR)), set("unclean.leader.election.enable", "false"),
			},
			fewBrokersLog: rate.Sometimes{Interval: time.Hour},
		},
	}
}

// ensure creates an internal topic if it is missing. The clients that ask meanwhile
// share the attempt.
func (c *call) ensure(ctx context.Context, t *internalTopic) error {
	im := c.replicas.Image()
	if im.Topic(t.name) != nil {
		return nil
	}
	if brokers := len(im.Brokers()); brokers < int(t.factor) {
		t.fewBrokersLog.Do(func() {
			c.logger.Warn(t.users+" wait for more brokers: start them, or lower "+t.factorKey, "brokers", brokers, t.factorKey, t.factor)
		})
		return meta.Refuse(kerr.InvalidReplicationFactor, "%s is %d, and the number of brokers %d", t.factorKey, t.factor, brokers)
	}
	_, err, _ := c.creating.Do(t.name, func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
		defer cancel()
		_, err := c.createTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: useDefault, ReplicationFactor: useDefault}, false)
		if errors.Is(err, kerr.TopicAlreadyExists) && c.recentImage(ctx).Topic(t.name) != nil {
			return nil, nil
		}
		return nil, err
	})
	return err
}

// shape gives a request to create the topic the defaults that are its own.
func (t *internalTopic) shape(in kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsRequestTopic {
	if len(in.ReplicaAssignment) == 0 && in.NumPartitions == useDefault {
		in.NumPartitions = t.partitions
	}
	if len(in.ReplicaAssignment) == 0 && in.ReplicationFactor == useDefault {
		in.ReplicationFactor = t.factor
	}
	in.Configs = slices.Concat(t.configs, in.Configs) // Of two values for a name, the later counts.
	return in
}

// checkUpgraded holds back the first transaction until every broker can read a marker.
func checkUpgraded(im *meta.Image, topic string) error {
	for _, b := range im.Brokers() {
		if topic == txn.Topic && b.Formats[txn.FormatName] < txn.FormatVersion {
			return meta.Refuse(kerr.InvalidRequest, "broker %d last ran a version without transactions: upgrade or unregister it", b.ID)
		}
	}
	return nil
}

// errFixed keeps each id's records in the partition that the id leads to.
func (t *internalTopic) errFixed() error {
	return meta.Refuse(kerr.InvalidPartitions, "%s cannot grow: %s would lose their %s", t.name, t.users, t.stake)
}

// keepSafe keeps the topic compacted and local. It puts back a setting that is missing,
// and refuses another value. A nil topic, which is any other, passes.
func (t *internalTopic) keepSafe(config map[string]string) (map[string]string, error) {
	if t == nil {
		return config, nil
	}
	safe := map[string]string{"cleanup.policy": "compact", "remote.storage.enable": "false"}
	for name, value := range safe {
		if asked, ok := config[name]; ok && asked != value {
			return nil, meta.Refuse(kerr.InvalidConfig, "%s must keep %s=%s, or %s could lose their %s", t.name, name, value, t.users, t.stake)
		}
	}
	maps.Copy(config, safe)
	return config, nil
}
