package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// LiveScope is the live settings of this broker, or those for every broker, as
// something to change. As in Kafka, most of its errors wrap kerr.InvalidRequest.
type LiveScope struct {
	broker  *Broker
	topics  []*meta.Topic
	cluster bool
}

// LiveScope returns the scope of id, which is b's own or meta.NoBroker.
func (b *Broker) LiveScope(im *meta.Image, id int32) LiveScope {
	return LiveScope{broker: b.At(im), topics: im.Topics(), cluster: id == meta.NoBroker}
}

// Check validates next, the whole set of the scope's settings, as the successor of
// old. It returns the values to store.
func (sc LiveScope) Check(old, next map[string]string) (map[string]string, error) {
	own := make(map[string]string, len(next))
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if err := sc.apply(own, Change{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(next[name])}); err != nil {
			return nil, err
		}
	}
	return own, sc.checkAfter(sc.holding(old), sc.holding(own))
}

// Alter applies changes to the scope's settings, and checks them as Check does. It
// leaves old as it is.
func (sc LiveScope) Alter(old map[string]string, changes []Change) (map[string]string, error) {
	// As in Kafka, a wrong operation outranks a wrong setting or value.
	if err := applyOnce(changes, checkOperation); err != nil {
		return nil, err
	}
	own := map[string]string{}
	maps.Copy(own, old)
	if err := applyOnce(changes, func(c Change) error { return sc.apply(own, c) }); err != nil {
		return nil, err
	}
	return own, sc.checkAfter(sc.holding(old), sc.holding(own))
}

func checkOperation(c Change) error {
	if s, known := brokerSettings[c.Name]; known && c.Op != kmsg.IncrementalAlterConfigOpDelete {
		return c.check(s)
	}
	return nil
}

// holding returns the broker's settings as they are while the scope holds own.
func (sc LiveScope) holding(own map[string]string) *Broker {
	live := sc.broker.live
	if sc.cluster {
		live.Cluster = maps.Clone(own)
	} else {
		live.Own = maps.Clone(own)
	}
	return sc.broker.With(live)
}

func (sc LiveScope) apply(own map[string]string, c Change) error {
	if c.Op == kmsg.IncrementalAlterConfigOpDelete {
		delete(own, c.Name)
		return nil
	}
	s, err := liveSetting(c.Name)
	if err != nil {
		return err
	}
	if reason := agreed[c.Name]; reason != "" && !sc.cluster {
		return invalid("%s cannot be changed for one broker, since %s: change it for all, with --entity-default", c.Name, reason)
	}
	text := *c.Value
	if c.Op != kmsg.IncrementalAlterConfigOpSet {
		text = editList(sc.holding(own).get(c.Name).list(), c)
	}
	if own[c.Name], err = s.parseSent(c.Name, text); err != nil {
		return refuseLive("%v", err)
	}
	if c.Name == "log.retention.ms" && own[c.Name] == "0" {
		return refuseLive("%s=0 would delete every topic's records at once; write -1 to keep them for ever, or a time of 1 or more", c.Name)
	}
	return nil
}

func refuseLive(format string, args ...any) error {
	return refusal{kerr.InvalidRequest, fmt.Sprintf(format, args...)}
}

func liveSetting(name string) (*setting, error) {
	const restart = "%s cannot change while a broker runs: set it in the broker's properties file and restart the broker"
	s, known := brokerSettings[name]
	switch {
	case known && s.changesLive():
		return s, nil
	case known && s.topic != "":
		return nil, refuseLive(restart+", or set %s on a topic", name, s.topic)
	case known && s.standsInFor() != nil && s.standsInFor().changesLive():
		return nil, refuseLive(restart+", or change %s", name, s.standsInFor().broker)
	case known:
		return nil, refuseLive(restart, name)
	case baseOf(name) != nil && baseOf(name).reach != wholeBroker:
		return nil, refuseLive(restart, "a listener's "+baseOf(name).broker)
	case lackingFeature(name) != "" || meaningless.match(name):
		return nil, refuseLive("%.100q has no effect in Firn", name)
	}
	hint := nearest(name, brokerSettings)
	if s, ok := topicSettings[name]; ok {
		hint = s.broker
	}
	return nil, refuseLive("unknown broker setting %.100q%s", name, didYouMean(hint))
}

// checkAfter applies the rules that tie settings together, each only when the change
// touches it. Other brokers may have other files: there a local limit is capped.
func (sc LiveScope) checkAfter(old, next *Broker) error {
	touched := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return next.inherited[name] != old.inherited[name] })
	}
	defaults := topicView{inherited: next.inherited}
	for _, l := range limits {
		if local, total := defaults.get(l.local).int64(), defaults.get(l.total).int64(); touched(l.local, l.total) && exceeds(local, total) {
			return refuseLive("log.%s=%d would keep more on disk than log.%s=%d keeps in both tiers: lower the first or raise the second",
				l.local, local, l.total, total)
		}
	}
	if touched("min.compaction.lag.ms", "max.compaction.lag.ms") && defaults.checkCompactionLag() != nil {
		return refuseLive("log.cleaner.min.compaction.lag.ms would be above log.cleaner.max.compaction.lag.ms")
	}
	if g := groupSettings[groupAssignment]; next.get(g.broker) != old.get(g.broker) {
		if err := next.checkWithin(g, g.broker, next.get(g.broker).int64()); err != nil {
			return refuseLive("%v", err)
		}
	}
	if next.Connections.admitsNobody() && !old.Connections.admitsNobody() {
		return refuseLive("%s=0 would let no client connect: list those that may in %s", perIPKey, overridesKey)
	}
	if touched("cleanup.policy") {
		return sc.checkHeirs(old, next)
	}
	return nil
}

// checkHeirs refuses a default that would have a tiered topic compacted.
func (sc LiveScope) checkHeirs(old, next *Broker) error {
	for _, t := range sc.topics {
		was, now := topicView{old.inherited, t.Config}, topicView{next.inherited, t.Config}
		if now.cleans("compact") && !was.cleans("compact") && (now.remote() || t.Cold()) {
			return refuseLive("topic %s would inherit compaction, but it has remote.storage.enable=true or records in the bucket: "+
				"first set cleanup.policy on it", t.Name)
		}
	}
	return nil
}
