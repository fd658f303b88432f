package config

import (
	"strings"
	"testing"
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
