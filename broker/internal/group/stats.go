package group

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// maxLags bounds the series of one broker, and maxLabelBytes the size of each.
	maxLags       = 10_000
	maxLabelBytes = 255
	// endsTimeout is how long a scrape waits for other brokers.
	endsTimeout = time.Second
)

// Stats describes the groups that this broker coordinates.
type Stats struct {
	Groups     map[Class]int
	Rebalances int64
	// Exposure is the age of the oldest change to committed offsets that the bucket lacks.
	Exposure time.Duration
	// Lags holds the largest first. Omitted counts the offsets that it leaves out: for
	// want of room, of a group id fit for a label, or of an answer from the leader.
	Lags    []Lag
	Omitted int
}

// Class is a type of group in one of its states.
type Class struct{ Type, State string }

// Lag is how far a partition's high watermark is past a group's offset.
type Lag struct {
	Group string
	Partition
	Records int64
}

// position is as much of a committed offset as its lag takes.
type position struct {
	group string
	Partition
	id     meta.PartitionID
	offset int64
}

// Stats asks the leaders of the groups' partitions where those end.
func (c *Coordinator) Stats() Stats {
	stats, im := Stats{Groups: map[Class]int{}, Rebalances: c.rebalances.Load()}, c.Image()
	stats.Exposure = c.saver.backlog.age()
	var positions []position
	c.runtime.Visit(func(m *machine) {
		for _, g := range m.groups {
			l := g.listing()
			stats.Groups[Class{l.Type, l.State}]++
			positions = g.appendPositions(positions, im)
		}
	})
	wanted := map[meta.PartitionID]bool{}
	for _, p := range positions {
		wanted[p.id] = true
	}
	ctx, cancel := context.WithTimeout(context.Background(), endsTimeout)
	defer cancel()
	stats.Lags = largestLags(positions, c.Ends(ctx, wanted))
	stats.Omitted = len(positions) - len(stats.Lags)
	return stats
}

func (g *group) appendPositions(positions []position, im *meta.Image) []position {
	for _, o := range g.offsets {
		if o.Offset >= 0 && !o.orphaned(im) {
			positions = append(positions, position{g.id, o.Partition, o.partitionID(), o.Offset})
		}
	}
	return positions
}

func largestLags(positions []position, ends map[meta.PartitionID]int64) (lags []Lag) {
	for _, p := range positions {
		if end, ok := ends[p.id]; ok && len(p.group) <= maxLabelBytes && utf8.ValidString(p.group) {
			lags = append(lags, Lag{p.group, p.Partition, max(end-p.offset, 0)})
		}
	}
	// Ties are broken by name, so that an idle cluster keeps its series.
	slices.SortFunc(lags, func(a, b Lag) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), strings.Compare(a.Group, b.Group), a.compare(b.Partition))
	})
	return lags[:min(len(lags), maxLags)]
}
