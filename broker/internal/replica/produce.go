package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const acksAll = -1

// Appended is a batch that the log holds.
type Appended struct {
	BaseOffset int64
	// LogAppendTime is -1 unless the topic uses the broker's timestamps.
	LogAppendTime int64
	LogStart      int64
	// Pending is set if the batch may be acknowledged only after Await.
	Pending bool

	place tier.Appended
	acks  int16
}

// Append validates what a client produced and appends it. It changes records in
// place, and keeps no reference to them.
func (p *Partition) Append(records []byte, acks int16) (Appended, error) {
	p.awaitSuccession()
	r, err := p.lead(anyEpoch)
	if err != nil {
		return Appended{}, err
	}
	if have, want := len(r.state.ISR), r.minISR(); acks == acksAll && have < want {
		return Appended{}, meta.Refuse(kerr.NotEnoughReplicas, "%s has %d in-sync replicas, and min.insync.replicas is %d", p.id, have, want)
	}
	now := time.Now()
	batch, err := record.Validate(records, r.settings.Rules, now)
	if err != nil {
		return Appended{}, err
	}
	if limit := r.settings.Log.SegmentBytes; int64(len(batch)) > limit {
		return Appended{}, meta.Refuse(kerr.RecordListTooLarge, "the batch has %d bytes, and segment.bytes is %d", len(batch), limit)
	}
	place, err := p.appendUnlessHeld(batch, now)
	if err != nil {
		return Appended{}, err
	}
	a := Appended{
		BaseOffset: place.Base, LogAppendTime: record.NoTimestamp, LogStart: place.LogStart,
		Pending: !place.Settled || acks == acksAll && !place.Committed, place: place, acks: acks,
	}
	if r.settings.Rules.LogAppendTime {
		a.LogAppendTime = place.Timestamp
	}
	return a, nil
}

// appendUnlessHeld waits out a handover, after which the log usually refuses.
func (p *Partition) appendUnlessHeld(batch record.Batch, now time.Time) (tier.Appended, error) {
	p.gate.RLock()
	if held := p.held; held != nil {
		p.gate.RUnlock()
		<-held
	} else {
		defer p.gate.RUnlock()
	}
	return p.log.Append(batch, now)
}

// Await returns nil once a pending append may be acknowledged.
func (p *Partition) Await(ctx context.Context, a Appended) error {
	return p.log.Await(ctx, a.place, a.acks == acksAll)
}
