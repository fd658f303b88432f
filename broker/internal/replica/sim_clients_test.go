package replica_test

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/replica"
)

const acksAll = -1

type produced struct {
	replica.Appended
	entry entry
	calm  bool // it came after the storm
}

// useCluster plans the next beat's work for clients and retention. They go to any
// broker that believes that it leads, and now and then to another.
func (w *world) useCluster() {
	for _, b := range w.brokers {
		p := b.process
		if p == nil || p.log == nil {
			continue
		}
		sometimes := func(percent int, do func()) {
			if w.chance(percent) {
				w.after(w.upTo(beat), p, do)
			}
		}
		if p.leads() {
			sometimes(w.load, p.produce)
			sometimes(8, p.consume)
			sometimes(12, p.retain)
		} else {
			sometimes(1, p.produce)
			sometimes(3, p.consume)
			sometimes(3, p.retain)
		}
	}
}

func (p *process) produce() {
	if p.log == nil || p.servedInCalm || p.calm() && len(p.unacked) > 0 {
		return
	}
	acks := pick[int16](p.world, acksAll, acksAll, acksAll, 1)
	a, err := p.partition.Append(p.batch, acks)
	p.reachIf(errors.Is(err, kerr.NotEnoughReplicas), refusedUnderMinimum)
	if err == nil && acks == acksAll {
		p.unacked = append(p.unacked, produced{a, p.log.entries[a.BaseOffset], p.calm()})
	}
}

func (p *process) acknowledge() {
	p.unacked = slices.DeleteFunc(p.unacked, func(a produced) bool {
		var err error
		if a.Pending {
			err = p.partition.Await(p.ctx, a.Appended)
		}
		if err == nil {
			p.note("broker %d acknowledges offset %d", p.id, a.BaseOffset)
			p.checkRecord("acknowledges", a.BaseOffset, a.entry)
			p.servedInCalm = p.servedInCalm || a.calm
		}
		return !errors.Is(err, errPending)
	})
}

func (p *process) consume() {
	if l := p.log; l != nil && l.Start < l.end() {
		p.readFrom(l.Start + p.random.Int64N(l.end()-l.Start))
	}
}

// readFrom returns the offset that follows what a consumer was shown.
func (p *process) readFrom(offset int64) (next int64) {
	got, _ := p.partition.Read(replica.Read{
		Reader: replica.Reader{AnyReplica: true}, Offset: offset, CurrentEpoch: noEpoch, LastFetchedEpoch: noEpoch, MaxBytes: 8,
	})
	records, _ := got.Records.AppendTo(nil)
	for wire := range slices.Chunk(records, entrySize) {
		_, e := decode(wire)
		p.checkRecord("shows", offset, e)
		p.reachIf(!p.leads(), readFromFollower)
		offset++
	}
	return offset
}

// checkLatestOffset asks as a client that names the last epoch which it has heard of,
// as only that keeps a deposed leader from answering.
func (p *process) checkLatestOffset() {
	if !p.leads() {
		return
	}
	hit, err := p.partition.ListOffset(p.ctx, replica.Latest, max(p.latest.Epoch, p.log.Epoch))
	p.reachIf(errors.Is(err, kerr.OffsetNotAvailable), withheldLatest)
	if err != nil {
		return
	}
	if hit.Offset < p.latest.Offset {
		p.fail("the latest offset goes back from %d in epoch %d to %d in epoch %d, on broker %d", p.latest.Offset, p.latest.Epoch, hit.Offset, hit.Epoch, p.id)
	}
	p.latest = hit
}

func (p *process) deleteRecords() {
	if p.log != nil {
		offset := min(p.log.Start+p.random.Int64N(6), p.log.end())
		if _, err := p.partition.DeleteRecords(p.ctx, offset); errors.Is(err, errPending) {
			p.deletable = max(p.deletable, offset)
		}
	}
}
