package tier

import "github.com/firn/firn/tier/internal/local"

// Compaction is what a leader tells its followers along with its records. The
// offsets are exclusive, and zero if the log was never compacted.
type Compaction struct {
	// Below Gaps, batches may be missing.
	Gaps int64
	// Below Purged, tombstones may be missing.
	Purged int64
	// Agreed is how far every replica has compacted, in sync or not.
	Agreed int64
}

func (v *view) compaction() Compaction {
	own := v.hot.Compaction()
	return Compaction{Gaps: own.Gaps, Purged: own.Purged, Agreed: min(own.Clean, v.agreed)}
}

// Heed prepares a follower for the records that came with c. It waits for the disk
// if the log is about to copy compacted ones for the first time.
//
// A log that has not compacted past the tombstones that are gone begins again, as after
// Restart. No tombstone goes before every replica is past it, so that takes one that was
// brought back from a copy, or moved away and back while its broker was down. It is not
// enough that it has the tombstones: it might upload what they delete, and another
// leader the rest of the log.
//
// So does a new replica that has copied part of a transaction from another leader.
// That one may have kept records which this one has dropped, marker and all.
func (l *Log) Heed(leaderEpoch int32, c Compaction, highWatermark int64) error {
	hot, err := l.heed(leaderEpoch, &c, highWatermark)
	if hot == nil {
		return err
	}
	if err := hot.Admit(c.Gaps, c.Purged); err != nil {
		l.engine.failOn(err)
		return unavailable(err)
	}
	return nil
}

// heed cuts c down to what the log has yet to admit. It returns nil if that is nothing.
func (l *Log) heed(leaderEpoch int32, c *Compaction, highWatermark int64) (*local.Log, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.follows(leaderEpoch); err != nil {
		return nil, err
	}
	if l.hot == nil {
		return nil, l.whyOffline()
	}
	l.replicas.Compacted = c.Agreed
	own, first := l.hot.Compaction(), max(l.state.Start, l.hot.Bounds().Start)
	empty := l.end <= first
	outdated := !empty && c.Purged > max(first, own.Clean, own.Purged)
	gaps, purged := c.Gaps > max(l.end, own.Gaps), c.Purged > max(l.end, own.Purged)
	_, open := l.hot.Oldest()
	stranded := open && !l.heeded && c.Purged > l.end
	if l.heeded = !stranded; (outdated || stranded) && l.end < highWatermark {
		l.logger.Warn("the partition begins again: its leader has dropped tombstones that it never got or applied, or markers",
			"end", l.end, "dropped_below", c.Purged)
		l.repair.wipe = true
		l.takeOffline()
		return nil, l.whyOffline()
	}
	if !purged || !empty {
		if c.Purged = 0; !gaps {
			return nil, nil
		}
	}
	return l.hot, nil
}
