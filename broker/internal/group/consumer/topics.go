package consumer

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
	"unique"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/group/consumer/assign"
)

// Topics is the cluster's topics at one moment.
type Topics interface {
	// Version is above zero, and rises when a topic is created, deleted or grown, and
	// when a Sight may have changed.
	Version() int64
	Named(name string) (Topic, bool)
	WithID(id [16]byte) (Topic, bool)
	// All yields them in order of name.
	All() iter.Seq[Topic]
}

// Topic is one of Topics.
type Topic struct {
	assign.Topic
	Name    string
	Created int64 // no later than the first Version that had it, and later than any before
}

type partition = assign.Partition

// A subscription is the topics that a member asks for: those named, and those that
// match the pattern. Members mostly share one, so it is cheap to keep and to compare.
type subscription struct {
	packedNames unique.Handle[string] // sorted and distinct, as a record lists them
	pattern     string                // empty if there is none
}

func packNames(names []string) unique.Handle[string] {
	return unique.Make(string(appendStrings(nil, slices.Compact(slices.Sorted(slices.Values(names))))))
}

func (s subscription) names() []string {
	return readStrings(&kbin.Reader{Src: []byte(s.packedNames.Value())})
}

// resolve returns those of the topics that exist, given the names that match the pattern.
func (s subscription) resolve(topics Topics, matches []string) []assign.Topic {
	var found []assign.Topic
	for _, name := range union(s.names(), matches) {
		if t, ok := topics.Named(name); ok {
			found = append(found, t.Topic)
		}
	}
	return found
}

// union merges two sorted lists of names. The result may be either of them.
func union(a, b []string) []string {
	if len(a) == 0 || slices.Equal(a, b) {
		return b
	}
	names := slices.Concat(a, b)
	slices.Sort(names)
	return slices.Compact(names)
}

// hashTopics changes with anything about the subscribed topics that an assignor would
// notice. It is zero if there are none.
func hashTopics(resolved map[interest][]assign.Topic) (hash int64) {
	seen := map[assign.Topic]bool{}
	for _, topics := range resolved {
		for _, t := range topics {
			if !seen[t] {
				seen[t] = true
				hash ^= hashOf(kbin.AppendInt32(t.ID[:], t.Partitions))
			}
		}
	}
	return hash
}

func hashOf(data []byte) int64 {
	sum := sha256.Sum256(data)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// byTopic cuts sorted partitions into one run for each topic, and yields its indexes.
func byTopic(sorted []partition) iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		for rest := sorted; len(rest) > 0; {
			topic := rest[0].Topic
			var indexes []int32
			for ; len(rest) > 0 && rest[0].Topic == topic; rest = rest[1:] {
				indexes = append(indexes, rest[0].Index)
			}
			if !yield(topic, indexes) {
				return
			}
		}
	}
}
