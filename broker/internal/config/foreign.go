package config

import (
	"slices"
	"strings"
)

// patterns are keys, and prefixes that end in a star.
type patterns []string

func (ps patterns) match(key string) bool {
	return slices.ContainsFunc(ps, func(p string) bool {
		prefix, wild := strings.CutSuffix(p, "*")
		return key == p || wild && strings.HasPrefix(key, prefix)
	})
}

// meaningless holds Kafka's keys for machinery that Firn does without: KRaft
// and ZooKeeper, thread pools, purgatories, the pacing of its fetchers and its
// controller, the windows over which it samples rates, JMX, checkpoints,
// storage plugins, Java's security classes, and a client's login.
var meaningless = patterns{
	"process.roles", "controller.listener.names", "controller.quorum.*", "controller.performance.*",
	"controller.socket.timeout.ms", "metadata.log.*", "metadata.max.*", "internal.metadata.*", "zookeeper.*",
	"broker.heartbeat.interval.ms", "broker.id.generation.enable", "reserved.broker.max.id",
	"initial.broker.registration.timeout.ms", "server.max.startup.time.ms", "early.start.listeners",
	"inter.broker.protocol.version", "log.message.format.version", "unstable.*",
	"request.timeout.ms", "socket.connection.setup.*", "socket.listen.backlog.size",

	"background.threads", "num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir",
	"num.replica.alter.log.dirs.threads", "queued.max.requests",
	"delete.records.purgatory.purge.interval.requests", "fetch.purgatory.purge.interval.requests",
	"producer.purgatory.purge.interval.requests", "producer.id.expiration.check.interval.ms",

	"num.replica.fetchers", "replica.fetch.backoff.ms", "replica.fetch.min.bytes", "replication.quota.*",
	"follower.fetch.last.tiered.offset.enable", "leader.imbalance.per.broker.percentage",
	"controlled.shutdown.max.retries", "controlled.shutdown.retry.backoff.ms", "unclean.leader.election.interval.ms",

	"group.coordinator.*", "group.consumer.assignor.offload.enable", "group.consumer.regex.refresh.interval.ms",
	"offsets.load.buffer.size", "offsets.commit.required.acks",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms", "transaction.remove.expired.transaction.cleanup.interval.ms",
	"transaction.state.log.load.buffer.size", "add.partitions.to.txn.*",

	"ssl.protocol", "ssl.keymanager.algorithm", "ssl.secure.random.implementation", "ssl.allow.dn.changes", "ssl.allow.san.changes",
	"sasl.mechanism.controller.protocol", "sasl.login.*", "sasl.oauthbearer.jwks.endpoint.retry.*", "sasl.oauthbearer.scope.claim.name",
	"security.protocol", "sasl.mechanism",

	"kafka.metrics.*", "metric.reporters", "metrics.*",

	"log.flush.offset.checkpoint.interval.ms", "log.flush.start.offset.checkpoint.interval.ms",
	"replica.high.watermark.checkpoint.interval.ms", "log.initial.task.delay.ms", "log.dir.failure.timeout.ms",
	"log.cleaner.io.buffer.*",

	"remote.log.storage.system.enable", "remote.log.storage.manager.*", "remote.log.metadata.*",
	"remote.log.manager.thread.pool.size", "remote.log.manager.copier.*", "remote.log.manager.expiration.*",
	"remote.log.manager.follower.*", "remote.log.manager.task.*",
	"remote.log.manager.copy.quota.window.*", "remote.log.manager.fetch.quota.window.*", "remote.log.reader.*",
	"remote.log.index.*", "remote.fetch.max.wait.ms", "remote.list.offsets.request.timeout.ms",
	"rsm.config.*", "rlmm.config.*",
}

// lacking holds Kafka's keys for features that Firn does not have. The first
// match counts, and any match here counts before one in meaningless.
var lacking = []struct {
	feature string
	keys    patterns
}{
	{"share groups", patterns{"group.share.*", "share.*", "errors.deadletterqueue.*"}},
	{"streams groups", patterns{"group.streams.*"}},
	{"groups that mix protocols", patterns{"group.consumer.migration.policy"}},
	{"two-phase commit", patterns{"transaction.two.phase.commit.enable"}},
	{"Kerberos", patterns{"sasl.kerberos.*"}},
	{"delegation tokens", patterns{"delegation.token.*"}},
	{"signed assertions for its own token", patterns{"sasl.oauthbearer.assertion.*"}},
	{"such setting for a single listener", patterns{"listener.name.*"}},
	{"quotas of these kinds", patterns{"max.connection.creation.rate", "controller.quota.*", "alter.log.dirs.replication.quota.*"}},
	{"plugins", patterns{
		"config.providers.*", "create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class",
		"sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class", "sasl.oauthbearer.jwt.retriever.class",
	}},
	{"delayed uploads", patterns{"log.remote.copy.lag.*"}},
	{"cordoned log dirs", patterns{"cordoned.log.dirs"}},
	{"client telemetry", patterns{"telemetry.max.bytes"}},
}

func lackingFeature(key string) string {
	for _, group := range lacking {
		if group.keys.match(key) {
			return group.feature
		}
	}
	return ""
}

// isKnown reports whether a key is Firn's or Kafka's.
func isKnown(key string) bool {
	return baseOf(key) != nil || lackingFeature(key) != "" || meaningless.match(key)
}

// sortForeign takes the keys that are not in the table. It adds Kafka's to idle,
// under the reason why they have no effect, and warns of each of the others. It
// quotes no value: any of them could be a password.
func (l *loader) sortForeign(keys []string, idle map[string][]string) {
	var ignored []string
	for _, key := range keys {
		switch feature := lackingFeature(key); {
		case l.isForController(key):
			ignored = append(ignored, key)
		case baseOf(key) != nil && baseOf(key).reach != wholeBroker:
			const reason = "no such listener or mechanism"
			idle[reason] = append(idle[reason], key)
		case feature != "":
			reason := "this version of Firn has no " + feature
			idle[reason] = append(idle[reason], key)
		case meaningless.match(key):
			ignored = append(ignored, key)
		default:
			l.warnf("%s is unknown, and ignored%s", l.mention(key), l.hint(key))
		}
	}
	if ignored = append(ignored, l.controllerListeners()...); len(ignored) > 0 {
		idle["no meaning in Firn"] = ignored
	}
}

// hint proposes a broker setting for an unknown key, spelled for the place
// where that key was set.
func (l *loader) hint(key string) string {
	name := nearest(key, brokerSettings)
	if s, ok := topicSettings[key]; ok {
		if name = s.broker; name == "" {
			return "; it can be set on topics only"
		}
	}
	if name != "" && l.inputs[key].layer == fromEnvironment {
		name = envName(name)
	}
	return didYouMean(name)
}
