package consumer

import (
	"fmt"
	"slices"
	"testing"
)

func TestTopicsAreFollowed(t *testing.T) {
	for name, first := range map[string]*request{"by name": join("x", "b", "c", "b"), "by pattern": matching(join("x"), "[bc]")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.expect(first, "2 []")
			r.cluster.set("b", 1)
			r.expect(beat("x", 2), "3 [b0]")
			r.cluster.set("b", 2)
			r.cluster.set("c", 1)
			r.expect(beat("x", 3), "4 [b0 b1 c0]")
			r.cluster.set("a", 5)
			r.cluster.set("bc", 1)
			r.expect(beat("x", 4), "4")
			if !r.Subscribes("c") || r.Subscribes("a") {
				t.Error("Subscribes is wrong")
			}

			// What is left of a topic under its old id must be given up first.
			r.cluster.set("b", 0)
			r.cluster.set("b", 2)
			r.expect(beat("x", 4), "4 [c0]")
			r.expect(r.owning(beat("x", 4)), "5 [b0 b1 c0]")

			r.Group = r.load()
			r.expect(beat("x", 5), "5")
			r.cluster.set("c", 0)
			r.expect(beat("x", 5), "5 [b0 b1]")
		})
	}
}

func TestAPatternMustMatchTheWholeName(t *testing.T) {
	for pattern, want := range map[string][]string{
		"orders":          {"orders"},
		"orders|orders.*": {"orders", "orders.eu"},
		"orders.*?":       {"orders", "orders.eu"},
		".*orders":        {"old-orders", "orders"},
		`\Qorders.eu`:     {"orders.eu"},
		"(?i)^A$":         {"a"},
		"rder":            nil,
	} {
		r := newRig(t)
		for _, name := range []string{"orders", "orders.eu", "old-orders"} {
			r.cluster.set(name, 1)
		}
		if _, err := r.send(matching(join("x"), pattern)); err != nil || !slices.Equal(r.patterns[pattern].matches, want) {
			t.Errorf("%s: got %v (%v), want %v", pattern, r.patterns[pattern], err, want)
		}
	}
}

func TestNamesAndAPatternAddUpAndChangeApart(t *testing.T) {
	r := newRig(t)
	r.cluster.set("b", 1)
	r.cluster.set("c", 1)
	r.expect(matching(join("x", "b"), "b|c"), "2 [b0 c0]")
	r.expect(r.owning(matching(beat("x", 2), "")), "3 [b0]")
	if len(r.patterns) > 0 || r.Subscribes("c") {
		t.Errorf("a pattern that nobody uses is kept: %v", r.patterns)
	}
	r.expect(r.owning(subscribing(beat("x", 3), "c")), "4 [c0]")
	if r.Subscribes("b") || !r.Subscribes("c") {
		t.Error("Subscribes is stale")
	}
}

func TestAGroupsPatternsAreBounded(t *testing.T) {
	r := newRig(t)
	for i := range maxPatterns {
		r.expect(matching(join(fmt.Sprint(i)), fmt.Sprint("t", i)), fmt.Sprint(i+2, " []"))
	}
	r.expect(matching(join("x"), "another"), "INVALID_REGULAR_EXPRESSION")
	r.expect(matching(join("x"), "t1"), "102 []")
	r.expect(beat("0", leaveEpoch), "-1")
	r.expect(matching(join("y"), "another"), "104 []")
}
