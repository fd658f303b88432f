package classic

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// subscription is the topics that a generation's members read.
type subscription struct {
	known  bool
	topics []string // sorted
}

// Subscribes reports whether a member reads a topic. It is true if the group cannot
// tell: its members are not consumers, or have yet to agree on a protocol.
func (g *Group) Subscribes(topic string) bool {
	_, found := slices.BinarySearch(g.topics.topics, topic)
	return g.state != empty && (found || !g.topics.known)
}

// subscribed reads the members' metadata. Every version of the consumer protocol
// begins with its number and the topics.
func (g *Group) subscribed() subscription {
	if g.protocolType != "consumer" {
		return subscription{}
	}
	topics := map[string]bool{}
	for _, m := range g.members {
		r := kbin.Reader{Src: m.metadata(g.protocol)}
		version, n := r.Int16(), r.ArrayLen()
		for i := int32(0); i < n && r.Ok(); i++ {
			topics[r.String()] = true
		}
		if !r.Ok() || version < 0 || n < 0 {
			return subscription{}
		}
	}
	return subscription{known: true, topics: slices.Sorted(maps.Keys(topics))}
}
