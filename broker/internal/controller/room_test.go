package controller

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

func TestNewPartitionsGoWhereThereIsRoom(t *testing.T) {
	im := twoOfThree().Image // Broker 1 holds a partition, and 3 is dead.
	for name, tc := range map[string]struct {
		manual      bool
		asked, want [][]int32
	}{
		"up to the limit":       {asked: [][]int32{{1}, {2}, {2}}, want: [][]int32{{1}, {2}, {2}}},
		"off a full broker":     {asked: [][]int32{{1}, {2}, {1}}, want: [][]int32{{1}, {2}, {2}}},
		"one more":              {asked: [][]int32{{1}, {2}, {1}, {2}}},
		"not twice on one":      {asked: [][]int32{{1, 2}, {2, 1}}},
		"by hand":               {manual: true, asked: [][]int32{{1, 3}, {2, 3}}, want: [][]int32{{1, 3}, {2, 3}}},
		"by hand on a full one": {manual: true, asked: [][]int32{{1}, {1}}},
	} {
		_, err := new(Placing).Fit(func() *meta.Image { return im }, Growth{Topic: "new", Replicas: tc.asked, Manual: tc.manual}, 2)
		if tc.want == nil && !errors.Is(err, kerr.PolicyViolation) || tc.want != nil && (err != nil || !slices.EqualFunc(tc.asked, tc.want, slices.Equal)) {
			t.Errorf("%s: got %v, %v; want %v", name, tc.asked, err, tc.want)
		}
	}
}

func TestPartitionsThatAreBeingCreatedCountOnce(t *testing.T) {
	s := twoOfThree()
	var placing Placing
	fit := func(topic string) (func(), error) {
		return placing.Fit(func() *meta.Image { return s.Image }, Growth{Topic: topic, Replicas: [][]int32{{2}}, Manual: true}, 2)
	}
	var got []bool
	try := func(topic string) func() {
		placed, err := fit(topic)
		got = append(got, err == nil)
		return placed
	}
	try("a")
	s.Create("a", []int32{2})
	giveUp := try("b")
	try("c")
	giveUp()
	try("c")
	if want := "[true true false true]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
