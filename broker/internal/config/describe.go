package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sourceTopic   = kmsg.ConfigSourceDynamicTopicConfig
	sourceStatic  = kmsg.ConfigSourceStaticBrokerConfig
	sourceDefault = kmsg.ConfigSourceDefaultConfig
)

// Entry is one setting as DescribeConfigs shows it.
type Entry struct {
	Name string
	// Value is nil for a secret, and for a setting that has none.
	Value     *string
	Source    kmsg.ConfigSource
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
	// Synonyms are the values that the setting could take, from the one in
	// force to the default.
	Synonyms []Synonym
	Doc      string
}

// Synonym is a value for a setting, under the name and in the unit of its source.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// DescribeTopic lists every topic setting, by name, for a topic with the given
// settings of its own.
func (b *Broker) DescribeTopic(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(topicSettings))
	for _, name := range slices.Sorted(maps.Keys(topicSettings)) {
		s := topicSettings[name]
		v := string(b.inherited[name])
		var synonyms []Synonym
		if own, ok := overrides[name]; ok {
			v = own
			synonyms = append(synonyms, Synonym{name, &own, sourceTopic})
		}
		if name == "remote.storage.enable" && v == "true" && !(topicView{b.inherited, overrides}).remote() {
			v = "false"
			synonyms = append(synonyms, Synonym{name, &v, sourceDefault})
		}
		if s.broker != "" {
			synonyms = append(synonyms, b.chain(s.broker)...)
		} else {
			synonyms = append(synonyms, Synonym{name, new(s.def), sourceDefault})
		}
		entries = append(entries, s.entry(name, &v, synonyms[0].Source, synonyms))
	}
	return entries
}

// DescribeBroker lists by name every broker setting, and those that are set for
// one listener. Those that change only with a restart are read-only.
func (b *Broker) DescribeBroker() []Entry {
	entries := make([]Entry, 0, len(brokerSettings))
	for name, s := range brokerSettings {
		entries = append(entries, s.brokerEntry(b.get(name), b.chain(name)))
	}
	for name, s := range b.prefixes {
		own := Synonym{name, new(string(b.static[name])), sourceStatic}
		entries = append(entries, s.brokerEntry(b.static[name], append([]Synonym{own}, b.chain(baseOf(name).broker)...)))
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func (s *setting) brokerEntry(v value, chain []Synonym) Entry {
	e := s.entry(s.broker, nil, sourceDefault, chain)
	e.ReadOnly = !s.changesLive()
	if len(chain) > 0 {
		e.Value, e.Source = new(string(v)), chain[0].Source
	}
	if s.secret {
		e.Value = nil
		for i := range chain {
			chain[i].Value = nil
		}
	}
	return e
}

func (s *setting) entry(name string, v *string, source kmsg.ConfigSource, synonyms []Synonym) Entry {
	return Entry{Name: name, Value: v, Source: source, Type: s.kind.typ, Sensitive: s.secret, Synonyms: synonyms, Doc: s.documentation()}
}

func (s *setting) documentation() string {
	if s.inert != "" {
		return s.doc + " No effect: " + s.inert + "."
	}
	return s.doc
}
