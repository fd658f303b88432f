package retention

import (
	"time"

	"github.com/firn/firn/tier"
)

// Step is something that is due to happen to a run of a log's offsets, or will be.
type Step struct {
	Action Action
	// Extent is all that the step takes. If it is Folded, the step is not Due and
	// At is only its latest time: the first of its segments may be due already.
	tier.Extent
	// Cause is the name of the setting that brings it about.
	Cause string

	// Due is set once the cause applies. The step is then taken at the next
	// check, unless it has a Hold.
	Due  bool
	Hold Hold
	// At is when the step comes if nothing is appended, or zero if it is due or
	// time alone will not bring it. After Room more bytes, if that is above zero,
	// it comes sooner.
	At   time.Time
	Room int64
}

// Action is what a Step does.
type Action string

// The actions.
const (
	Roll    Action = "roll"
	Upload  Action = "upload"
	Evict   Action = "evict"
	Compact Action = "compact"
	Delete  Action = "delete"
)

// The causes.
const (
	byAge          = "retention.ms"
	byBytes        = "retention.bytes"
	byLocalAge     = "local.retention.ms"
	byLocalBytes   = "local.retention.bytes"
	bySegmentAge   = "segment.ms"
	byTiering      = "remote.storage.enable"
	byInterval     = "remote.upload.interval.ms"
	byDiscard      = "remote.log.delete.on.disable"
	byCompaction   = "cleanup.policy"
	byDirtyRatio   = "min.cleanable.dirty.ratio"
	byMinLag       = "min.compaction.lag.ms"
	byMaxLag       = "max.compaction.lag.ms"
	byTombstoneAge = "delete.retention.ms"
)

// Hold is what a Step that is due waits for.
type Hold string

// The holds.
const (
	// HeldActive waits for the segment to roll.
	HeldActive Hold = "active_segment"
	// HeldUncommitted waits for the in-sync replicas to copy the records.
	HeldUncommitted Hold = "high_watermark"
	// HeldInTransaction waits for an open transaction to end.
	HeldInTransaction Hold = "open_transaction"
	// HeldByStore waits for [tier.Prospect.Err] to pass.
	HeldByStore Hold = "store"
	// HeldByRate waits for its turn under the upload limit.
	HeldByRate Hold = "rate_limit"
	// HeldForUpload waits for the leader to upload the records.
	HeldForUpload Hold = "upload"
	// HeldForManifest waits for the replica to read the manifest, and to reach its end.
	HeldForManifest Hold = "manifest"
	// HeldInBucket waits for uploads to be turned on, or for the bucket to hold none of the log.
	HeldInBucket Hold = "in_bucket"
	// HeldForUpgrade waits for every registered broker to read what compaction writes to the bucket.
	HeldForUpgrade Hold = "upgrade"
	// HeldForReplica waits for every replica to compact past a tombstone, or to evict it.
	HeldForReplica Hold = "replica_compaction"
)

// join adds a step that is due, as part of the last if they differ only in extent.
func join(steps []Step, next Step) []Step {
	if n := len(steps); n > 0 && steps[n-1].Cause == next.Cause && steps[n-1].Hold == next.Hold {
		steps[n-1].Extent = span(steps[n-1].Extent, next.Extent)
		return steps
	}
	next.Extent = span(next.Extent)
	return append(steps, next)
}

// span sums up a run of extents that go together.
func span(extents ...tier.Extent) tier.Extent {
	sum := tier.Extent{Base: extents[0].Base}
	for _, e := range extents {
		if sum.End, sum.Bytes = e.End, sum.Bytes+e.Bytes; e.Newest.After(sum.Newest) {
			sum.Newest = e.Newest
		}
	}
	return sum
}
