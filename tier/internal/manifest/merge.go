package manifest

import "errors"

const (
	// FanIn is how many segments, each copied as often as the next, are merged as
	// soon as they stand side by side.
	FanIn = 16
	// MaxMerges is the most times that merging copies a byte.
	MaxMerges = 3
	// maxMerged is the most segments that become one. So many of the newest are never
	// in a page, so a plan for a log that is kept merged reads none.
	maxMerged = fanout
	// minMerged is the fewest that are worth a merge.
	minMerged = 4
)

// MergeLimits bound each merge.
type MergeLimits struct {
	// Bytes bounds the new segment. One of a quarter of that is not small.
	Bytes int64
	// Span bounds, in milliseconds, how much later than its first part it expires.
	Span int64
}

func (l MergeLimits) small(e Entry) bool { return e.Bytes < l.Bytes/minMerged && e.Merges < MaxMerges }

// stamp is the time that retention goes by.
func (e Entry) stamp() int64 { return max(e.Newest, e.Written) }

// group is the small neighbours that may yet become one segment.
//
// While it can grow, runs within it are merged, at most twice over. Once it cannot, it is
// merged as a whole and left for good. So each byte is copied at most MaxMerges times.
type group struct {
	limits  MergeLimits
	entries Entries
	bytes   int64
}

// add reports whether e, which follows g, could join it. If not, g can grow no more.
func (g *group) add(e Entry) bool {
	switch {
	case !g.limits.small(e), len(g.entries) == maxMerged, g.bytes+e.Bytes > g.limits.Bytes:
		return false
	case len(g.entries) > 0 && e.stamp()-g.entries[0].stamp() > g.limits.Span:
		return false
	}
	g.entries, g.bytes = append(g.entries, e), g.bytes+e.Bytes
	return true
}

// finish returns what to merge of a group that can grow no more, if anything, and
// whether that is the last merge that it needs.
func (g *group) finish() (run Entries, last bool) {
	if len(g.entries) == maxMerged {
		// Merging has fallen behind, and this makes room for more.
		if run = g.ripe(); run != nil {
			return run, false
		}
	}
	if len(g.entries) < minMerged {
		return nil, true
	}
	return g.entries, true
}

// ripe returns the first FanIn like segments, if there are so many.
func (g *group) ripe() Entries {
	from := 0
	for i, e := range g.entries {
		if e.Merges != g.entries[from].Merges {
			from = i
		}
		if i+1-from == FanIn && e.Merges < MaxMerges-1 {
			return g.entries[from : i+1]
		}
	}
	return nil
}

// fresh returns the newest segments, which have never been merged, if they are worth
// that once no more are coming.
func (g *group) fresh() Entries {
	from := len(g.entries)
	for from > 0 && g.entries[from-1].Merges == 0 {
		from--
	}
	if len(g.entries)-from < minMerged {
		return nil
	}
	return g.entries[from:]
}

// MergePlan is the next step in merging a log.
type MergePlan struct {
	// Run is the segments to make one of, or nil.
	Run Entries
	// IfQuiet is set if Run should wait for more, unless the log has gone quiet.
	IfQuiet bool
	// Merged is the manifest's, once Run is merged.
	Merged int64
}

// PlanMerge looks for the oldest segments to merge. It leaves alone those that hold deleted
// records, and those that compaction has come to. It passes over a page that is lost.
func (m *Manifest) PlanMerge(limits MergeLimits, read PageReader) (MergePlan, error) {
	from := max(m.Merged, m.Start, m.Compaction.Gaps)
	g := group{limits: limits}
	for e, err := range m.Entries.Segments(from, read) {
		switch {
		case errors.Is(err, ErrPageLost):
			return MergePlan{Merged: e.End}, nil
		case err != nil:
			return MergePlan{}, err
		case e.Base < from:
			from = e.End
			continue
		case g.add(e):
			continue
		}
		run, last := g.finish()
		if last {
			from = e.Base
		}
		if run != nil {
			return MergePlan{Run: run, Merged: from}, nil
		}
		if g = (group{limits: limits}); !g.add(e) {
			from = e.End
		}
	}
	if run := g.ripe(); run != nil {
		return MergePlan{Run: run, Merged: from}, nil
	}
	return MergePlan{Run: g.fresh(), IfQuiet: true, Merged: from}, nil
}
