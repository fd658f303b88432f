package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Live holds the settings that were changed for a running broker: its Own, which
// win, and those for every broker of the Cluster. Both beat its file.
type Live struct{ Own, Cluster map[string]string }

// CheckLive validates the whole set of live settings of one broker, or of the
// cluster, and returns the values to store. As in Kafka, its errors wrap
// kerr.InvalidRequest.
func CheckLive(next map[string]string) (map[string]string, error) {
	own := make(map[string]string, len(next))
	for _, name := range slices.Sorted(maps.Keys(next)) {
		s, err := liveSetting(name)
		if err != nil {
			return nil, err
		}
		if own[name], err = s.parseSent(name, next[name]); err != nil {
			return nil, refusal{kerr.InvalidRequest, err.Error()}
		}
	}
	return own, nil
}

// AlterLive applies changes to the live settings of one broker, or of the
// cluster, and checks them as CheckLive does. It leaves old as it is.
func AlterLive(old map[string]string, changes []Change) (map[string]string, error) {
	next := map[string]string{}
	maps.Copy(next, old)
	err := applyOnce(changes, func(c Change) error {
		if _, stored := old[c.Name]; stored && c.Op == kmsg.IncrementalAlterConfigOpDelete {
			delete(next, c.Name)
			return nil
		}
		s, err := liveSetting(c.Name)
		if err != nil || c.Op == kmsg.IncrementalAlterConfigOpDelete {
			return err
		}
		if err := c.check(s); err != nil {
			return err
		}
		checked, err := CheckLive(map[string]string{c.Name: *c.Value})
		maps.Copy(next, checked)
		return err
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}

func liveSetting(name string) (*setting, error) {
	s, known := brokerSettings[name]
	var message string
	switch {
	case known && s.live:
		return s, nil
	case known:
		message = name + " cannot change while a broker runs: set it in the broker's properties file and restart the broker"
		if s.topic != "" {
			message += ", or set " + s.topic + " on a topic"
		}
	case lackingFeature(name) != "" || meaningless.match(name):
		message = fmt.Sprintf("%.100q has no effect in Firn", name)
	default:
		message = fmt.Sprintf("unknown broker setting %.100q%s", name, didYouMean(nearest(name, brokerSettings)))
	}
	if !strings.HasSuffix(message, "?") {
		message += "."
	}
	return nil, refusal{kerr.InvalidRequest, message + " Only the replication throttles can change live."}
}

// liveChain is chain under the live settings.
func (b *Broker) liveChain(key string, live Live) []Synonym {
	return append(live.chain(key), b.chain(key)...)
}

func (live Live) chain(key string) []Synonym {
	s := brokerSettings[key]
	var chain []Synonym
	add := func(settings map[string]string, source kmsg.ConfigSource) {
		// Stored settings may come from another version of Firn.
		if text, ok := settings[key]; ok && s.live {
			if text, err := s.kind.parse(text); err == nil {
				chain = append(chain, Synonym{key, &text, source})
			}
		}
	}
	add(live.Own, kmsg.ConfigSourceDynamicBrokerConfig)
	add(live.Cluster, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	return chain
}

// DescribeCluster lists, by name, the live settings that are set for every broker.
func DescribeCluster(settings map[string]string) []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if s, ok := brokerSettings[name]; ok {
			if chain := (Live{Cluster: settings}).chain(name); len(chain) > 0 {
				entries = append(entries, s.entry(name, chain[0].Value, chain[0].Source, chain))
			}
		}
	}
	return entries
}
