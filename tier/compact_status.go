package tier

import (
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// CompactStatus is how far a log's compaction has come.
type CompactStatus struct {
	// End is exclusive: below it no key has two records. In the bucket, a segment that
	// was not worth rewriting may still have a key's earlier values.
	End int64
	// Dirty is the closed segments that reach beyond End. Of a log that is compacted in
	// the bucket, only the leader counts them.
	Dirty Amount
	// InBucket is set if the leader compacts the log in the bucket, and no replica on disk.
	InBucket bool
	// Tiered is set while the log is not compacted, as it is in the bucket: its uploads
	// are off, or Outdated is set.
	Tiered bool
	// Outdated is set while a registered broker could not read the result.
	Outdated bool
	// Lingering is set while a tombstone waits for another replica to compact past it,
	// or to evict what the bucket has.
	Lingering bool
}

func (l *Log) compactStatus(v *view, closed []segment.Segment) *CompactStatus {
	if v.cfg.site() == inBucket {
		return l.coldStatus(v, closed)
	}
	done := v.hot.Compaction()
	status := &CompactStatus{End: done.Clean, Tiered: v.tiered()}
	if t := done.Tombstone; t != nil {
		status.Lingering = t.Offset >= max(v.agreed, v.Start) && t.Horizon <= time.Now().UnixMilli()
	}
	for i := range closed {
		if closed[i].End > done.Clean {
			status.Dirty.add(closed[i].Bytes)
		}
	}
	return status
}

func (l *Log) coldStatus(v *view, closed []segment.Segment) *CompactStatus {
	done, outdated := v.coldCompaction(), !l.engine.readsCompaction()
	status := &CompactStatus{End: done.Clean, InBucket: true, Tiered: outdated, Outdated: outdated}
	if !v.Leader || v.manifest == nil {
		return status
	}
	status.Lingering = done.Tombstones > max(done.Purged, v.Start, v.agreed)
	entries := v.manifest.Entries
	for _, e := range entries[entries.Find(max(done.Clean, v.Start)):] {
		status.Dirty.Segments += int(beyond(done.Clean, e.Base, e.End, int64(e.Segments)))
		status.Dirty.Bytes += beyond(done.Clean, e.Base, e.End, e.Bytes)
	}
	for i := range closed {
		if s := &closed[i]; s.End > v.manifest.End {
			status.Dirty.add(beyond(v.manifest.End, s.Base, s.End, s.Bytes))
		}
	}
	return status
}

// beyond estimates how much of an amount in [base, end) lies at or above offset, which
// is below end. That is at least 1.
func beyond(offset, base, end, amount int64) int64 {
	return max(1, int64(float64(amount)*float64(end-max(base, offset))/float64(end-base)))
}

// coldCompaction is as of the last manifest that was read.
func (v *view) coldCompaction() manifest.Compaction {
	if v.manifest == nil {
		return manifest.Compaction{}
	}
	return v.manifest.Compaction
}

// layCompaction fills in what a Layout says of compaction.
func (l *Log) layCompaction(v *view, layout *Layout) {
	cold := v.coldCompaction()
	layout.Stale, layout.Compactable = cold.Gaps, l.compactable(v)
	if layout.InBucket = v.cfg.site() == inBucket; !layout.InBucket {
		done := v.hot.Compaction()
		if layout.Compacted = done.Clean; done.Tombstone != nil && done.Tombstone.Offset < v.agreed {
			layout.TombstonesDue = time.UnixMilli(done.Tombstone.Horizon)
		}
		return
	}
	if layout.Compacted = cold.Clean; !v.Leader || v.manifest == nil {
		return
	}
	switch agreed := min(v.compacted(), v.agreed); {
	case min(cold.Tombstones, agreed) > cold.Graced():
		layout.TombstonesDue = time.UnixMilli(0) // Their grace is to begin.
	case len(cold.Graces) > 0 && agreed > cold.Purged:
		layout.TombstonesDue = time.UnixMilli(cold.Graces[0].Horizon)
	}
	layout.Bucket = v.bucketExtents()
}

// bucketExtents divides a page or a segment that is compacted in part. The bucket does not
// say when a segment was begun, so it takes the time at which the one before ended.
func (v *view) bucketExtents() (extents []Extent) {
	entries, clean := v.manifest.Entries, v.manifest.Compaction.Clean
	var before int64
	for _, e := range entries[entries.Find(v.Start):] {
		newest := max(e.Newest, e.Written)
		extent := Extent{
			Base: e.Base, End: e.End, Bytes: e.Bytes, Newest: time.UnixMilli(newest), Begun: time.UnixMilli(min(before, newest)),
		}
		if e.Base < clean && clean < e.End {
			head := extent
			extent.Base, extent.Bytes = clean, beyond(clean, e.Base, e.End, e.Bytes)
			head.End, head.Bytes = clean, e.Bytes-extent.Bytes
			extents = append(extents, head)
		}
		extents, before = append(extents, extent), newest
	}
	return extents
}
