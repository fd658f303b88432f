package config

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/firn/firn/broker/internal/meta"
)

// guard refuses settings that are valid one by one, but would not do together
// what the operator expects.
func (l *loader) guard() {
	l.guardCluster()
	l.guardBucket()
	l.guardSecurity()
	l.guardSynonyms()
	l.guardRetention()
	l.guardPartitions()
}

// guardPartitions refuses a default with which no topic could be created.
func (l *loader) guardPartitions() {
	refused := func(n int) bool { return meta.CheckGrowth(0, n) != nil }
	if n := int(l.NumPartitions); refused(n) {
		most := sort.Search(n, func(i int) bool { return refused(i + 1) })
		l.stop("num.partitions", fmt.Sprintf("a new topic can have at most %d partitions", most), fmt.Sprintf("write num.partitions=%d, or fewer", most))
	}
}

// guardCluster keeps the files of one Kafka cluster from starting a Firn
// cluster each.
func (l *loader) guardCluster() {
	const voters, servers = "controller.quorum.voters", "controller.quorum.bootstrap.servers"
	roles := strings.ToLower(l.inputs["process.roles"].text)
	if roles == "controller" {
		l.stop("process.roles", "Firn has no controller process, since etcd does that work", "start no Firn for this node, or write process.roles=broker,controller")
	}
	if l.isSet("etcd.endpoints") {
		return
	}
	count := func(key string) int { return len(split(l.inputs[key].text)) }
	var key string
	switch {
	case count("zookeeper.connect") > 0:
		key = "zookeeper.connect"
	case count(voters) > 1:
		key = voters
	case count(servers) > 1:
		key = servers
	case count(voters)+count(servers) > 0 && roles == "broker":
		key = "process.roles"
	default:
		return
	}
	l.stop(key, "these look like the settings of one broker among several, and on embedded etcd each would be a cluster of its own",
		"write etcd.endpoints=http://HOST:2379 to share an etcd, or etcd.endpoints=embedded for a single broker")
}

// guardBucket keeps a broker that is meant to tier to an object store from
// tiering to its own disk.
func (l *loader) guardBucket() {
	if l.isSet("remote.storage.url") {
		return
	}
	signs := patterns{"remote.storage.endpoint", "rsm.config.*", "remote.log.storage.manager.class.name"}
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		if signs.match(key) && l.inputs[key].text != "" {
			l.stop(key, "it points to an object store, but with no remote.storage.url Firn would tier to the local disk",
				"write, for example, remote.storage.url=s3://bucket/prefix")
			return
		}
	}
}

// protections are the keys that guard a Kafka broker in a way that Firn cannot.
var protections = []struct {
	key string
	// off is the value, beside the empty one, that asks for no protection.
	off    string
	unsafe string
}{
	{"authorizer.class.name", "", "every client would be allowed everything"},
	{"create.topic.policy.class.name", "", "topics would be created unchecked"},
	{"alter.config.policy.class.name", "", "settings would be altered unchecked"},
	{"security.inter.broker.protocol", "PLAINTEXT", "brokers would talk in the clear"},
	{"rsm.config.encryption.enabled", "false", "segments would be uploaded as they are"},
}

func (l *loader) guardSecurity() {
	for _, p := range protections {
		if text := l.inputs[p.key].text; text != "" && !strings.EqualFold(text, p.off) {
			l.stop(p.key, "this version of Firn cannot honour it, so "+p.unsafe, "to accept that, remove it or write "+p.key+"="+p.off)
		}
	}
}

func (l *loader) guardSynonyms() {
	if id := l.get("node.id"); l.isSet("broker.id") && l.static["broker.id"] != id {
		l.stop("broker.id", "it differs from "+l.mention("node.id"), fmt.Sprintf("remove one, or write broker.id=%s", id))
	}
	// Kafka ranks synonyms by name alone, so a file can beat a flag.
	for _, key := range slices.Sorted(maps.Keys(brokerSettings)) {
		chain := l.chain(key)
		for _, s := range chain {
			if winner := chain[0]; l.inputs[s.Name].layer > l.inputs[winner.Name].layer && s.Source == sourceStatic && s.inMillis() != winner.inMillis() {
				l.warnf("%s has no effect, since %s takes precedence", l.mention(s.Name), l.mention(winner.Name))
			}
		}
	}
}

func (l *loader) guardRetention() {
	if key := l.chain("log.retention.ms")[0].Name; l.get(key) == "0" {
		l.stop(key, "it would delete every topic's records at once", "write "+key+"=-1 to keep them for ever, or a time of 1 or more")
	}
	defaults := topicView{l.inherited, nil}
	if defaults.checkCompactionLag() != nil {
		l.stop("log.cleaner.min.compaction.lag.ms", "it is above log.cleaner.max.compaction.lag.ms", "write log.cleaner.min.compaction.lag.ms=0")
	}
	for _, limit := range limits {
		if exceeds(defaults.get(limit.local).int64(), defaults.get(limit.total).int64()) {
			l.warnf("%s is above log.%s, so each topic caps it at its own %[2]s", l.mention("log."+limit.local), limit.total)
		}
	}
	const system = "remote.log.storage.system.enable"
	if strings.EqualFold(l.inputs[system].text, "false") && !l.isSet("log.remote.storage.enable") {
		l.warnf("%s does not turn tiering off; for that, write log.remote.storage.enable=false", l.mention(system))
	}
}
