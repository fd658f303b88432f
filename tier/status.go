package tier

import (
	"time"
)

// readFaultAge is how long a failed read is reported. Only a client repeats a
// read, so none may come to show that the fault has passed.
const readFaultAge = time.Minute

// Status is where a log's records are, for people and metrics.
type Status struct {
	// Dir is the log directory.
	Dir    string
	Leader bool
	// Offline is set while the log serves nothing. Of its Offsets, only Start and
	// TieredEnd are then known.
	Offline bool
	// Tiered is set while closed segments are being uploaded.
	Tiered bool
	Offsets

	// Local and Remote overlap where an uploaded segment is not yet evicted.
	// Remote has no segments until its manifest has been read.
	Local, Remote Amount
	// Pending is what awaits upload of the closed segments, the oldest since then.
	Pending      Amount
	PendingSince time.Time
	Exposure     Exposure
	// Blocker is the open transaction that keeps the first of Pending back, or an Exposure
	// that is overdue, if one does.
	Blocker *Transaction

	// Compact is nil unless the settings ask for compaction.
	Compact *CompactStatus

	// Err is the latest fault that the log has not got over.
	Err   error
	ErrAt time.Time
}

// Amount is a number of segments and their size.
type Amount struct {
	Segments int
	Bytes    int64
}

// Status describes the log. It does no I/O.
func (l *Log) Status() Status {
	v, local := l.segments()
	status := Status{
		Dir: l.home.path, Leader: v.Leader, Offline: v.hot == nil, Tiered: v.cfg.Tiering == Upload,
		Offsets: Offsets{Start: v.Start, TieredEnd: v.Pointer.End}, Remote: Amount{Bytes: v.Pointer.Bytes},
	}
	if v.hot != nil {
		status.Offsets = v.offsets()
	}
	if v.manifest != nil {
		status.Remote.Segments = v.manifest.Entries.Sum().Segments
	}
	if v.hot != nil && v.cfg.Compact {
		status.Compact = l.compactStatus(&v, local[:len(local)-1])
	}
	for i := range local {
		s := &local[i]
		status.Local.add(s.Bytes)
		if status.Tiered && i < len(local)-1 && s.End > v.Pointer.End {
			if status.Pending.Segments == 0 {
				status.Blocker = l.blocker(&v, s.End)
			}
			status.Pending.add(s.Bytes - v.hot.Weigh(s.Base, v.Pointer.End))
			status.PendingSince = earliest(status.PendingSince, s.Written)
		}
	}
	if status.Exposure = l.exposure(&v); status.Exposure.Overdue {
		status.Blocker = l.blocker(&v, v.committed)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for j, t := range l.troubles {
		if t.err != nil && t.at.After(status.ErrAt) && (job(j) != reading || time.Since(t.at) < readFaultAge) {
			status.Err, status.ErrAt = t.err, t.at
		}
	}
	return status
}

func (a *Amount) add(bytes int64) {
	a.Segments++
	a.Bytes += bytes
}

// Stats is what an Engine has done since it was opened.
type Stats struct {
	AppendedBytes, AppendedRecords  int64
	UploadedBytes, UploadedSegments int64
	// UploadErrors counts the rounds of uploading and committing that failed.
	UploadErrors    int64
	EvictedSegments int64
	SweptObjects    int64

	// Merges made one object each of MergedSegments in all, and copied MergedBytes.
	Merges, MergeErrors, MergedSegments, MergedBytes int64

	// ReplicatedBytes were appended as a follower, and are not among AppendedBytes.
	ReplicatedBytes int64
	// Truncations counts the logs cut to match a leader's, and Restarts those
	// begun again at the tiered end or the log start.
	Truncations, Restarts int64

	// Compactions counts those that finished and CompactionErrors those that
	// failed. CompactedBytes is what either kind freed.
	Compactions, CompactionErrors, CompactedBytes int64
	// ColdCompactionRead and ColdCompactionWritten are the bytes that those in the bucket moved.
	ColdCompactionRead, ColdCompactionWritten int64

	// ScrubbedBytes were found sound on disk. DamageFound counts the times that a
	// segment there was not, however that came to light.
	ScrubbedBytes, DamageFound int64
	// BucketScrubbedBytes were found sound in the bucket, in BucketScrubs finished passes
	// over a log and those under way. BucketScrubSkips counts the objects that they could not read.
	BucketScrubbedBytes, BucketScrubs, BucketScrubSkips int64
	// BucketDamageFound counts the objects that were found lost, and BucketMends those replaced.
	BucketDamageFound, BucketMends int64

	// CacheHits counts the cold reads that did not wait, and CacheMisses the waits.
	CacheHits, CacheMisses int64
	// WastedBytes of the DownloadedBytes were read ahead and dropped unread.
	DownloadedBytes, WastedBytes int64

	// UploadThrottled and ColdReadThrottled are the time for which each rate has
	// kept at least one request waiting.
	UploadThrottled, ColdReadThrottled time.Duration

	// These are as of now.
	CacheBytes, OpenFiles int64
	UploadInterval        time.Duration
}

// Stats returns the Engine's counters.
func (e *Engine) Stats() Stats {
	cache := e.cache.Stats()
	return Stats{
		AppendedBytes: e.appendedBytes.Load(), AppendedRecords: e.appendedRecords.Load(),
		UploadedBytes: e.bucket.UploadedBytes.Load(), UploadedSegments: e.bucket.UploadedSegments.Load(),
		UploadErrors: e.uploadErrors.Load(), EvictedSegments: e.evictedSegments.Load(), SweptObjects: e.bucket.SweptObjects.Load(),
		Merges: e.merges.done.Load(), MergeErrors: e.merges.failed.Load(), MergedSegments: e.merges.segments.Load(), MergedBytes: e.merges.bytes.Load(),
		ReplicatedBytes: e.replicatedBytes.Load(), Truncations: e.truncations.Load(), Restarts: e.restarts.Load(),
		Compactions: e.compactions.Load(), CompactionErrors: e.compactionErrors.Load(), CompactedBytes: e.compactedBytes.Load(),
		ColdCompactionRead: e.coldCompaction.read.Load(), ColdCompactionWritten: e.coldCompaction.written.Load(),
		ScrubbedBytes: e.scrubbedBytes.Load(), DamageFound: e.damageFound.Load(),
		BucketScrubbedBytes: e.scrubber.bytes.Load(), BucketScrubs: e.scrubber.passes.Load(), BucketScrubSkips: e.scrubber.skipped.Load(),
		BucketDamageFound: e.scrubber.damage.Load(), BucketMends: e.scrubber.mended.Load(),
		CacheHits: cache.Hits, CacheMisses: cache.Misses, DownloadedBytes: cache.DownloadedBytes, WastedBytes: cache.WastedBytes,
		UploadThrottled: e.uploadLimit.Waited(), ColdReadThrottled: e.coldReadLimit.Waited(),
		CacheBytes: cache.Bytes, OpenFiles: int64(e.pool.Open()), UploadInterval: e.UploadInterval(),
	}
}

// FileLimit returns how many segment and index files the Engine keeps open at most.
func (e *Engine) FileLimit() int { return e.pool.Limit }

// CacheStarved reports whether a cold read waits for memory that other reads hold.
func (e *Engine) CacheStarved() bool { return e.cache.Starved() }
