package config

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

const leaderRate, followerRate = "leader.replication.throttled.rate", "follower.replication.throttled.rate"

// edits reads changes such as "a=1 -b c+=x d-=y".
func edits(text string) (changes []Change) {
	for word := range strings.FieldsSeq(text) {
		name, v, _ := strings.Cut(word, "=")
		c := Change{Name: strings.Trim(name, "+-"), Value: &v}
		switch {
		case name[0] == '-':
			c.Op, c.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(name, "+"):
			c.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(name, "-"):
			c.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		changes = append(changes, c)
	}
	return changes
}

func refusedWith(t *testing.T, err error, code *kerr.Error, words string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %s with %q", err, code.Message, words)
	}
}

func TestWhatIsLiveInKafkaIsLive(t *testing.T) {
	// Kafka does not describe its throttles, and binds listeners anew.
	ownWay := []string{leaderRate, followerRate, "replica.alter.log.dirs.io.max.bytes.per.second", "listeners", "listener.security.protocol.map"}
	ownWay = append(ownWay, "max.partitions.per.broker", "remote.upload.interval.ms")                    // which it does not have
	ownWay = append(ownWay, "remote.storage.scrub.interval.ms", "remote.storage.scrub.bytes.per.second") // nor these
	inKafka := map[string]bool{}
	for _, k := range kafkaSettings(t) {
		inKafka[k.name] = inKafka[k.name] || k.scope == "live"
	}
	for _, e := range load(t).DescribeBroker() {
		// Firn keeps secrets out of etcd, and follows its key stores' files instead.
		if security := brokerSettings[e.Name].reach != wholeBroker || e.Sensitive || e.Name == providersKey || strings.HasPrefix(e.Name, "sasl."); security {
			equal(t, e.ReadOnly, true)
		} else if live := !e.ReadOnly; (live != inKafka[e.Name]) != slices.Contains(ownWay, e.Name) {
			t.Errorf("%s is live: %t; in Kafka: %t", e.Name, live, inKafka[e.Name])
		}
	}
}

func TestATopicBeatsItsBrokerWhichBeatsTheClusterAndTheFile(t *testing.T) {
	file := load(t, "log.retention.minutes=1", leaderRate+"=1")
	cluster := file.With(Live{Cluster: pairs("log.retention.ms=2 producer.id.expiration.ms=7 " + followerRate + "=4")})
	own := file.With(Live{Own: pairs("log.retention.ms=3 " + leaderRate + "=5"), Cluster: cluster.live.Cluster})
	for _, c := range []struct {
		b           *Broker
		age, expiry time.Duration
		throttles   [2]int64
	}{
		{file, time.Minute, day, [2]int64{1, math.MaxInt64}},
		{cluster, 2 * time.Millisecond, 7 * time.Millisecond, [2]int64{1, 4}},
		{own, 3 * time.Millisecond, 7 * time.Millisecond, [2]int64{5, 4}},
		{own.With(Live{}), time.Minute, day, [2]int64{1, math.MaxInt64}},
	} {
		leader, follower := c.b.Throttles()
		equal(t, [2]int64{leader, follower}, c.throttles)
		equal(t, c.b.Topic(nil).Policy.Age, c.age)
		equal(t, c.b.Tier.ProducerExpiry, c.expiry)
		equal(t, c.b.Topic(pairs("retention.ms=1000")).Policy.Age, time.Second)
	}

	const chain = "broker:log.retention.ms=3 cluster:log.retention.ms=2 static:log.retention.minutes=1 default:log.retention.hours=168"
	equal(t, summaries(own.DescribeBroker())["log.retention.ms"], "3 from broker: "+chain)
	equal(t, summaries(own.DescribeTopic(nil))["retention.ms"], "3 from broker: "+chain)
	equal(t, summaries(own.DescribeTopic(pairs("retention.ms=4")))["retention.ms"], "4 from topic: topic:retention.ms=4 "+chain)
}

func TestStoredSettingsThatWouldBeRefusedAreSkipped(t *testing.T) {
	b, stored := load(t), pairs("node.id=9 log.retention.hours=1 log.segment.bytes=unreadable of.a.later.version=1")
	later := b.With(Live{Own: pairs("min.insync.replicas=3"), Cluster: stored})
	equal(t, later.DescribeBroker(), b.DescribeBroker())
	equal(t, later.Topic(nil), b.Topic(nil))

	stored[leaderRate] = "2"
	equal(t, summaries(DescribeCluster(stored)), map[string]string{leaderRate: "2 from cluster: cluster:" + leaderRate + "=2"})
}

