package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// The timestamps that stand for a place in the log.
const (
	Latest        = -1 // the high watermark
	Earliest      = -2 // the log start
	Newest        = -3 // the record with the largest timestamp
	EarliestLocal = -4 // the first offset on disk
	LatestTiered  = -5 // the last offset in the bucket
)

var notFound = tier.Hit{Offset: -1, Timestamp: record.NoTimestamp, Epoch: anyEpoch}

// ListOffset finds a place in the log, or the first record that is no older than
// timestamp. If there is none, all that it returns is -1.
func (p *Partition) ListOffset(ctx context.Context, timestamp int64, currentEpoch int32) (tier.Hit, error) {
	return p.ListOffsetFor(ctx, Asker{ID: Consumer}, timestamp, currentEpoch)
}

// The ids by which those ask for offsets who are not brokers.
const (
	Consumer = -1
	Debugger = -2 // may ask any replica
)

// Asker is who lists offsets. To any but a Consumer, Latest is the log's end.
type Asker struct {
	ID int32
	// Stable hides from a Consumer all from the last stable offset on.
	Stable bool
}

// ListOffsetFor is ListOffset for an asker.
func (p *Partition) ListOffsetFor(ctx context.Context, asker Asker, timestamp int64, currentEpoch int32) (tier.Hit, error) {
	r := p.role.Load()
	if err := r.check(currentEpoch); err != nil {
		return notFound, err
	}
	if !r.leads() && asker.ID != Debugger {
		return notFound, kerr.NotLeaderForPartition
	}
	o, err := p.log.Offsets()
	if err != nil {
		return notFound, err
	}
	at := func(offset int64) (tier.Hit, error) {
		return tier.Hit{Offset: offset, Timestamp: record.NoTimestamp, Epoch: p.log.EpochAt(offset)}, nil
	}

	var hit tier.Hit
	var found bool
	switch timestamp {
	case Earliest:
		return at(o.Start)
	case EarliestLocal:
		return at(o.LocalStart)
	case LatestTiered:
		if o.TieredEnd > o.Start {
			return at(o.TieredEnd - 1)
		}
		return notFound, nil
	case Latest:
		hit, found = tier.Hit{Offset: o.HighWatermark, Timestamp: record.NoTimestamp, Epoch: r.state.Epoch}, true
		if asker.ID != Consumer {
			hit.Offset = o.End
		} else if asker.Stable {
			hit.Offset = o.Stable
		}
	case Newest:
		hit, found, err = p.log.FindNewest(ctx)
	default:
		hit, found, err = p.log.FindTime(ctx, timestamp)
	}
	if asker.ID == Consumer && asker.Stable && timestamp != Latest && hit.Offset >= o.Stable {
		found = false
	}
	switch {
	case err != nil:
		return notFound, err
	case asker.ID == Consumer && (timestamp < 0 || !found) && o.HighWatermark < o.EpochStart:
		// The last leader may have answered with more than this one can yet.
		return notFound, kerr.OffsetNotAvailable
	case !found:
		return notFound, nil
	}
	return hit, nil
}

// LogStart returns the first offset of the log, or -1 if it is offline.
func (p *Partition) LogStart() int64 {
	o, err := p.log.Offsets()
	if err != nil {
		return -1
	}
	return o.Start
}

// EpochEnd is a leader epoch, and the offset after its last record.
type EpochEnd struct {
	Epoch  int32
	Offset int64
}

// EpochEnd returns the end of the last epoch that is not above asked.
func (p *Partition) EpochEnd(currentEpoch, asked int32) (EpochEnd, error) {
	if _, err := p.lead(currentEpoch); err != nil {
		return EpochEnd{}, err
	}
	epoch, offset, err := p.log.EpochEnd(asked)
	if offset >= 0 {
		offset = max(offset, p.LogStart())
	}
	return EpochEnd{epoch, offset}, err
}

// DeleteRecords raises the log start to offset, which may be Latest, and returns
// the log start.
func (p *Partition) DeleteRecords(ctx context.Context, offset int64) (int64, error) {
	r, err := p.lead(anyEpoch)
	if err != nil {
		return 0, err
	}
	if r.settings.CompactOnly {
		return 0, kerr.PolicyViolation
	}
	if offset < Latest {
		return 0, kerr.OffsetOutOfRange
	}
	if offset == Latest {
		o, err := p.log.Offsets()
		if err != nil {
			return 0, err
		}
		offset = o.HighWatermark
	}
	return p.log.DeleteBefore(ctx, offset)
}
