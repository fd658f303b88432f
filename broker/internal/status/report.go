// Package status describes the state of one broker as plain values, defines the
// private Kafka request that carries them, and makes of all brokers' reports the
// one account of a cluster that the command line and the console give.
//
// The JSON names are a wire format: fields may be added, but not renamed.
package status

import "time"

// Report is what one broker knows of its bucket, disks, partitions and cluster.
type Report struct {
	Broker int32 `json:"broker"`
	// Time is the broker's clock. The other times are measured against it, so
	// that a reader with a wrong clock still gets the right ages.
	Time       time.Time   `json:"time"`
	Bucket     Bucket      `json:"bucket"`
	Disks      []Disk      `json:"disks"`
	Partitions []Partition `json:"partitions"` // by topic, then index
	Cluster    Cluster     `json:"cluster"`
	Activity   Activity    `json:"activity"`
}

// Bucket is the broker's object store.
type Bucket struct {
	URL string `json:"url"`
	// Error says why the bucket cannot be used. It is empty while it can.
	Error string `json:"error,omitzero"`
}

// Disk is the file system under one log directory.
type Disk struct {
	Path       string `json:"path"`
	TotalBytes int64  `json:"total_bytes"`
	FreeBytes  int64  `json:"free_bytes"`
	// Full is set while produce requests are refused for want of space.
	Full bool `json:"full"`
}

// Partition is the broker's replica of one partition.
type Partition struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"index"`
	Leader bool   `json:"leader"`
	// Tiered is set while closed segments are being uploaded.
	Tiered bool `json:"tiered"`

	LogStart      int64 `json:"log_start"`
	HighWatermark int64 `json:"high_watermark"`

	// Local and Remote overlap where an uploaded segment is not yet evicted.
	Local  Extent `json:"local"`
	Remote Extent `json:"remote"`

	Pending   Backlog `json:"pending"`
	LastError Fault   `json:"last_error,omitzero"`

	// Compaction is nil unless the topic is compacted.
	Compaction *Compaction `json:"compaction,omitempty"`

	Epoch int32 `json:"epoch"` // the leader epoch that it leads or follows in
	// Followers are the other replicas, on a leader.
	Followers []Follower `json:"followers,omitempty"`

	// Stable is the last stable offset, where read_committed consumers stop.
	Stable int64 `json:"stable"`
	// Blocker is the open transaction that keeps all that is Due back, if one does.
	Blocker *Transaction `json:"blocker,omitempty"`

	// Wait is why what is Due is not in the bucket yet. It is zero if nothing is.
	Wait Wait `json:"wait,omitzero"`
	// Unreadable are the objects that cannot be had from the bucket.
	Unreadable []Unreadable `json:"unreadable,omitempty"`
	// Damage is the objects that this broker has found lost, and that are not mended yet.
	Damage []Damage `json:"damage,omitempty"`

	// Exposure is nil unless it leads a tiered partition, online, and its release reports one.
	Exposure *Exposure `json:"exposure,omitempty"`
}

// Unreadable is an object that could not be read in the last minute and has not been
// since, or a manifest that is lost.
type Unreadable struct {
	Cause   string `json:"cause"`   // as in a Wait
	Message string `json:"message"` // names the object
}

// Transaction is a producer's transaction in one partition. Only its coordinator
// knows the transactional id.
type Transaction struct {
	ProducerID int64 `json:"producer_id"`
	First      int64 `json:"first_offset"`
}

// Compaction is how far a replica has compacted its log.
type Compaction struct {
	End int64 `json:"end"` // exclusive
	// DirtyBytes is the size of the closed segments that reach beyond End.
	DirtyBytes int64 `json:"dirty_bytes"`
	// InBucket is set if the leader compacts it there.
	InBucket bool `json:"in_bucket,omitempty"`
	// Tiered is set while it is not compacted, as it is in the bucket: its uploads are
	// off, or Outdated is set.
	Tiered bool `json:"tiered"`
	// Outdated is set while a registered broker could not read the result.
	Outdated bool `json:"outdated_brokers,omitempty"`
	// Lingering is set while an expired tombstone waits for another replica.
	Lingering bool `json:"lingering"`
}

// Follower is how far a replica has come, as its leader knows.
type Follower struct {
	ID  int32 `json:"id"`
	End int64 `json:"end"` // exclusive; -1 until it has fetched from this leader
}

// Lag counts the records that the furthest behind of a leader's followers
// lacks, of those that have fetched.
func (p Partition) Lag() (records int64) {
	for _, f := range p.Followers {
		if f.End >= 0 {
			records = max(records, p.Local.End-f.End)
		}
	}
	return records
}

// Extent is the part of a log that one tier holds.
type Extent struct {
	Start    int64 `json:"start"`
	End      int64 `json:"end"` // exclusive; equal to Start if the tier serves no record
	Segments int   `json:"segments"`
	Bytes    int64 `json:"bytes"`
}

// Backlog counts the segments that are closed and not yet uploaded. Only a
// leader has one.
type Backlog struct {
	Segments int       `json:"segments"`
	Bytes    int64     `json:"bytes"`
	Since    time.Time `json:"since,omitzero"` // when the oldest of them closed
}

// Lag is how long the oldest segment of the backlog has waited at now.
func (b Backlog) Lag(now time.Time) time.Duration {
	if b.Segments == 0 && b.Bytes == 0 || b.Since.IsZero() {
		return 0
	}
	return max(0, now.Sub(b.Since))
}

// Fault is an error and when it happened.
type Fault struct {
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}
