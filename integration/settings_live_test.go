package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

var allBrokers = wireResource{kmsg.ConfigResourceTypeBroker, ""}

// source gives a setting's value, and where that comes from.
func (w *wire) source(r wireResource, key string) func() string {
	return func() string {
		value, _, _ := strings.Cut(w.setting(r, key), " (")
		return value
	}
}

// The scripts change what every topic inherits, so they have brokers to themselves.
func TestKafkaToolBrokerAndFirnChangeDefaultsAlike(t *testing.T) {
	wireScripts{
		"precedence":    (*wire).checkLivePrecedence,
		"every default": (*wire).checkEveryDefaultIsLive,
		"a group":       (*wire).checkGroupsOwnHeartbeat,
		"refusals":      (*wire).checkLiveRefusals,
	}.run(t, harness.Settings{"message.max.bytes": "2000000", "offsets.topic.num.partitions": "1"})
}

func (w *wire) checkLivePrecedence() {
	const key = "message.max.bytes"
	inheriting, own := w.newTopic(1), w.newTopic(1, "max.message.bytes=9000")
	w.expect("a dry run", w.editSettings(1, true, allBrokers, key+"=500"), "ok")
	w.expect("after a dry run", w.takesLargeBatch(inheriting)(), "ok")

	w.expect("for all", w.editSettings(1, false, allBrokers, key+"=500"), "ok")
	w.shows("the cluster's limit", w.takesLargeBatch(inheriting), "MESSAGE_TOO_LARGE")
	w.expect("a new topic", w.takesLargeBatch(w.newTopic(1))(), "MESSAGE_TOO_LARGE")
	w.expect("a topic's own limit", w.takesLargeBatch(own)(), "ok")

	w.expect("for one", w.replaceSettings(2, false, brokerResource, key+"=8000"), "ok")
	w.shows("the broker's limit", w.takesLargeBatch(inheriting), "ok")
	const chain = key + "=8000 DYNAMIC_BROKER_CONFIG; " + key + "=500 DYNAMIC_DEFAULT_BROKER_CONFIG; " +
		key + "=2000000 STATIC_BROKER_CONFIG; " + key + "=1048588 DEFAULT_CONFIG)"
	w.expect("the broker", w.setting(brokerResource, key), "8000 DYNAMIC_BROKER_CONFIG ("+chain)
	w.expect("the heir", w.setting(inheriting.resource(), "max.message.bytes"), "8000 DYNAMIC_BROKER_CONFIG ("+chain)
	w.expect("the other", w.setting(own.resource(), "max.message.bytes"), "9000 DYNAMIC_TOPIC_CONFIG (max.message.bytes=9000 DYNAMIC_TOPIC_CONFIG; "+chain)
	w.expect("the cluster", w.setting(allBrokers, key), "500 DYNAMIC_DEFAULT_BROKER_CONFIG ("+key+"=500 DYNAMIC_DEFAULT_BROKER_CONFIG)")

	w.expect("none for one", w.replaceSettings(2, false, brokerResource), "ok")
	w.shows("the cluster's limit again", w.takesLargeBatch(inheriting), "MESSAGE_TOO_LARGE")
	w.expect("none for all", w.editSettings(1, false, allBrokers, "delete "+key), "ok")
	w.shows("the file's limit", w.takesLargeBatch(inheriting), "ok")
}

func (w *wire) checkEveryDefaultIsLive() {
	p := w.newTopic(1)
	var set, unset []string
	for _, s := range inheritedSettings {
		if s.topic != "remote.storage.enable" {
			set = append(set, s.broker+"="+s.value)
		}
		if s.topic != "min.insync.replicas" { // which Kafka will not let go of
			unset = append(unset, "delete "+s.broker)
		}
	}
	w.expect("set", w.editSettings(1, false, allBrokers, set...), "ok")
	for _, s := range inheritedSettings {
		if s.topic != "remote.storage.enable" {
			w.shows(s.topic, w.source(p.resource(), s.topic), s.value+" DYNAMIC_DEFAULT_BROKER_CONFIG")
		}
	}
	w.expectAppendTime(p, 0)
	w.expect("the codec", fmt.Sprint(w.batchAt(p, 0).Attributes&7), "1")
	w.expect("unset", w.editSettings(1, false, allBrokers, unset...), "ok")
	w.shows("the default", w.source(p.resource(), "compression.type"), "producer DEFAULT_CONFIG")
}

