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
	return p.AppendGuarded(records, acks, nil)
}

// AppendGuarded is Append under a guard, unless that is nil.
func (p *Partition) AppendGuarded(records []byte, acks int16, guard *tier.Guard) (Appended, error) {
	p.awaitSuccession()
	r, err := p.lead(anyEpoch)
	if err != nil {
		return Appended{}, err
	}
	if err := p.checkInSync(r, acks); err != nil {
		return Appended{}, err
	}
	now := time.Now()
	batch, err := record.Validate(records, r.settings.Rules, now)
	if err != nil {
		return Appended{}, err
	}
	if err := r.checkFits(batch); err != nil {
		return Appended{}, err
	}
	place, err := p.unlessHeld(func() (tier.Appended, error) {
		if guard != nil {
			return p.log.AppendGuarded(batch, *guard, now)
		}
		return p.log.Append(batch, now)
	})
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

func (p *Partition) checkInSync(r *role, acks int16) error {
	if have, want := len(r.state.ISR), r.minISR(); acks == acksAll && have < want {
		return meta.Refuse(kerr.NotEnoughReplicas, "%s has %d in-sync replicas, and min.insync.replicas is %d", p.id, have, want)
	}
	return nil
}

func (d duty) checkFits(batch record.Batch) error {
	if limit := d.settings.Log.SegmentBytes; int64(len(batch)) > limit {
		return meta.Refuse(kerr.RecordListTooLarge, "the batch has %d bytes, and segment.bytes is %d", len(batch), limit)
	}
	return nil
}

// unlessHeld appends, but first waits out a handover, after which the log usually refuses.
func (p *Partition) unlessHeld(write func() (tier.Appended, error)) (tier.Appended, error) {
	p.gate.RLock()
	if held := p.held; held != nil {
		p.gate.RUnlock()
		<-held
	} else {
		defer p.gate.RUnlock()
	}
	return write()
}

// Await returns nil once a pending append may be acknowledged.
func (p *Partition) Await(ctx context.Context, a Appended) error {
	return p.log.Await(ctx, a.place, a.acks == acksAll)
}

// Ready reports whether Await would return nil at once.
func (p *Partition) Ready(a Appended) bool { return p.Await(ended, a) == nil }

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
