package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/retention"
)

// partitionStep is a step of one of a partition's replicas.
type partitionStep struct {
	partition int32
	forecast.Step
}

// shownSteps leaves out, unless all are asked for, the followers' steps that only echo the leader's.
func shownSteps(f forecast.Topic, all bool) (steps []partitionStep) {
	for _, p := range f.Partitions {
		for _, s := range p.Steps {
			ownTrouble := s.Hold == retention.HeldForManifest || s.Hold == forecast.HeldNoCleaner
			if all || s.Broker == p.Leader || s.Action == retention.Delete || ownTrouble {
				steps = append(steps, partitionStep{p.Index, s})
			}
		}
	}
	return steps
}

func stepsTable(steps []partitionStep, now time.Time) table {
	rows := table{{"PARTITION", "BROKER", "NEXT", "OFFSETS", "SIZE", "WHEN", "BECAUSE OF"}}
	for _, s := range steps {
		rows.add(decimal(s.partition), decimal(s.Broker), string(s.Action), fmt.Sprintf("%d-%d", s.Start, s.End-1),
			roughSize(s.Bytes), stepTime(s.Step, now), stepCauses(s.Step))
	}
	return rows
}

// stepsSummary has one row for all the steps that differ only in partition, size and time.
func stepsSummary(steps []partitionStep, now time.Time) table {
	// The steps that are due come first, and among like ones the earliest.
	rank := func(s partitionStep) string {
		return fmt.Sprint(!s.Due, s.Hold, stepCauses(s.Step), s.Inexact)
	}
	var groups []*stepGroup
	byKind := map[string]*stepGroup{}
	for _, s := range steps {
		kind := string(s.Action) + rank(s)
		if byKind[kind] == nil {
			byKind[kind] = &stepGroup{first: s}
			groups = append(groups, byKind[kind])
		}
		byKind[kind].add(s)
	}
	slices.SortFunc(groups, func(a, b *stepGroup) int {
		return cmp.Or(forecast.CompareActions(a.first.Action, b.first.Action), strings.Compare(rank(a.first), rank(b.first)))
	})
	rows := table{{"NEXT", "PARTITIONS", "SIZE", "FIRST IN", "WHEN", "BECAUSE OF"}}
	for _, g := range groups {
		rows.add(string(g.first.Action), decimal(len(slices.Compact(g.partitions))), roughSize(g.bytes),
			decimal(g.first.partition), stepTime(g.first.Step, now), stepCauses(g.first.Step))
	}
	return rows
}

// stepGroup sums up steps that are added in order of partition.
type stepGroup struct {
	first      partitionStep // the one that comes soonest
	partitions []int32
	bytes      int64
	newest     time.Time
}

func (g *stepGroup) add(s partitionStep) {
	if cmp.Or(s.At.Compare(g.first.At), cmp.Compare(s.Room, g.first.Room)) < 0 {
		g.first = s
	}
	if s.Newest.After(g.newest) {
		g.newest = s.Newest
	}
	g.partitions, g.bytes = append(g.partitions, s.partition), g.bytes+s.Bytes
}

const keyUploadInterval = "remote.upload.interval.ms"

func stepTime(s forecast.Step, now time.Time) string {
	switch {
	case s.Hold != "":
		return "held: " + holdName(s.Hold)
	case s.Due:
		return "now"
	case s.Action == retention.Upload && s.Cause == keyUploadInterval && !s.At.IsZero():
		return "within " + roughDuration(s.At.Sub(now))
	case s.Action == retention.Upload:
		return "after its roll"
	}
	var times []string
	if !s.At.IsZero() {
		times = append(times, "in "+roughDuration(s.At.Sub(now)))
	}
	if s.Room > 0 {
		times = append(times, "after "+roughSize(s.Room)+" more")
	}
	switch when := strings.Join(times, " or "); {
	case when == "" && s.Action == retention.Compact:
		return "once more of it is new"
	case when == "":
		return "never"
	case s.Inexact:
		return "at the latest " + when
	default:
		return when
	}
}

// sizeKeys are the settings that a step's Room is left under.
var sizeKeys = map[retention.Action]string{retention.Roll: keySegmentSize, retention.Evict: keyLocalSize, retention.Delete: keyRetentionSize}

func stepCauses(s forecast.Step) string {
	switch size := sizeKeys[s.Action]; {
	case s.Room == 0 || size == "":
		return s.Cause
	case s.At.IsZero():
		return size
	default:
		return s.Cause + " or " + size
	}
}

// roughDuration keeps the two largest units, as in "6d23h" or "4m10s".
func roughDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(0, d).Round(time.Second); {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return d.String()
}
