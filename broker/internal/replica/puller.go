package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
)

// Brokers hear of a new leader within milliseconds of each other, so the first
// retry comes soon.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// patience is how long a failure lasts before it is worth a line in the log.
	patience = 10 * time.Second
	// compactionCheck is how often a leader is told of what has been compacted here,
	// in the partitions that get no records.
	compactionCheck = time.Second
)

// puller copies every partition that one broker leads, over one connection.
type puller struct {
	manager *Manager
	ctx     context.Context
	stop    context.CancelFunc
	orders

	conn    *peer.Conn // nil between connections
	session peer.Session
	pulls   map[meta.PartitionID]*pull
	// resting holds the pulls that are out of the session for a while.
	resting map[*pull]struct{}
	link    backoff
	checked time.Time // for compaction
}

// backoff is a run of failures. It is zero while things work.
type backoff struct {
	since    time.Time
	pause    time.Duration
	reported bool
}

// fail returns the pause before the next try, and true once in a long run.
func (b *backoff) fail(now time.Time) (pause time.Duration, report bool) {
	if b.pause == 0 {
		b.since = now
	}
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	report = !b.reported && now.Sub(b.since) >= patience
	b.reported = b.reported || report
	return b.pause, report
}

func newPuller(m *Manager) *puller {
	settings := m.cfg.Settings.Replication
	l := &puller{
		manager: m, orders: orders{drafted: map[*Partition]int32{}, pending: map[*Partition]int32{}},
		session: peer.Session{Base: kmsg.NewFetchRequest(), PartitionBytes: int32(settings.FetchBytes)},
		pulls:   map[meta.PartitionID]*pull{}, resting: map[*pull]struct{}{},
	}
	base := &l.session.Base
	base.MinBytes, base.MaxBytes = 1, int32(settings.ResponseBytes)
	base.ReplicaState.ID, base.ReplicaState.Epoch = m.process.ID, m.process.Start
	l.ctx, l.stop = context.WithCancel(m.ctx)
	return l
}

func (l *puller) run() {
	defer l.hangUp()
	for l.ctx.Err() == nil {
		leader, ordered, quiet := l.take(l.ctx)
		l.obey(ordered)
		l.reportCompaction()
		wait := l.rouse(l.manager.cfg.Settings.Replication.FetchWait)
		if l.session.Empty() {
			l.session.Reset()
			sleep(quiet, max(wait, firstPause))
			continue
		}
		began := time.Now()
		err := l.fetch(quiet, leader, wait)
		if err == nil {
			l.link = backoff{}
			continue
		}
		if l.hangUp(); quiet.Err() != nil {
			continue
		}
		pause, report := l.link.fail(began)
		if report {
			l.manager.cfg.Logger.Warn("cannot fetch from a leader; trying again", "leader", leader.ID, "error", err)
		}
		sleep(quiet, pause)
	}
}

func (l *puller) hangUp() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
	l.session.Reset()
}

// obey takes in new orders. A partition that is made again has the same key as
// the one that it replaces, and both may be among them.
func (l *puller) obey(ordered map[*Partition]int32) {
	for p, epoch := range ordered {
		key := p.key()
		if old := l.pulls[key]; old != nil && (old.Partition == p || epoch != anyEpoch) {
			delete(l.pulls, key)
			delete(l.resting, old)
			l.session.Remove(key)
		}
		if epoch != anyEpoch {
			l.pulls[key] = &pull{Partition: p, epoch: epoch}
			l.resting[l.pulls[key]] = struct{}{}
		}
	}
}

// rouse puts back the pulls that have rested enough, and returns how long the
// next can be left, at most limit.
func (l *puller) rouse(limit time.Duration) time.Duration {
	now := time.Now()
	for p := range l.resting {
		if !now.Before(p.restsUntil) {
			delete(l.resting, p)
			tail, err := p.tail()
			l.resume(p, tail, err)
		}
		if _, rests := l.resting[p]; rests {
			limit = min(limit, p.restsUntil.Sub(now))
		}
	}
	return limit
}

func (l *puller) reportCompaction() {
	if time.Since(l.checked) < compactionCheck {
		return
	}
	l.checked = time.Now()
	for _, p := range l.pulls {
		if _, rests := l.resting[p]; !rests && p.role.Load().settings.Log.Compact {
			if tail, err := p.log.Tail(); err == nil && tail.Compacted != p.compacted {
				l.resume(p, tail, nil)
			}
		}
	}
}

// fetch makes one round trip, and appends what it brings.
func (l *puller) fetch(quiet context.Context, leader *meta.Broker, wait time.Duration) (err error) {
	if l.conn == nil {
		if l.conn, err = l.manager.peers.Dial(l.ctx, leader); err != nil {
			return err
		}
		l.session.Connection = l.manager.dialed.Add(1)
	}
	req := l.session.Next()
	req.MaxWaitMillis = int32((wait + time.Millisecond - 1).Milliseconds())
	var resp kmsg.FetchResponse
	if err := l.conn.Do(quiet, req, &resp); err != nil {
		return err
	}
	if err := l.session.Answered(&resp); err != nil {
		return err
	}
	l.absorb(&resp)
	return nil
}
