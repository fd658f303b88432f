package tier

import (
	"log/slog"
	"time"

	"github.com/firn/firn/tier/store"
	"github.com/firn/firn/tier/vfs"
)

// Config holds what all the logs of an Engine share.
type Config struct {
	// NodeID is the broker that the directories belong to.
	NodeID int32
	// Dirs are the log directories. They are created if they are missing.
	Dirs []string
	// MinFreeBytes is the space that appends leave free on each disk.
	MinFreeBytes int64
	// CacheBytes bounds the memory for cold blocks, read-ahead included.
	CacheBytes int64
	// DeleteDelay is how long a dropped or orphaned object stays in the bucket.
	DeleteDelay time.Duration
	// ProducerExpiry is how long a silent producer is remembered.
	ProducerExpiry time.Duration
	// ScrubInterval is the pause before each slow check of all that is on disk.
	// Zero means that there is none.
	ScrubInterval time.Duration
	// BucketScrubInterval is the pause between two checks of all that a log has in the
	// bucket. Zero means that there are none. BucketScrubRate bounds the bytes a second
	// that they read in all, with each GET as 1 MiB at least; zero sets no limit.
	BucketScrubInterval time.Duration
	BucketScrubRate     int64
	// UploadInterval is the time within which committed records reach the bucket, unless
	// an open transaction holds them back. With zero, they wait for their segment to close.
	UploadInterval time.Duration
	// UploadRate and ColdReadRate bound the bytes a second of records that go to
	// the bucket and come from it. Zero and the largest int64 set no limit.
	UploadRate, ColdReadRate int64

	// Store is the bucket.
	Store store.Store
	// FS is the file system under Dirs. Nil means the operating system's.
	FS vfs.FS
	// Logger receives faults and repairs. Nil discards them.
	Logger *slog.Logger
}

// LogConfig holds the settings of one log. They can change while it is open.
type LogConfig struct {
	// A segment rolls before it would pass SegmentBytes, once it is older than
	// SegmentAge less a random part of SegmentJitter, or when one of its
	// indexes has reached IndexBytes.
	SegmentBytes  int64
	SegmentAge    time.Duration
	SegmentJitter time.Duration
	IndexBytes    int64
	// IndexInterval is the number of log bytes between two index entries.
	IndexInterval int64

	// The log is synced once FlushRecords records are unsynced, or one has been
	// for FlushAge. The largest value of either type means never.
	FlushRecords int64
	FlushAge     time.Duration

	Tiering Tiering
	// While there is an upload interval, small objects are merged into ones of up to
	// MergeBytes, whose records expire at most MergeDelay later for it. Zero merges none.
	MergeBytes int64
	MergeDelay time.Duration
	// Essential lets the log's appends use the space that MinFreeBytes keeps free.
	Essential bool
	// Compact allows the log to be compacted: in the bucket while Tiering is Upload, and
	// otherwise on disk, once the bucket holds none of it.
	Compact bool
}

// Tiering says what a log does with the bucket. In every mode it serves what
// the bucket holds, and deletes from it what falls below the log start.
type Tiering int

const (
	// Keep uploads nothing.
	Keep Tiering = iota
	// Upload sends closed segments to the bucket and, with an upload interval, parts of the active one.
	Upload
	// Discard moves the log start up to the first local record, and then
	// deletes all of the log's segments from the bucket.
	Discard
)
