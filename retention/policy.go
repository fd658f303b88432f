// Package retention decides when a log rolls, which local segments it evicts,
// where it starts and when it is compacted, and applies those decisions to every
// log of a broker.
package retention

import "time"

// Unlimited, as an age or a size in a Policy, keeps everything.
const Unlimited = -1

// Policy says how much of a log is kept, and how much of that on local disk.
// Whichever limit is passed first applies, a whole segment at a time.
type Policy struct {
	// Age and Bytes bound the log over both tiers.
	Age   time.Duration
	Bytes int64

	// LocalAge and LocalBytes bound the local copy of a tiered log. Whatever
	// they say, a segment stays until the bucket holds it.
	LocalAge   time.Duration
	LocalBytes int64

	// Tiered is set while the log's closed segments are being uploaded.
	Tiered bool

	// Compaction is nil unless the log is compacted.
	Compaction *Compaction
}

// Compaction says when a log drops the records that later ones have replaced.
type Compaction struct {
	// DirtyRatio is the uncompacted share of the closed segments above which the log is due.
	DirtyRatio float64
	// No segment is compacted while it has a record younger than MinLag. One that
	// was begun MaxLag ago is closed and compacted, whatever the ratio.
	MinLag, MaxLag time.Duration
	// TombstoneAge is the least time that a tombstone stays after it is first compacted.
	TombstoneAge time.Duration
}

// Config holds the settings of a Scheduler.
type Config struct {
	// CheckInterval is how often the limits that depend on time are checked.
	CheckInterval time.Duration
	// EvictPercent is how full a disk may be before uploaded segments are
	// evicted ahead of their policy.
	EvictPercent int

	Cleaner Cleaner
}