func (w *wire) checkLiveRefusals() {
	for want, refused := range map[string][]string{
		"INVALID_CONFIG": {"min.insync.replicas=2", "append log.retention.ms=1"},
		"INVALID_REQUEST": {
			"log.retention.hours=1", "num.partitions=2", "log.segment.bytes=5", "log.retention.ms=soon", "log.retention.ms=0",
			"log.local.retention.ms=9999999999",
		},
	} {
		for _, edit := range refused {
			w.expect(edit, w.editSettings(1, false, brokerResource, edit), want)
		}
	}
	for _, edit := range []string{"no.such.key=1", "num.io.threads=9", "log.remote.storage.enable=false"} {
		w.differs(edit, w.editSettings(1, true, brokerResource, edit), "INVALID_REQUEST", "ok")
	}
	w.differs("one broker's cleanup", w.editSettings(1, true, brokerResource, "log.cleanup.policy=delete"), "INVALID_CONFIG", "ok")
	w.differs("no minimum for all", w.editSettings(1, true, allBrokers, "delete min.insync.replicas"), "ok", "INVALID_CONFIG")
}

func (w *wire) checkGroupSettings() {
	const session = "consumer.session.timeout.ms"
	p := w.newTopic(1)
	g := wireResource{kmsg.ConfigResourceTypeGroupConfig, "of/" + p.topic}
	list := func(version int16, kinds ...int8) string {
		resp := answerTo[*kmsg.ListConfigResourcesResponse](w, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: kinds})
		var names []string
		for _, r := range resp.ConfigResources {
			if r.Type == int8(kmsg.ConfigResourceTypeBroker) || r.Name == p.topic || r.Name == g.name {
				names = append(names, r.Name)
			}
		}
		slices.Sort(names)
		return outcome(resp.ErrorCode, strings.Join(names, " "))
	}
	described := func() string { return w.setting(g, session) }
	const inherited = "group." + session + "=45000 DEFAULT_CONFIG)"

	w.expect("a dry run", w.editSettings(1, true, g, session+"=50000"), "ok")
	w.expect("the default", described(), "45000 DEFAULT_CONFIG ("+inherited)
	w.expect("set", w.editSettings(1, false, g, session+"=50000"), "ok")
	w.shows("its own", described, fmt.Sprintf("50000 %s (%s=50000 %[1]s; %[3]s", kmsg.ConfigSourceGroupConfig, session, inherited))
	for _, edit := range []string{session + "=44999", session + "=soon", "consumer.heartbeat.interval.ms=15001", "append " + session + "=1", "no.such.key=1"} {
		w.expect(edit, w.editSettings(1, false, g, edit), "INVALID_CONFIG")
	}
	w.expect("no name", w.editSettings(1, false, wireResource{g.kind, ""}, session+"=50000"), "INVALID_REQUEST")

	all := []string{"1", g.name, p.topic}
	slices.Sort(all)
	w.expect("every resource", list(1), strings.Join(all, " "))
	w.expect("groups", list(1, int8(g.kind)), g.name)
	w.expect("client metrics", list(0), "ok")
	w.expect("an unknown kind", list(1, 99), "UNSUPPORTED_VERSION")
	w.expect("replaced by nothing", w.replaceSettings(2, false, g), "ok")
	w.shows("no groups", func() string { return list(1, int8(g.kind)) }, "ok")
}

