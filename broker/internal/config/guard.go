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
	l.guardSlips()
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
	{"create.topic.policy.class.name", "", "topics would be created unchecked"},
	{"alter.config.policy.class.name", "", "settings would be altered unchecked"},
	{"rsm.config.encryption.enabled", "false", "segments would be uploaded as they are"},
}

func (l *loader) guardSecurity() {
	for _, p := range protections {
		if text := l.inputs[p.key].text; text != "" && !strings.EqualFold(text, p.off) {
			l.stop(p.key, "this version of Firn cannot honour it, so "+p.unsafe, "to accept that, remove it or write "+p.key+"="+p.off)
		}
	}
}

// slipEdits is the most by which a mistyped key differs from the one that was meant.
const slipEdits = 2

// guardSlips refuses a key that is nearly that of a protection, which would otherwise
// be off with no more than a warning.
func (l *loader) guardSlips() {
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		if l.setting(key) != nil || l.inputs[key].text == "" || l.isForController(key) {
			continue
		}
		const problem = "it is no setting, and to ignore it could leave the broker open"
		if s := baseOf(key); s != nil && s.protects && !l.isOpen() {
			names := strings.ToLower(strings.Join(l.listenerNames(), ", "))
			l.stop(key, problem, map[reach]string{
				wholeBroker:  "write it as " + s.broker + ", without a prefix",
				perListener:  "remove it, or write it as " + listenerPrefix + "NAME." + s.broker + ", with a NAME among " + names,
				perMechanism: "remove it, or write it as " + listenerPrefix + "NAME.[MECHANISM.]" + s.broker + ", with a NAME among " + names,
			}[s.reach])
		} else if meant := l.protectionNear(key); s == nil && meant != "" && l.wouldProtect(baseOf(meant), l.inputs[key].text) {
			l.stop(key, problem, "write it as "+meant+", or remove it")
		}
	}
}

// wouldProtect reports whether this broker would be any safer with a setting at that value.
func (l *loader) wouldProtect(s *setting, text string) bool {
	if s.dormant() {
		return !l.isOpen()
	}
	return !strings.EqualFold(text, s.def)
}

// protectionNear returns the key of a protection that is not set, if key is a slip from it.
func (l *loader) protectionNear(key string) string {
	key, listeners := fold(key), l.listenerNames()
	for _, name := range slices.Sorted(maps.Keys(brokerSettings)) {
		s, spellings := brokerSettings[name], []string{name}
		if !s.protects {
			continue
		}
		for _, listener := range listeners {
			spellings = append(spellings, s.keysFor(listener)...)
		}
		for _, meant := range spellings {
			if max(len(key)-len(meant), len(meant)-len(key)) <= slipEdits && editDistance(key, fold(meant)) <= slipEdits && !l.isSet(meant) {
				return meant
			}
		}
	}
	return ""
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
