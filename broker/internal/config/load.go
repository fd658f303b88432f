package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/retention"
)

// A loader fills in a Broker. It goes on after a fault, so that one failed
// start reports as many as it can.
type loader struct {
	*Broker
	inputs map[string]input
	faults []Fault
	// refused holds the keys whose values could not be parsed, once all have been tried.
	refused []string
}

// stop records a fault in a key, and what to do about it.
func (l *loader) stop(key, problem, remedy string) {
	l.fault(key, l.mention(key)+": "+problem+"; "+remedy)
}

func (l *loader) fault(key, message string) {
	if !l.followsRefusal(message) {
		l.faults = append(l.faults, Fault{key, message})
	}
}

func (l *loader) warnf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !l.followsRefusal(message) {
		l.Warnings = append(l.Warnings, message)
	}
}

// followsRefusal reports whether a complaint names a key whose value was refused.
// It then judged the default, and not what the operator meant to write.
func (l *loader) followsRefusal(message string) bool {
	return slices.ContainsFunc(l.refused, func(key string) bool { return strings.Contains(message, key) })
}

// mention names a key and, if it was set, the place.
func (l *loader) mention(key string) string {
	if in, ok := l.inputs[key]; ok {
		return fmt.Sprintf("%s (set in %s)", key, in.origin)
	}
	return key
}

func (l *loader) isSet(key string) bool {
	_, ok := l.static[key]
	return ok
}

// parse validates each key by itself.
func (l *loader) parse() {
	var foreign []string
	idle := map[string][]string{} // keys, by why they have no effect
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		s, ok := brokerSettings[key]
		if !ok {
			foreign = append(foreign, key)
			continue
		}
		l.parseSetting(s, l.inputs[key].text)
		if s.inert != "" {
			idle[s.inert] = append(idle[s.inert], key)
		}
	}
	l.sortForeign(foreign, idle)
	var groups []string
	for _, reason := range slices.Sorted(maps.Keys(idle)) {
		groups = append(groups, fmt.Sprintf("%s (%s)", strings.Join(idle[reason], ", "), reason))
	}
	if len(groups) > 0 {
		l.warnf("these settings have no effect: %s", strings.Join(groups, "; "))
	}
	for _, fault := range l.faults {
		if s, ok := brokerSettings[fault.Key]; ok {
			l.refused = append(l.refused, s.broker, cmp.Or(s.standsInFor(), s).broker)
		}
	}
}

// shellHabit matches what a shell would interpret and a properties file does
// not. Taken literally, it would put the log in a directory that nobody meant.
var shellHabit = regexp.MustCompile(`^["']|^~/|\s#`)

func (l *loader) parseSetting(s *setting, text string) {
	v, err := s.kind.parse(text)
	switch {
	case text == "" && s.def == "" && (err == nil || s.kind.typ == kmsg.ConfigTypeBoolean):
		// An empty value takes back what an earlier layer set.
	case !s.secret && shellHabit.MatchString(text):
		l.stop(s.broker, "quotes, a leading ~ and a # comment would count as part of the value", "write "+s.broker+"= and the bare value")
	case err != nil:
		l.stop(s.broker, fmt.Sprintf("%q cannot be used: %v", text, err), s.remedy(text))
	case strings.ContainsRune(v, utf8.RuneError):
		l.stop(s.broker, "the value is not UTF-8", "save the file as UTF-8")
	case strings.Contains(v, "${") && l.inputs["config.providers"].text != "":
		l.stop(s.broker, "Firn runs no config.providers to fill in ${...}", "write the value itself, or set "+envName(s.broker))
	case s.secret:
		l.static[s.broker] = ""
	default:
		l.static[s.broker] = value(v)
	}
}

// example returns a valid line for a setting that can be invalid.
func example(s *setting) string {
	v := string((&Broker{}).get(s.broker))
	switch {
	case v != "":
	case s.kind.typ == kmsg.ConfigTypeBoolean:
		v = "true"
	default:
		v = "1"
	}
	return s.broker + "=" + v
}

func (l *loader) build() {
	l.NodeID = int32(l.get("node.id").int64())
	l.Rack = string(l.get("broker.rack"))
	l.AutoCreateTopics = l.get("auto.create.topics.enable").bool()
	l.DeleteTopics = l.get("delete.topic.enable").bool()
	l.NumPartitions = int32(l.get("num.partitions").int64())
	l.ReplicationFactor = int16(l.get("default.replication.factor").int64())
	l.MaxDescribedPartitions = l.get("max.request.partition.size.limit").int()
	l.MaxRequestPartitions = l.get("max.partitions.per.request").int()
	l.Fetch = Fetch{
		MaxBytes:          l.get("fetch.max.bytes").int(),
		SessionSlots:      l.get("max.incremental.fetch.session.cache.slots").int(),
		SessionPartitions: l.MaxRequestPartitions,
	}
	l.Retention = retention.Config{
		CheckInterval: l.get("log.retention.check.interval.ms").duration(),
		EvictPercent:  l.get("log.dirs.evict.percent").int(),
	}
	l.buildListeners()
	l.buildHTTPListener()
	l.buildNetwork()
	if l.buildTier(); len(l.Tier.Dirs) > 0 {
		l.buildEtcd()
		l.buildStore()
		l.buildReplication()
		l.buildGroups()
		l.buildTransactions()
	}
	l.resolveLive()
}