func (w *wire) checkGroupsOwnHeartbeat() {
	p, g := w.newTopic(1), wireResource{kmsg.ConfigResourceTypeGroupConfig, "billing"}
	w.expect("a heartbeat of its own", w.editSettings(1, false, g, "consumer.heartbeat.interval.ms=7000"), "ok")
	w.await("what a member is told", func() string {
		answerTo[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: g.name})
		resp := answerTo[*kmsg.ConsumerGroupHeartbeatResponse](w, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: g.name, MemberID: "member", RebalanceTimeoutMillis: 1000,
			SubscribedTopicNames: []string{p.topic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
		return outcome(resp.ErrorCode, fmt.Sprint(resp.HeartbeatIntervalMillis))
	}, "7000")
}

func TestLiveDefaultsGovernBothTiersAndOutlastACrash(t *testing.T) {
	t.Parallel()
	const hour = 3_600_000
	b := harness.StartBroker(t)
	w := dialWire(t, b.Addr)
	own, inheriting := w.newTopic(1, "retention.ms=-1", "local.retention.ms=-1"), w.newTopic(1)
	start := func(p wirePartition, place int64) func() string { return func() string { return w.offsetAt(p, place) } }
	w.expect("small segments", w.editSettings(1, false, allBrokers, "log.segment.bytes=1048576"), "ok")
	for _, p := range []wirePartition{own, inheriting} {
		value := wireText(600_000) // one to a segment
		w.fill(p, draftAfter(-4*hour).holding(value), draftAfter(-2*hour).holding(value), draftAfter(0).holding(value))
	}
	w.expect("evict", w.editSettings(1, false, brokerResource, fmt.Sprint("log.local.retention.ms=", hour)), "ok")
	w.await("the local start", start(inheriting, harness.EarliestLocal), "2")
	w.expect("compacting cold topics", w.editSettings(1, false, allBrokers, "log.cleanup.policy=compact"), "INVALID_REQUEST")

	b.Kill()
	b.Start()
	w = dialWire(t, b.Addr)
	w.expect("one broker's", w.source(inheriting.resource(), "local.retention.ms")(), "3600000 DYNAMIC_BROKER_CONFIG")
	w.expect("every broker's", w.source(inheriting.resource(), "segment.bytes")(), "1048576 DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.expect("the log start", w.offsetAt(inheriting, harness.Earliest), "0")
	w.expect("expire", w.editSettings(1, false, allBrokers, fmt.Sprint("log.retention.ms=", 3*hour)), "ok")
	w.await("the log start", start(inheriting, harness.Earliest), "1")
	w.expect("the topic with its own limits", start(own, harness.EarliestLocal)(), "0")
}

func TestProducersExpireByALiveSetting(t *testing.T) {
	t.Parallel()
	w := dialWire(t, harness.StartBroker(t).Addr)
	p, id := w.newTopic(1), w.newProducer(4)
	gap := func() string { return w.write(p, draftOf(1).from(id, 0, 5)) }
	w.expect("a first batch", w.write(p, draftOf(1).from(id, 0, 0)), "0")
	w.expect("a known producer's gap", gap(), "OUT_OF_ORDER_SEQUENCE_NUMBER")
	w.expect("a short memory", w.editSettings(1, false, allBrokers, "producer.id.expiration.ms=1"), "ok")
	w.await("a forgotten producer's gap", gap, "1")
}

func TestKafkaToolConfigsChangesBrokersAndGroups(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	b := harness.StartBroker(t, quickGroups)
	configs := func(line string) string { return b.KafkaTool("ConfigCommand", strings.Fields(line)...) }
	for entity, setting := range map[string]string{
		"brokers --entity-default":     "log.retention.ms=86400000",
		"brokers --entity-name 1":      "compression.type=zstd",
		"groups --entity-name billing": "consumer.session.timeout.ms=60000",
	} {
		key, _, _ := strings.Cut(setting, "=")
		kind, _, _ := strings.Cut(entity, " ")
		configs("--alter --add-config " + setting + " --entity-type " + entity)
		for _, described := range []string{entity, kind} {
			harness.ExpectMatches(t, configs("--describe --entity-type "+described), "(?m)^ +"+setting+" sensitive=false", 1)
		}
		configs("--alter --delete-config " + key + " --entity-type " + entity)
		harness.ExpectMatches(t, configs("--describe --entity-type "+kind), key, 0)
	}
}
