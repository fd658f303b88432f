package replica_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
)

type lease struct {
	renewed time.Duration
	over    bool
}

func (w *world) grant() int64 {
	w.leases = append(w.leases, lease{renewed: w.now})
	return int64(len(w.leases) - 1)
}

func (w *world) expireLeases() {
	for id := 1; id < len(w.leases); id++ {
		if l := w.leases[id]; !l.over && w.now-l.renewed > leaseTTL {
			w.revoke(int64(id))
		}
	}
}

func (w *world) revoke(lease int64) {
	w.leases[lease].over = true
	before := w.etcd.Image
	for _, b := range before.Brokers() {
		if b.Live && b.Lease == lease {
			w.note("etcd ends the lease of broker %d", b.ID)
			w.etcd.Expire(b.ID)
			w.publish(before, mandate{})
		}
	}
}

// publish sends the latest image to every mirror. A watch loses nothing, but an
// image that is overtaken is never seen.
func (w *world) publish(before *meta.Image, by mandate) {
	im := w.etcd.Image
	w.checkCommit(before, im, by)
	for _, b := range w.brokers {
		if p := b.process; p != nil {
			w.after(max(0, p.etcdCutUntil-w.now, p.staleUntil-w.now)+w.latency(), p, func() { p.mirror(im) })
		}
	}
}

// A mandate is the right that a task believes it has, for etcd's side to check.
type mandate struct {
	controller int32 // 0 unless it acts as one
	epoch      int32 // in which it moves the pointer or the log start
	// impatient is set if its context ends with the first request that times out.
	impatient bool
}

// What follows makes a process a cluster.Conn and, with its Writer, a replica.Cluster.

func (p *process) Process() *meta.Broker    { return p.self }
func (p *process) Image() *meta.Image       { return p.view }
func (p *process) Changed() <-chan struct{} { return nil }
func (p *process) Trouble() error           { return nil }

type waiter struct {
	revision int64
	wake     func()
}

func (p *process) Await(_ context.Context, revision int64) (im *meta.Image, err error) {
	if p.view.Revision < revision {
		err = p.wait(func(wake func()) { p.waiters = append(p.waiters, waiter{revision, wake}) })
	}
	return p.view, err
}

func (p *process) Sync(ctx context.Context) (*meta.Image, error) {
	for {
		revision, answered, err := ask(p, nil, func(bool) int64 { return p.etcd.Image.Revision })
		if err != nil {
			return nil, err
		}
		if answered {
			return p.Await(ctx, revision)
		}
	}
}

func (p *process) Commit(_ context.Context, change meta.Change) (cluster.Outcome, error) {
	type answer struct {
		cluster.Outcome
		err error
	}
	by := p.running.mandate
	for resent := false; ; resent = true {
		a, answered, err := ask(p, nil, func(heard bool) (a answer) {
			before := p.etcd.Image
			if slices.ContainsFunc(change.Writes, func(w meta.Write) bool { return p.leases[w.Lease].over }) {
				a.err = rpctypes.ErrLeaseNotFound
			} else if a.Committed = p.etcd.Commit(change); a.Committed {
				p.noteChange("commits", change)
				p.reachIf(!heard, unheardCommit)
				p.reachIf(p.dead, posthumousCommit)
				p.publish(before, by)
			} else {
				p.noteChange("refuses", change)
				p.reachIf(by.controller != 0 && by.controller != before.Controller, fencedController)
			}
			a.Resent, a.Revision = resent, p.etcd.Image.Revision
			return a
		})
		switch {
		case err != nil:
			return cluster.Outcome{}, err
		case answered:
			return a.Outcome, a.err
		case by.impatient:
			return cluster.Outcome{}, context.DeadlineExceeded
		}
	}
}

func (p *process) noteChange(verdict string, change meta.Change) {
	for _, w := range change.Writes {
		if p.trace != nil && w.Key != "catalog" {
			p.note("etcd %s broker %d's %s %s", verdict, p.id, strings.Replace(w.Key, partitionID.Topic.String()+"/", "", 1), w.Value)
		}
	}
}

// ask makes a request of a peer, or of etcd if that is nil, and waits for the answer
// or the timeout. The request may be served long after that.
func ask[T any](p *process, peer *process, serve func(heard bool) T) (answer T, answered bool, err error) {
	cut := p.now < p.etcdCutUntil
	if peer != nil {
		cut = p.apartFrom(peer)
	}
	var served *T
	err = p.wait(func(wake func()) {
		out, back, deadline := p.latency(), p.latency(), p.now+timeout
		lost := cut || p.dropped()
		heard := !lost && !p.dropped() && out+back < timeout && (peer == nil || p.now >= peer.frozenUntil)
		if !heard {
			p.after(timeout, p, func() { served = nil; wake() })
		}
		if lost {
			return
		}
		p.after(out, nil, func() {
			if peer == nil || !peer.dead {
				served = new(serve(heard))
			}
			if heard && served == nil {
				p.after(deadline-p.now, p, wake)
			} else if heard {
				p.after(back, p, wake)
			}
		})
	})
	if served == nil || err != nil {
		return answer, false, err
	}
	return *served, true, nil
}
