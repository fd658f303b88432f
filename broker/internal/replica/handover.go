package replica

import (
	"context"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// maxDrain is how long a handover waits for followers to copy the last appends.
	maxDrain = 500 * time.Millisecond
	// maxHold is how long an append waits for a handover.
	maxHold = 2 * time.Second
)

// HandOver gives up the leaderships that another broker can take, and reports
// whether there were any. Move has the controller do that, and returns a revision
// that shows it.
//
// Appends are held meanwhile. The followers thus get all that was acknowledged,
// with acks=1 too, and a producer is refused only once it can be told where to go.
func (m *Manager) HandOver(ctx context.Context, move func(context.Context) (int64, error)) (moved bool, err error) {
	var held []*Partition
	for p := range m.current.Load().all {
		if r := p.role.Load(); r.leads() && len(r.state.ISR) > 1 {
			p.hold()
			held = append(held, p)
		}
	}
	release := func() {
		for _, p := range held {
			p.release()
		}
	}
	defer release()
	defer time.AfterFunc(maxHold, release).Stop()

	draining, cancel := context.WithTimeout(ctx, maxDrain)
	defer cancel()
	for _, p := range held {
		for !p.drained() && sleep(draining, time.Millisecond) {
			continue
		}
	}
	revision, err := move(ctx)
	if err == nil {
		err = m.Await(ctx, revision)
	}
	return len(held) > 0, err
}

func (p *Partition) hold() {
	p.gate.Lock()
	defer p.gate.Unlock()
	p.held = make(chan struct{})
}

func (p *Partition) release() {
	p.gate.Lock()
	defer p.gate.Unlock()
	if p.held != nil {
		close(p.held)
		p.held = nil
	}
}

// drained reports whether every follower in the ISR has the whole log.
func (p *Partition) drained() bool {
	r := p.role.Load()
	o, err := p.log.Offsets()
	return err != nil || !r.leads() || !slices.ContainsFunc(r.state.ISR, func(m meta.Member) bool {
		return m != r.self && p.followerEnd(m.ID) < o.End
	})
}

// awaitSuccession waits if the partition's leader is handing over and this broker
// may be next. A producer can hear of that first, and would back off if refused.
func (p *Partition) awaitSuccession() {
	r := p.role.Load()
	if r.leads() || !r.inSync() {
		return
	}
	if leader := r.broker(r.source()); leader != nil && leader.Stopping {
		select {
		case <-r.replaced:
		case <-time.After(maxDrain):
		}
	}
}
