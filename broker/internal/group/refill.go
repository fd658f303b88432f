package group

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

// restoredEndsTimeout is how long one attempt at a refill waits for other brokers.
const restoredEndsTimeout = 5 * time.Second

// refillMark is an offset that no client can commit. A refill writes it first and deletes
// it last, and nothing else is written in between. So each prefix of the log, which is all
// that a crash or a failover can leave, says whether the refill is to be done (again).
var refillMark = NoOffset(Partition{Index: -1})

// refill gives a partition of a restored Topic the offsets that the bucket has for it.
// One whose log has survived on a disk, or has been refilled, needs no bucket.
func (c *Coordinator) refill(ctx context.Context, load coordinator.Load[*machine]) error {
	im := c.Image()
	t := im.Topic(Topic)
	if t == nil || im.Restore == nil || im.Restore.OffsetsTopic != t.ID || !load.Blank && !load.Machine.refilling {
		return nil
	}
	restored, err := c.Archive.Restored(ctx, t.ID, load.Partition)
	if err != nil {
		return fmt.Errorf("read its groups' restored offsets from the bucket: %w", err)
	}
	clamp := func(_ string, o Offset) Offset { return o } // The restore has done it.
	if len(im.Restore.Kept) > 0 {
		if clamp, err = c.clampToDisks(ctx, im, restored); err != nil {
			return err
		}
	}
	now, batch, bytes := time.Now().UnixMilli(), []coordinator.Record{refillMark.record("")}, 0
	err = restored.Each(func(id string, o Offset) error {
		if o.orphaned(im) {
			return nil
		}
		r := clamp(id, o).committedAt(now).record(id) // An outage does not count against its retention.
		if batch, bytes = append(batch, r), bytes+size(r); bytes <= maxStepBytes {
			return nil
		}
		full := batch
		batch, bytes = nil, 0
		return load.Write(full)
	})
	if err != nil {
		return err
	}
	return load.Write(append(batch, refillMark.tombstone("")))
}

// clampToDisks stands in for a restore that kept disks, and so could not know where the
// partitions would end.
func (c *Coordinator) clampToDisks(ctx context.Context, im *meta.Image, restored Copy) (func(groupID string, o Offset) Offset, error) {
	wanted := map[meta.PartitionID]bool{}
	err := restored.Each(func(_ string, o Offset) error {
		if im.TopicByID(o.TopicID).Partition(o.Index) != nil {
			wanted[o.partitionID()] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, restoredEndsTimeout)
	defer cancel()
	ends := c.RestoredEnds(ctx, wanted)
	if missing := len(wanted) - len(ends); missing > 0 {
		return nil, fmt.Errorf("its groups have restored offsets in %d partitions whose leaders have yet to say where those end; "+
			"if this lasts, see 'firn cluster status'", missing)
	}
	return func(id string, o Offset) Offset {
		end := ends[o.partitionID()] // A partition that did not come back begins again at 0.
		within := o.Within(Extent{End: end.Offset, LastEpoch: end.Epoch})
		if within.Offset != o.Offset {
			c.Logger.Warn("a group's offset was past the restored end, and is moved there",
				"group", id, "topic", o.Topic, "partition", o.Index, "from", o.Offset, "to", within.Offset)
		}
		return within
	}, nil
}

func (o Offset) partitionID() meta.PartitionID {
	return meta.PartitionID{Topic: o.TopicID, Index: o.Index}
}

// committedAt returns the offset as if it had been committed at another time, with the
// same retention.
func (o Offset) committedAt(now int64) Offset {
	if o.Expires != 0 {
		o.Expires = now + min(max(o.Expires-o.Committed, 1), math.MaxInt64-now)
	}
	o.Committed = now
	return o
}
