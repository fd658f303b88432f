package forecast

import (
	"slices"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// stricter reports whether next could delete a record sooner than last.
func stricter(next, last *config.Topic) bool {
	n, l := next.Policy.Compaction, last.Policy.Compaction
	return lower(next.Policy.Age, last.Policy.Age) || lower(next.Policy.Bytes, last.Policy.Bytes) || discards(next, last) ||
		n != nil && (l == nil || n.DirtyRatio < l.DirtyRatio || n.MinLag < l.MinLag || n.MaxLag < l.MaxLag)
}

func discards(next, last *config.Topic) bool {
	return next.Log.Tiering == tier.Discard && last.Log.Tiering != tier.Discard
}

func lower[Limit ~int64](a, b Limit) bool {
	return a != retention.Unlimited && (b == retention.Unlimited || a < b)
}

// losses returns the steps that destroy records under supposed settings, and not under
// the present ones. A step that is held counts: nobody is asked again when it goes ahead.
func losses(supposed, present Replica) (lost []Step) {
	before, after := deleted(present.Steps), deleted(supposed.Steps)
	if after.End > before.End {
		after.Start, after.Bytes = max(after.Start, before.End), max(0, after.Bytes-before.Bytes)
		lost = append(lost, after)
	}
	for _, s := range supposed.Steps {
		doubtful := s.Inexact && (s.Cause == "retention.ms" || s.Room < s.Bytes)
		asFar := func(o Step) bool { return o.compacts() && o.End >= s.End }
		if doubtful || supposed.Leader && s.compacts() && !slices.ContainsFunc(present.Steps, asFar) {
			lost = append(lost, s)
		}
	}
	return lost
}

// deleted sums up the deletions that are due, under the cause of the last.
func deleted(steps []Step) (sum Step) {
	for _, s := range steps {
		if !s.deletes() {
			continue
		}
		if sum.Due {
			s.Start, s.Bytes = sum.Start, s.Bytes+sum.Bytes
		}
		if sum.Newest.After(s.Newest) {
			s.Newest = sum.Newest
		}
		sum = s
	}
	return sum
}
