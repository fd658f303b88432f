package config

import (
	"cmp"
	"errors"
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
	// doubts are the faults of dormant settings, until it is known whether the broker is open.
	doubts []Fault
	// refused holds the keys whose values could not be parsed, once all have been tried.
	refused []string
	// consulted holds the keys that have decided something for a listener.
	consulted map[string]bool
}

func newLoader() *loader {
	return &loader{
		Broker: &Broker{static: map[string]value{}, derived: map[string]value{}, prefixes: map[string]*setting{}},
		inputs: map[string]input{}, consulted: map[string]bool{},
	}
}

// stop records a fault in a key, and what to do about it.
func (l *loader) stop(key, problem, remedy string) {
	l.fault(key, l.mention(key)+": "+problem+"; "+remedy)
}

func (l *loader) fault(key, message string) {
	// Listeners that share a setting meet the same fault in it.
	if fault := (Fault{key, message}); !l.followsRefusal(message) && !slices.Contains(l.faults, fault) {
		l.faults = append(l.faults, fault)
	}
}

func (l *loader) warnf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !l.followsRefusal(message) && !slices.Contains(l.Warnings, message) {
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

// requireBoth refuses either of two keys without the other.
func (l *loader) requireBoth(a, b string) {
	if l.isSet(b) {
		a, b = b, a
	}
	if l.isSet(a) && !l.isSet(b) {
		l.stop(a, "it is of no use without "+b, "write "+b+"=... too, or remove it")
	}
}

// secret returns the value of a setting that static does not keep.
func (l *loader) secret(key string) string { return l.inputs[key].text }

// parse validates each key by itself.
func (l *loader) parse() {
	var foreign []string
	idle := map[string][]string{} // keys, by why they have no effect
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		s := l.setting(key)
		if s == nil {
			if !l.isProviderKey(key) {
				foreign = append(foreign, key)
			}
			continue
		}
		if s.dormant() {
			l.doubt(func() { l.parseSetting(s, l.inputs[key]) })
		} else {
			l.parseSetting(s, l.asWritten(s))
		}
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
	l.noteRefusals(l.faults)
}

func (l *loader) noteRefusals(faults []Fault) {
	for _, fault := range faults {
		if s := l.setting(fault.Key); s != nil {
			l.refused = append(l.refused, s.broker, cmp.Or(s.standsInFor(), baseOf(s.broker)).broker)
		}
	}
}

// shellHabit matches what a shell would interpret and a properties file does
// not. Taken literally, it would put the log in a directory that nobody meant.
var shellHabit = regexp.MustCompile(`^["']|^~/|\s#`)

func (l *loader) parseSetting(s *setting, in input) {
	text := in.text
	v, err := s.kind.parse(text)
	switch {
	case in.unfilled != nil:
		l.fault(s.broker, fmt.Sprintf("%s: %v", l.mention(s.broker), in.unfilled))
	case !s.secret && strings.Contains(text, "PRIVATE KEY-----"):
		l.stop(s.broker, "it holds a private key, and its value would be logged and described", "write the key as ssl.keystore.key=..., or name a file that holds it")
	case text == "" && s.def == "" && (err == nil || s.kind.typ == kmsg.ConfigTypeBoolean):
		// An empty value takes back what an earlier layer set.
	case errors.Is(err, errCredentials):
		l.stop(s.broker, err.Error(), "write it without what precedes the @, and any other @ as %40")
	case !s.secret && shellHabit.MatchString(text):
		l.stop(s.broker, "quotes, a leading ~ and a # comment would count as part of the value", "write "+s.broker+"= and the bare value")
	case err != nil:
		l.stop(s.broker, fmt.Sprintf("%q cannot be used: %v", cmp.Or(in.template, text), err), s.remedy(text))
	case strings.ContainsRune(v, utf8.RuneError):
		l.stop(s.broker, "the value is not UTF-8", "save the file as UTF-8")
	case !s.secret && strings.Contains(v, "${") && l.inputs[providersKey].text != "" && baseOf(s.broker).broker != rulesKey,
		s.secret && s.protects && in.template == "" && shellVariable.MatchString(v):
		l.stop(s.broker, "its ${...} names no provider", "write it as ${provider:name} or ${provider:/path:name}")
	case s.secret:
		l.static[s.broker] = ""
	default:
		l.static[s.broker] = value(v)
	}
}

// example returns a valid line for a setting that can be invalid.
func example(s *setting) string {
	v := string((&Broker{}).get(baseOf(s.broker).broker))
	switch {
	case s.sample != "":
		v = s.sample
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
	l.settleDoubts()
	l.buildHTTPListener()
	l.buildNetwork()
	if l.buildTier(); len(l.Tier.Dirs) > 0 {
		l.buildEtcd()
		l.buildStore()
		l.buildReplication()
		l.buildGroups()
		l.buildTransactions()
		l.buildSecurity()
	}
	l.resolveLive()
}
