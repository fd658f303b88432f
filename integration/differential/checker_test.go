package differential

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyIncidentalDifferencesAreOverlooked(t *testing.T) {
	type part = kmsg.ProduceResponseTopicPartition
	under := func(topic string, parts ...part) kmsg.ProduceResponseTopic {
		return kmsg.ProduceResponseTopic{Topic: topic, Partitions: parts}
	}
	answer := func(topics ...kmsg.ProduceResponseTopic) *node {
		return newSide("").answer(&kmsg.ProduceResponse{Topics: topics})
	}
	first, second := part{BaseOffset: 5}, part{Partition: 1, ErrorCode: 6}
	for what, c := range map[string]struct {
		other *node
		want  []mismatch
	}{
		"another order and grouping": {answer(under("a", second), under("b"), under("a", first, first)), nil},
		"a message":                  {answer(under("a", first, part{Partition: 1, ErrorCode: 6, ErrorMessage: new("no")})), nil},
		"an offset":                  {answer(under("a", part{BaseOffset: 6}, second)), []mismatch{{".Topics[a].Partitions[0].BaseOffset", "5", "6"}}},
		"an error": {answer(under("a", first, part{Partition: 1, BaseOffset: 9})),
			[]mismatch{{".Topics[a].Partitions[1].ErrorCode", "NOT_LEADER_FOR_PARTITION", noErr}}},
	} {
		if got := mismatches("", answer(under("a", first, second)), c.other); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", what, got, c.want)
		}
	}
	for what, other := range map[string]*node{
		"a missing partition": answer(under("a", first)),
		"a second offset":     answer(under("a", first, second, part{BaseOffset: 6})),
		"a closed connection": newSide("").answer(nil),
	} {
		if mismatches("", answer(under("a", first, second)), other) == nil {
			t.Errorf("%s is overlooked", what)
		}
	}
}
