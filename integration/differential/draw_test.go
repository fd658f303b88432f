package differential

import (
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/integration/internal/harness"
)

// patience is a request's timeout in milliseconds, which none should reach.
const patience = int32(harness.Patience / 2e6)

func pick[T any](h *history, options ...T) T { return options[h.IntN(len(options))] }

// mostly returns the usual value, and one time in eight an odd one.
func mostly[T any](h *history, usual T, odd ...T) T {
	if h.oneIn(8) {
		return pick(h, odd...)
	}
	return usual
}

// some returns a few items, and now and then none. They may repeat.
func some[T any](h *history, item func() T) []T {
	items := make([]T, pick(h, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 0))
	for i := range items {
		items[i] = item()
	}
	return items
}

// distinct drops each item that has the key of an earlier one.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

// orNull returns items, and now and then the null list that stands for all.
func orNull[T any](h *history, items []T) []T {
	if h.oneIn(5) {
		return nil
	}
	return items
}

func (h *history) oneIn(n int) bool { return h.IntN(n) == 0 }

func (h *history) anyBroker() int32 { return 1 + h.Int32N(h.size) }

var illegalNames = []string{"", ".", "..", "no spaces", "naïve", strings.Repeat("n", 250)}

// anyTopic returns one of the history's subjects, or a topic that does not exist.
func (h *history) anyTopic() *topic {
	name := mostly(h, pick(h, h.subjects...), "absent", "absent", pick(h, illegalNames...))
	if t := h.topics[name]; t != nil {
		return t
	}
	return &topic{name: name, id: pick(h, append([][16]byte{textID("absent")}, h.deadIDs...)...)}
}

func (h *history) anyTopicName() string { return h.anyTopic().name }

// partitionOf returns a partition of t, or one that t lacks.
func (h *history) partitionOf(t *topic) *partition {
	if len(t.partitions) > 0 && !h.oneIn(10) {
		return pick(h, t.partitions...)
	}
	return &partition{topic: t, index: pick(h, int32(len(t.partitions)), -1, math.MaxInt32), leader: h.anyBroker()}
}

// A selection is what a request lists of one topic.
type selection struct {
	*topic
	chosen []*partition
}

func (s selection) indexes() []int32 {
	indexes := []int32{}
	for _, p := range s.chosen {
		indexes = append(indexes, p.index)
	}
	return indexes
}

// selections draws partitions for a request, and a broker to send it to, which
// mostly leads the first of them.
func (h *history) selections() (all []selection, broker int32) {
	all = some(h, func() selection {
		t := h.anyTopic()
		return selection{t, some(h, func() *partition { return h.partitionOf(t) })}
	})
	if !h.oneIn(6) {
		all = withoutRepeats(all)
	}
	if broker = h.anyBroker(); len(all) > 0 && len(all[0].chosen) > 0 {
		broker = mostly(h, all[0].chosen[0].leader, broker)
	}
	return all, broker
}

func withoutRepeats(all []selection) []selection {
	all = distinct(all, func(s selection) string { return s.name })
	all = distinct(all, func(s selection) [16]byte { return s.id })
	for i := range all {
		all[i].chosen = distinct(all[i].chosen, func(p *partition) int32 { return p.index })
	}
	return all
}

// offsetIn returns an offset of p's log, or one at or beyond its edges.
func (h *history) offsetIn(p *partition) int64 {
	return mostly(h, p.start+h.Int64N(p.end-p.start+1), p.start-1, p.start, p.end, p.end+1, -1, -2, math.MaxInt64, math.MinInt64)
}

// epochOf returns what a client may take for p's leader epoch.
func (h *history) epochOf(p *partition) int32 {
	return mostly(h, pick(h, -1, p.epoch), p.epoch-1, p.epoch+1, -2, math.MaxInt32)
}
