package config

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTheInterBrokerListener(t *testing.T) {
	const (
		local  = " etcd.endpoints=127.0.0.1:2379"
		remote = " etcd.endpoints=etcd:2379"
		two    = "listeners=OUT://h:1,IN://h:2"
	)
	// Each case is the settings, the listener, and a part of the one warning, if any.
	for _, c := range [][3]string{
		{"listeners=OUT://h:1,PLAINTEXT://h:2" + remote, "PLAINTEXT"},
		{"listeners=OUT://h:1,PLAINTEXT://h:2 security.inter.broker.protocol=plaintext" + remote, "PLAINTEXT"},
		{two + " inter.broker.listener.name=in" + remote, "IN"},
		{two + " inter.broker.listener.name=IN security.inter.broker.protocol=PLAINTEXT", "IN"},
		{two, "OUT"},
		{"listeners=IN://h:1" + remote, "IN"},
		{two + remote, "OUT", "write inter.broker.listener.name=OUT"},
		{two + " inter.broker.listener.name=CONTROLLER", "OUT", "names no listener"},

		{local, "PLAINTEXT"},
		{remote, "PLAINTEXT", "write listeners=PLAINTEXT://:9092 and advertised.listeners=PLAINTEXT://HOST:9092 with"},
		{"listeners=PLAINTEXT://:1 advertised.listeners=PLAINTEXT://localhost:1" + remote, "PLAINTEXT", "only from this machine"},
		{"listeners=PLAINTEXT://[::1]:1 advertised.listeners=PLAINTEXT://h:1" + local, "PLAINTEXT", "accepts only this machine"},
		{"listeners=OUT://localhost:1,IN://h:2 inter.broker.listener.name=IN" + remote, "IN"},
	} {
		t.Run(c[0], func(t *testing.T) {
			b := load(t, strings.Fields(c[0]+" remote.storage.url=s3://bucket listener.security.protocol.map=PLAINTEXT:PLAINTEXT,IN:PLAINTEXT,OUT:PLAINTEXT")...)
			equal(t, b.Replication.Listener, c[1])
			if c[2] == "" {
				equal(t, b.Warnings, nil)
				return
			}
			warned(t, b, c[2])
			equal(t, len(b.Warnings), 1)
		})
	}
}

func TestThrottledReplicas(t *testing.T) {
	topic := load(t).Topic(map[string]string{
		"leader.replication.throttled.replicas": "0:1, 02:3, 4294967296:7", "follower.replication.throttled.replicas": "*",
	})
	for pair, want := range map[[2]int32]bool{{0, 1}: true, {2, 3}: true, {1, 0}: false, {0, 3}: false, {0, 7}: false} {
		equal(t, topic.LeaderThrottled.Has(pair[0], pair[1]), want)
	}
	equal(t, topic.FollowerThrottled.Has(5, 6), true)
	equal(t, load(t).Topic(nil).FollowerThrottled.Has(0, 1), false)
}

const leaderRate, followerRate = "leader.replication.throttled.rate", "follower.replication.throttled.rate"

func TestABrokersOwnThrottleBeatsTheClustersAndTheFiles(t *testing.T) {
	b := load(t, leaderRate+"=1")
	for want, live := range map[[2]int64]Live{
		{1, math.MaxInt64}: {},
		{2, 4}:             {Cluster: pairs(leaderRate + "=2 " + followerRate + "=4")},
		{3, 4}:             {Own: pairs(leaderRate + "=3 " + followerRate + "=unreadable"), Cluster: pairs(leaderRate + "=2 " + followerRate + "=4")},
	} {
		leader, follower := b.Throttles(live)
		equal(t, [2]int64{leader, follower}, want)
	}

	live := Live{Own: pairs(leaderRate + "=3 node.id=9"), Cluster: pairs(leaderRate + "=2 of.a.later.version=1")}
	for _, e := range b.DescribeBroker(live) {
		switch e.Name {
		case "node.id":
			equal(t, *e.Value, "1")
		case leaderRate:
			equal(t, *e.Value, "3")
			equal(t, e.Synonyms, []Synonym{
				{leaderRate, new("3"), kmsg.ConfigSourceDynamicBrokerConfig}, {leaderRate, new("2"), kmsg.ConfigSourceDynamicDefaultBrokerConfig},
				{leaderRate, new("1"), sourceStatic}, {leaderRate, new(never), sourceDefault},
			})
		}
	}
	if all := DescribeCluster(live.Cluster); len(all) != 1 || *all[0].Value != "2" || all[0].Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig {
		t.Errorf("got %+v", all)
	}
}

func TestOnlyThrottlesChangeLive(t *testing.T) {
	const set, remove = kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete
	old := pairs(followerRate + "=5 of.a.later.version=1")
	next, err := AlterLive(old, []Change{
		{leaderRate, set, new(" 010 ")}, {followerRate, remove, nil}, {"replica.alter.log.dirs.io.max.bytes.per.second", remove, nil},
	})
	equal(t, err, nil)
	equal(t, next, pairs(leaderRate+"=10 of.a.later.version=1"))
	equal(t, len(old), 2)

	for words, change := range map[string]Change{
		"restart the broker, or set retention.ms on a topic. Only": {"log.retention.ms", set, new("1")},
		"cannot change while a broker runs":                        {"node.id", remove, nil},
		"has no effect in Firn":                                    {"num.io.threads", set, new("1")},
		"did you mean " + leaderRate + "? Only":                    {"leader.replication.throttle.rate", set, new("1")},
		"0 or more":                                                {leaderRate, set, new("-1")},
		"write " + leaderRate + "=1048576":                         {leaderRate, set, new("1MiB")},
		"null value":                                               {leaderRate, set, nil},
	} {
		if _, err := AlterLive(old, []Change{change}); !errors.Is(err, kerr.InvalidRequest) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	if _, err := CheckLive(pairs(leaderRate + "=1 etcd.password=hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
