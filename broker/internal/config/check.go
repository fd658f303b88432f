package config

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A refusal is an error for a client: Kafka's code under a message of our own.
type refusal struct {
	code    *kerr.Error
	message string
}

func (r refusal) Error() string { return r.message }

func (r refusal) Unwrap() error { return r.code }

// invalid formats an INVALID_CONFIG. Whatever a client sent needs a precision
// in the format, since a response cannot carry a message of any length.
func invalid(format string, args ...any) error {
	return refusal{kerr.InvalidConfig, fmt.Sprintf(format, args...)}
}

// CheckTopic validates next, the whole set of a topic's own settings, as the
// successor of old, which is nil for a new topic and only then. It returns the
// values to store. Its errors wrap kerr.InvalidConfig.
func (b *Broker) CheckTopic(old, next map[string]string) (map[string]string, error) {
	own := make(map[string]string, len(next))
	for _, name := range slices.Sorted(maps.Keys(next)) {
		s, err := topicSetting(name)
		if err != nil {
			return nil, err
		}
		if own[name], err = s.parseSent(name, next[name]); err != nil {
			return nil, err
		}
	}
	if err := (topicView{b.inherited, own}).checkAfter(topicView{b.inherited, old}); err != nil {
		return nil, err
	}
	return own, nil
}

// CheckCold refuses to turn compaction on for a topic with records in the bucket, unless
// that is where it is to be compacted.
// Old and next are its own settings.
func (b *Broker) CheckCold(old, next map[string]string) error {
	was, now := topicView{b.inherited, old}, topicView{b.inherited, next}
	if !now.cleans("compact") || now.remote() || was.cleans("compact") && (was.sets("cleanup.policy") || !now.sets("cleanup.policy")) {
		return nil
	}
	return invalid("a topic with records in the bucket cannot be compacted on disk: set remote.storage.enable=true with it, to have it " +
		"compacted in the bucket; or first set remote.storage.enable=false and remote.log.delete.on.disable=true, " +
		"which deletes the records that are only there, and try again once the bucket is rid of it")
}

// parseSent normalizes a value that a client sent for the setting under name.
func (s *setting) parseSent(name, text string) (string, error) {
	if len(text) > math.MaxInt16 {
		return "", invalid("the value of %s is longer than %d bytes", name, math.MaxInt16)
	}
	v, err := s.kind.parse(text)
	if err == nil {
		return v, nil
	}
	if number, ok := s.meant(text); ok {
		err = fmt.Errorf("%w; write %s=%s", err, name, number)
	}
	return "", invalid("%s cannot be %.100q: %v", name, text, err)
}

func topicSetting(name string) (*setting, error) {
	if s, ok := topicSettings[name]; ok {
		return s, nil
	}
	if name == "internal.segment.bytes" {
		return nil, invalid("%s is for Kafka's own tests; set segment.bytes", name)
	}
	hint := nearest(name, topicSettings)
	if s, ok := brokerSettings[name]; ok {
		hint = s.topic
	}
	return nil, invalid("unknown topic setting %.100q%s", name, didYouMean(hint))
}

// checkAfter applies the rules that tie settings together. A rule is judged
// only when the change touches it, so a broker default that has moved since a
// topic was made never blocks an unrelated change.
func (v topicView) checkAfter(old topicView) error {
	touched := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return v.own[name] != old.own[name] })
	}
	if touched("min.compaction.lag.ms", "max.compaction.lag.ms") && v.sets("min.compaction.lag.ms") {
		if err := v.checkCompactionLag(); err != nil {
			return err
		}
	}
	if v.cleans("compact") && !v.remote() {
		if old.cleans("compact") && old.remote() {
			return invalid("the latest values of a compacted topic's keys may be only in the bucket, so its tiering stays on: " +
				"copy it to a new topic; or, to give those values up, take compact out of cleanup.policy and set " +
				"remote.storage.enable=false and remote.log.delete.on.disable=true")
		}
		return nil // What the bucket may hold is for CheckCold to judge.
	}
	if !v.remote() {
		if old.own != nil && old.remote() && !v.get("remote.log.delete.on.disable").bool() {
			return invalid("turning tiering off deletes the topic's records from the bucket: to do that, set " +
				"remote.storage.enable=false and remote.log.delete.on.disable=true; to stop uploads and keep " +
				"those records, leave tiering on and set remote.log.copy.disable=true")
		}
		return nil
	}
	for _, l := range limits {
		// An inherited local limit is capped, never refused.
		if v.sets(l.local) && touched(l.local, l.total, "remote.storage.enable", "remote.log.copy.disable") {
			if err := v.checkLocal(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v topicView) sets(name string) bool {
	_, ok := v.own[name]
	return ok
}

func (v topicView) checkLocal(l limit) error {
	local, total := v.get(l.local).int64(), v.get(l.total).int64()
	switch {
	case local == followTotal:
	case exceeds(local, total) && !v.compactOnly():
		return invalid("%s=%d would keep more on disk than %s=%d keeps in both tiers: lower the first or raise the second",
			l.local, local, l.total, total)
	case local != total && v.get("remote.log.copy.disable").bool():
		return invalid("with remote.log.copy.disable=true new records stay on disk until they expire, so %s must be -2 or equal %s, which is %d",
			l.local, l.total, total)
	}
	return nil
}

func (v topicView) checkCompactionLag() error {
	if least, most := v.get("min.compaction.lag.ms"), v.get("max.compaction.lag.ms"); least.int64() > most.int64() {
		return invalid("min.compaction.lag.ms=%s is above max.compaction.lag.ms=%s", least, most)
	}
	return nil
}