func TestLiveChanges(t *testing.T) {
	b := load(t, "log.retention.hours=1", "log.local.retention.bytes=50")
	one, all := b.LiveScope(meta.Empty(), b.NodeID), b.LiveScope(meta.Empty(), meta.NoBroker)
	old := pairs(followerRate + "=5 of.a.later.version=1")
	next, err := all.Alter(old, edits(leaderRate+"=010 -"+followerRate+" -node.id compression.type=LZ4 log.cleanup.policy-=delete min.insync.replicas=2"))
	equal(t, err, nil)
	equal(t, next, pairs(leaderRate+"=10 of.a.later.version=1 compression.type=lz4 log.cleanup.policy= min.insync.replicas=2"))
	equal(t, len(old), 2)

	for changes, words := range map[string]string{
		"log.remote.storage.enable=false":    "restart the broker, or set remote.storage.enable on a topic",
		"log.retention.hours=1":              "restart the broker, or change log.retention.ms",
		"listeners=PLAINTEXT://:1":           "cannot change while a broker runs",
		"num.io.threads=1":                   "has no effect in Firn",
		"leader.replication.throttle.rate=1": "did you mean " + leaderRate,
		"retention.ms=1":                     "did you mean log.retention.ms",
		leaderRate + "=-1":                   "0 or more",
		"log.segment.bytes=2MiB":             "write log.segment.bytes=2097152",
		"log.retention.ms=0":                 "every topic's records",
		"log.local.retention.ms=3600001":     "more on disk than log.retention.ms=3600000",
		"log.retention.bytes=49":             "log.local.retention.bytes=50 would keep more",

		"group.consumer.assignment.interval.ms=15001":                             "from 0 to 15000",
		"log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1": "would be above",
	} {
		_, err := one.Alter(old, edits(changes))
		refusedWith(t, err, kerr.InvalidRequest, words)
		_, err = all.Check(old, pairs(changes))
		refusedWith(t, err, kerr.InvalidRequest, words)
	}
	for changes, words := range map[string]string{
		"min.insync.replicas=2":     "--entity-default",
		"log.cleanup.policy=delete": "--entity-default",
		"log.retention.ms+=1":       "not a list",
	} {
		_, err := one.Alter(old, edits(changes))
		refusedWith(t, err, kerr.InvalidConfig, words)
	}
	if _, err := one.Check(nil, pairs("etcd.password=hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestARuleIsJudgedOnlyWhenAChangeTouchesIt(t *testing.T) {
	all := load(t, "log.retention.ms=10", "log.local.retention.ms=20").LiveScope(meta.Empty(), meta.NoBroker)
	_, err := all.Alter(nil, edits("log.segment.bytes=2000000"))
	equal(t, err, nil)
	_, err = all.Alter(pairs("log.retention.ms=30"), edits("-log.retention.ms"))
	refusedWith(t, err, kerr.InvalidRequest, "would keep more on disk")
}

func TestADefaultCompactsNoTopicThatIsTiered(t *testing.T) {
	for _, c := range []struct {
		own       string
		coldBytes int64
		refused   bool
	}{
		{"", 0, false},
		{"", 1, true},
		{"remote.log.delete.on.disable=true", 1, true},
		{"remote.storage.enable=true", 0, true},
		{"remote.storage.enable=true cleanup.policy=delete", 1, false},
	} {
		store := metatest.New()
		store.Start(1, false)
		configure, err := store.Create("orders", []int32{1}).Configure(pairs(c.own))
		equal(t, err, nil)
		store.Commit(configure)
		topic := store.Image.Topic("orders")
		upload, err := store.Image.MovePointer(topic.ID, 0, topic.Partitions[0].Epoch, meta.Pointer{}, meta.Pointer{End: c.coldBytes, Bytes: c.coldBytes})
		equal(t, err, nil)
		store.Commit(upload)

		next, err := load(t).LiveScope(store.Image, meta.NoBroker).Alter(nil, edits("log.cleanup.policy+=compact"))
		if c.refused {
			refusedWith(t, err, kerr.InvalidRequest, "topic orders would inherit compaction")
		} else if err != nil || !strings.Contains(next["log.cleanup.policy"], "compact") {
			t.Errorf("%+v: got %v, %v", c, next, err)
		}
	}
}

func TestTheBucketsRateLimitsAreLiveAndTheirWindowsHaveNoMeaning(t *testing.T) {
	const upload, read = "remote.log.manager.copy.max.bytes.per.second", "remote.log.manager.fetch.max.bytes.per.second"
	b := load(t, upload+"=1", read+"=2", "remote.log.manager.fetch.quota.window.num=5", "remote.log.manager.copy.max.bytes.per.sec=3")
	equal(t, []int64{b.Tier.UploadRate, b.Tier.ColdReadRate}, []int64{1, 2})
	warned(t, b, "no meaning", "remote.log.manager.fetch.quota.window.num")
	warned(t, b, "unknown", upload)
	b = b.With(Live{Own: map[string]string{upload: "3"}, Cluster: map[string]string{upload: "4", read: "5"}})
	equal(t, []int64{b.Tier.UploadRate, b.Tier.ColdReadRate}, []int64{3, 5})
}
