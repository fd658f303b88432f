package replica_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
)

// A broker is a machine, which outlasts its processes.
type broker struct {
	*world
	id          int32
	segmentSize int64

	disk       int   // how many it has lost
	cleanStart int64 // as in a meta.Registration
	files      *files
	process    *process // nil while it is down
}

func dirName(id int32, disk int) string { return fmt.Sprint(id, ".", disk) }

// A process is one run of a broker.
type process struct {
	*broker
	cluster.Writer
	ctx    context.Context
	cancel context.CancelFunc
	dead   bool
	tasks  []*task

	frozenUntil, etcdCutUntil, peersCutUntil, staleUntil time.Duration

	self       *meta.Broker // nil until it has registered
	lease      int64
	joining    bool // it is taking a lease
	stopping   bool
	view       *meta.Image
	waiters    []waiter
	outlivedAt int64 // as in a Manager

	controlling

	manager   *replica.Manager
	proposing bool
	// Both are nil unless it has a replica.
	partition *replica.Partition
	log       *log
	pull      *pull
	dialed    int64
	polls     []*fetch
	unacked   []produced
}

func (b *broker) launch() *process {
	p := &process{broker: b, view: b.etcd.Image}
	p.Writer, p.manager = cluster.NewWriter(p), replica.NewIdleManager(replica.Config{Settings: b.settings, Cluster: p, Logger: silent})
	p.ctx, p.cancel = context.WithCancel(context.Background())
	b.process = p
	p.apply()
	return p
}

// start runs a new process, if there is none.
func (b *broker) start() {
	if b.process != nil {
		return
	}
	r := meta.Registration{NodeID: b.id, Directories: []string{dirName(b.id, b.disk)}, CleanStart: b.cleanStart}
	if last := b.etcd.Image.Broker(b.id); last.Live && !last.SharesDirectory(r.Directories) {
		b.after(beat, nil, b.start) // It cannot know that the process on the lost disk is gone.
		return
	}
	b.note("broker %d starts", b.id)
	b.cleanStart = 0
	b.launch().takeLease(func(im *meta.Image, lease int64) meta.Change {
		_, change := im.Register(r, lease)
		return change
	})
}

// takeLease commits what plan makes of an image, until the process is live by it.
func (p *process) takeLease(plan func(im *meta.Image, lease int64) meta.Change) {
	p.lease, p.joining = p.grant(), true
	p.spawn(mandate{}, func() {
		for p.view.Broker(p.id).Lease != p.lease {
			if p.leases[p.lease].over {
				p.lease = p.grant()
			}
			outcome, _ := p.Commit(p.ctx, plan(p.view, p.lease))
			if _, _ = p.Await(p.ctx, outcome.Revision); p.dead {
				return
			}
		}
		p.join(p.view.Broker(p.id), p.lease)
	})
}

func (p *process) join(self *meta.Broker, lease int64) {
	p.self, p.lease, p.joining = self, lease, false
	p.apply()
}

// end ends the broker's process, if it has one. What that has sent may still arrive.
func (b *broker) end() {
	if p := b.process; p != nil {
		b.process, p.dead = nil, true
		for p.cancel(); len(p.tasks) > 0; {
			p.resume(p.tasks[0])
		}
	}
}

func (p *process) pulse() {
	switch now := p.etcd.Image; {
	case p.now < p.etcdCutUntil:
		if p.self != nil && p.outlivedAt <= p.view.Revision && !now.Broker(p.id).Live && p.state().Leader.ID != p.id && p.chance(30) {
			p.note("broker %d hears from a peer that the cluster has gone on without it", p.id)
			p.outlivedAt = now.Revision
			p.reachIf(p.leads(), isolatedLeader)
			p.after(0, p, p.apply)
		}
	case !p.leases[p.lease].over:
		p.leases[p.lease].renewed = p.now
	case !p.joining && !p.stopping:
		p.reach(revived)
		p.takeLease(func(im *meta.Image, lease int64) meta.Change { return im.Revive(im.Broker(p.id), lease) })
	}
	if p.leads() && p.now%(2*beat) == 0 {
		p.after(0, p, p.partition.Tick)
	}
}

func (p *process) leads() bool { return p.log != nil && p.log.Leader }

func (p *process) mirror(im *meta.Image) {
	if im.Revision <= p.view.Revision {
		return
	}
	p.note("broker %d sees revision %d", p.id, im.Revision)
	p.view = im
	p.apply()
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		if w.revision <= im.Revision {
			p.after(0, p, w.wake)
		}
		return w.revision <= im.Revision
	})
}

var silent = slog.New(slog.DiscardHandler)

// apply makes the replica match the mirror, as a Manager does.
func (p *process) apply() {
	state, self := stateIn(p.view), meta.NoLeader
	if p.self != nil && p.view.Revision >= p.outlivedAt {
		self = p.self.Member()
	}
	switch holds := slices.Contains(state.Replicas, p.id); {
	case holds && p.log == nil:
		p.log = p.openLog(state)
		p.partition = p.manager.NewPartition(logID, p.log)
		fallthrough
	case holds:
		p.partition.Assume(p.view, self, &p.topic)
		p.follow(p.partition.Source(), state.Epoch)
	case p.files != nil:
		p.note("broker %d removes its replica", p.id)
		if p.log != nil {
			p.partition.Assume(p.view, meta.NoLeader, &p.topic)
		}
		p.partition, p.log, p.files, p.pull, p.unacked = nil, nil, nil, nil, nil
		p.answerPolls()
	}
	p.manager.Applied(p.view)
	p.control()
}

// react does what the last event has made due.
func (p *process) react() {
	if p.dead || p.log == nil {
		return
	}
	if p.log.stirred {
		p.log.stirred = false
		p.answerPolls()
		p.checkHighWatermark()
		p.acknowledge()
		p.checkLatestOffset()
		p.log.considerUpload()
	}
	if !p.proposing && p.manager.ISRChangeIsDue() {
		p.proposing = true
		p.spawn(mandate{}, func() {
			p.manager.ChangeISRs(p.ctx)
			p.proposing = false
		})
	}
}
