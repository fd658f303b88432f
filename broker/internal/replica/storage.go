package replica

import (
	"context"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// storage is what a Partition needs of a [*tier.Log]. It is all of the partition's I/O.
type storage interface {
	retention.Log
	Prospect(context.Context, tier.LogConfig, func(tier.Prospect) int64) tier.Prospect
	leading
	following
	reading

	Update(tier.State)
	Configure(tier.LogConfig)
	Offsets() (tier.Offsets, error)
	Status() tier.Status
	Damaged() bool
	Verify(offset int64)
}

type leading interface {
	SetReplicas(epoch int32, r tier.Replicas)
	Guard(p record.Producer, afresh bool, now time.Time) (tier.Guard, error)
	Append(batch record.Batch, now time.Time) (tier.Appended, error)
	AppendOwn(batch record.Batch, epoch int32, now time.Time) (tier.Appended, error)
	AppendGuarded(batch record.Batch, g tier.Guard, now time.Time) (tier.Appended, error)
	AppendMarker(m record.Marker, epoch int32, now time.Time) (tier.Appended, error)
	Await(ctx context.Context, a tier.Appended, committed bool) error
}

type following interface {
	Tail() (tier.Tail, error)
	Heed(leaderEpoch int32, c tier.Compaction, highWatermark int64) error
	Replicate(leaderEpoch int32, batches []byte, highWatermark int64) (tier.Tail, error)
	Settle(context.Context) error
	Truncate(leaderEpoch, lastEpoch int32, end int64) error
	Restart(leaderEpoch int32) error
}

type reading interface {
	ReadAs(c tier.Consumer, offset int64, maxBytes int, atLeastOne bool) (tier.Fetched, error)
	ReadUncommitted(offset int64, maxBytes int, atLeastOne bool) (tier.Fetched, error)
	FindTime(ctx context.Context, timestamp int64) (tier.Hit, bool, error)
	FindNewest(context.Context) (tier.Hit, bool, error)
	EpochAt(offset int64) int32
	EpochEnd(asked int32) (leaderEpoch int32, end int64, err error)
	Producers() ([]tier.Producer, error)
	Watch(tier.Watcher)
	WatchEnd(tier.Watcher)
	Unwatch(tier.Watcher)
	Notify()
}
