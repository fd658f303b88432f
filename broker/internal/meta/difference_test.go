package meta

import (
	"slices"
	"testing"
)

func TestOnlyChangedTopicsDifferAndANameDoesNotMakeTwoTheSame(t *testing.T) {
	topic := func(name string, id byte) *Topic { return &Topic{Name: name, ID: TopicID{id}} }
	gone, same, old, edited := topic("a", 1), topic("b", 2), topic("c", 3), topic("c", 3)
	first, second, added, last := topic("d", 4), topic("d", 5), topic("e", 6), topic("f", 7)
	before, after := &Image{topics: []*Topic{gone, same, old, first, last}}, &Image{topics: []*Topic{same, edited, second, added}}
	var got [][2]*Topic
	for was, now := range after.TopicsSince(before) {
		got = append(got, [2]*Topic{was, now})
	}
	if want := [][2]*Topic{{gone, nil}, {old, edited}, {first, nil}, {nil, second}, {nil, added}, {last, nil}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
