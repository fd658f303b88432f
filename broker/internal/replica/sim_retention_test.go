package replica_test

import (
	"context"
	"testing/synctest"
	"time"

	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

const segmentAge = 800 * ms

// retain has the Scheduler visit the process's log once. The world stands still meanwhile.
func (p *process) retain() {
	if p.log == nil || p.log.offline {
		return
	}
	r := retained{p.log}
	p.scheduler.Set(r, p.topic.Policy)
	synctest.Wait()
	p.scheduler.Forget(r)
}

// retained is a log as the Scheduler sees it. Where a tier.Log would guard itself
// against a wrong plan, it fails the seed.
type retained struct{ *log }

func (retained) Observe(tier.Watcher) {}

func (r retained) Layout() tier.Layout {
	layout := tier.Layout{Leader: r.Leader, Start: r.Start, HighWatermark: r.committed, Evictable: r.covered, MaxAge: segmentAge}
	extent := func(entries []entry, base, end int64) tier.Extent {
		e := tier.Extent{Base: base, End: end, Bytes: end - base}
		if base < end {
			e.Begun, e.Newest = r.p.dateOf(entries[base]), r.p.dateOf(entries[end-1])
		}
		e.Written = e.Newest
		return e
	}
	for i := 0; r.manifest != nil && i < len(r.manifest.segments); i++ {
		if s := r.manifest.segments[i]; max(s.base, r.Start) < min(s.end, r.bases[0]) {
			layout.Cold = append(layout.Cold, extent(r.manifest.entries, s.base, min(s.end, r.bases[0])))
		}
	}
	if r.manifest == nil && r.Start < r.bases[0] { // The pointer stands for it.
		layout.Cold = append(layout.Cold, extent(r.entries, r.Start, r.bases[0]))
	}
	for i, end := range r.bases[1:] {
		layout.Local = append(layout.Local, extent(r.entries, r.bases[i], end))
	}
	active := extent(r.entries, r.active(), r.end())
	layout.Local, layout.Begun = append(layout.Local, active), active.Begun
	return layout
}

func (l *log) Prospect(context.Context, tier.LogConfig, func(tier.Prospect) int64) tier.Prospect {
	return tier.Prospect{Layout: retained{l}.Layout()}
}

// foreseen returns how far a forecast has deletion go now.
func (r retained) foreseen() (end int64) {
	for _, s := range r.p.topic.Policy.Forecast(tier.Prospect{Layout: r.Layout()}, tier.LogConfig{}, time.Now()) {
		if s.Action == retention.Delete && s.Due && s.Hold == "" {
			end = s.End
		}
	}
	return end
}

func (r retained) Roll(base int64) error {
	if base == r.active() {
		r.p.reach(rolledByAge)
		r.roll()
	}
	return nil
}

// spares reports whether limits keep the record before offset.
func (r retained) spares(offset, bytes int64, age time.Duration) bool {
	return (bytes == retention.Unlimited || r.end()-offset < bytes) &&
		(age == retention.Unlimited || time.Since(r.p.dateOf(r.entries[offset-1])) <= age)
}

func (r retained) Evict(offset int64) bool {
	p, policy := r.p, r.p.topic.Policy
	p.note("broker %d evicts before %d", p.id, offset)
	if state := p.state(); offset > r.covered || offset > state.Pointer.End {
		p.fail("broker %d evicts before %d; the tiered end is %d, and it has read up to %d", p.id, offset, state.Pointer.End, r.covered)
	}
	if r.spares(offset, policy.LocalBytes, policy.LocalAge) {
		p.fail("broker %d evicts before %d of %d, which the policy keeps on disk", p.id, offset, r.end())
	}
	p.reach(evicted)
	r.drop(offset)
	return true
}

func (r retained) DeleteBefore(ctx context.Context, offset int64) (int64, error) {
	p, policy := r.p, r.p.topic.Policy
	switch {
	case !r.Leader || offset > r.committed:
		p.fail("retention has broker %d delete before %d; it leads: %v, at a high watermark of %d", p.id, offset, r.Leader, r.committed)
	case r.spares(offset, policy.Bytes, policy.Age):
		p.fail("broker %d deletes before %d of %d, which the policy keeps", p.id, offset, r.end())
	case offset != r.foreseen():
		p.fail("broker %d deletes before %d, and its forecast says %d", p.id, offset, r.foreseen())
	}
	p.reachIf(r.spares(offset, policy.Bytes, retention.Unlimited), expiredByAge)
	p.reachIf(r.spares(offset, retention.Unlimited, policy.Age), expiredBySize)
	p.deletable = max(p.deletable, offset)
	return r.log.DeleteBefore(ctx, offset)
}
