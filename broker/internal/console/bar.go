package console

import (
	"cmp"
	"slices"
)

// Lengths on a bar are in percent of it.
const (
	// thinnest keeps a few records visible beside millions.
	thinnest = 1.5
	// labelRoom is how far apart two pins must be to have a label each.
	labelRoom = 4.0
)

// A bar draws a partition's offsets from the log start to the end of the log.
type bar struct {
	Start, End int64     // the end is exclusive
	Stretches  []stretch // in order, and none is empty
	Pins       []pin     // in order
}

// A stretch is the offsets that are in the same places: bucket, both or local.
type stretch struct {
	Place       string
	First, Last int64
	X, Width    float64
}

// A pin marks a position. Its label may name the next few too, which then have none.
type pin struct {
	X     float64
	Label string
}

// Bar needs a log.
func (p partition) Bar() bar {
	l := p.Log
	b := bar{Start: l.LogStart, End: max(l.LogStart, l.Local.End, l.Remote.End)}
	local := max(b.Start, l.Local.Start)
	if l.Local.End < b.End { // The log is offline, so the disk serves nothing.
		local = b.End
	}
	edges := []int64{b.Start, local, max(local, l.Remote.End), b.End}
	for i, place := range []string{"bucket", "both", "local"} {
		if edges[i] < edges[i+1] {
			b.Stretches = append(b.Stretches, stretch{Place: place, First: edges[i], Last: edges[i+1] - 1})
		}
	}
	x, room := 0.0, 100-thinnest*float64(len(b.Stretches))
	for i := range b.Stretches {
		s := &b.Stretches[i]
		s.X, s.Width = x, thinnest+room*float64(s.Last+1-s.First)/float64(b.End-b.Start)
		x += s.Width
	}

	for _, position := range p.Positions {
		b.Pins = append(b.Pins, pin{b.x(position.Committed), position.Label})
	}
	slices.SortStableFunc(b.Pins, func(a, b pin) int { return cmp.Compare(a.X, b.X) })
	for labelled, i := 0, 1; i < len(b.Pins); i++ {
		if first := &b.Pins[labelled]; b.Pins[i].X-first.X < labelRoom {
			first.Label, b.Pins[i].Label = first.Label+b.Pins[i].Label, ""
		} else {
			labelled = i
		}
	}
	return b
}

// x puts an offset outside the log at its nearer end.
func (b bar) x(offset int64) float64 {
	for _, s := range b.Stretches {
		if offset <= s.Last {
			return s.X + s.Width*float64(max(0, offset-s.First))/float64(s.Last+1-s.First)
		}
	}
	return 100
}
