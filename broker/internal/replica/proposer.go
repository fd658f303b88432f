package replica

import (
	"context"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// lagChecks is how often followers are looked at within replica.lag.time.max.ms.
	lagChecks = 4
	// proposalPause follows a failure that the cluster does not itself retry.
	proposalPause = time.Second
)

// proposer is the partitions whose ISR is due to change. One goroutine takes them
// all at once, so a broker's return costs a few transactions and not one each.
type proposer struct {
	mu    sync.Mutex
	due   map[*Partition]struct{}
	woken chan struct{}
}

func (q *proposer) add(p *Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.due == nil {
		q.due = map[*Partition]struct{}{}
	}
	q.due[p] = struct{}{}
	signal(q.woken)
}

func (q *proposer) take() map[*Partition]struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	due := q.due
	q.due = nil
	return due
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// watchLag lets every leader see the time pass.
func (m *Manager) watchLag(ctx context.Context) {
	for sleep(ctx, max(time.Millisecond, m.cfg.Settings.Replication.MaxLag/lagChecks)) {
		for p := range m.current.Load().all {
			if len(p.role.Load().state.Replicas) > 1 {
				p.tick()
			}
		}
	}
}

func (m *Manager) changeISRs(ctx context.Context) {
	for {
		select {
		case <-m.proposer.woken:
			m.commit(ctx, m.proposer.take())
		case <-ctx.Done():
			return
		}
	}
}

// commit proposes what is due, and returns once the outcomes are known.
func (m *Manager) commit(ctx context.Context, due map[*Partition]struct{}) {
	proposed := map[*Partition]*meta.ISRChange{}
	var changes []meta.ISRChange
	for p := range due {
		if c := p.propose(); c != nil {
			proposed[p], changes = c, append(changes, *c)
		}
	}
	for len(changes) > 0 {
		revision, err := m.cfg.Cluster.ChangeISRs(ctx, changes)
		if err == nil {
			err = m.Await(ctx, revision)
		}
		if err == nil {
			break
		}
		// The changes stay pending: any of them may yet commit.
		if !sleep(ctx, proposalPause) {
			return
		}
		m.cfg.Logger.Warn("cannot change in-sync replicas; trying again", "error", err)
	}
	var lagging []string
	for p, c := range proposed {
		if state := p.role.Load().state; len(c.ISR)-len(c.Joining) < len(c.Base.ISR) && state.Version() != c.Base.Version() {
			lagging = append(lagging, p.id.String())
		}
		p.settle(c)
	}
	if len(lagging) > 0 {
		m.cfg.Logger.Warn("followers fell behind for longer than replica.lag.time.max.ms, and are no longer in sync",
			"partitions", len(lagging), "first", lagging[0])
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
