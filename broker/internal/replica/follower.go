package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/tier"
)

// pull is a partition as it follows one leader epoch. The log refuses it once
// that epoch is over.
type pull struct {
	*Partition
	epoch      int32
	trouble    backoff
	restsUntil time.Time
	keptUp     time.Time // when it last reached the leader's high watermark
	compacted  int64     // as it last reported
}

// tail returns where the log ends. A damaged one begins again, if the cluster is
// not counting on it, and its leader cannot admit it on what it has reported.
func (p *pull) tail() (tier.Tail, error) {
	tail, err := p.log.Tail()
	if r := p.role.Load(); r.inSync() || slices.Contains(r.state.Electable, r.self) {
		return tail, err
	}
	if errors.Is(err, tier.ErrDamaged) || err == nil && p.reportedIn.Load() <= int64(p.epoch) && p.log.Damaged() {
		return tier.Tail{}, errors.Join(tier.ErrDamaged, p.log.Restart(p.epoch))
	}
	return tail, err
}

// throttled reports whether the partition's copying counts against the limit. That
// of one that is keeping up does not: its leader may be waiting for it already.
func (p *pull) throttled() bool {
	r := p.role.Load()
	return r.settings.FollowerThrottled.Has(p.id.Partition, r.self.ID) && !r.inSync() &&
		time.Since(p.keptUp) > p.manager.cfg.Settings.Replication.MaxLag
}

// absorb appends a response. The syncs that the flush settings ask for overlap.
func (l *puller) absorb(resp *kmsg.FetchResponse) {
	var unsettled []*pull
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			p := l.pulls[meta.PartitionID{Topic: t.TopicID, Index: answer.Partition}]
			if p == nil {
				continue
			}
			tail, err := l.replicate(p, answer)
			if err == nil && !tail.Settled {
				unsettled = append(unsettled, p)
			} else {
				l.resume(p, tail, err)
			}
		}
	}
	for _, p := range unsettled {
		err := p.log.Settle(l.ctx)
		tail, tailErr := p.tail()
		l.resume(p, tail, errors.Join(err, tailErr))
	}
}

func (l *puller) replicate(p *pull, answer *kmsg.FetchResponseTopicPartition) (tier.Tail, error) {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return tier.Tail{}, err
	}
	if d := answer.DivergingEpoch; d.EndOffset >= 0 {
		if err := p.log.Truncate(p.epoch, d.Epoch, d.EndOffset); err != nil {
			return tier.Tail{}, err
		}
		return p.tail()
	}
	if p.throttled() {
		l.manager.followerThrottle.spend(len(answer.RecordBatches), time.Now())
	}
	if c := tier.Compaction(protocol.CompactionOf(answer)); c != (tier.Compaction{}) {
		if err := p.log.Heed(p.epoch, c, answer.HighWatermark); err != nil {
			return tier.Tail{}, err
		}
	}
	tail, err := p.log.Replicate(p.epoch, answer.RecordBatches, answer.HighWatermark)
	if err == nil {
		if p.trouble = (backoff{}); tail.End >= answer.HighWatermark {
			p.keptUp = time.Now()
		}
	}
	return tail, err
}

// resume has p fetched from tail on, unless it has to rest. A fetch tells the
// leader that all before it is safe here, so it waits for the flush settings.
func (l *puller) resume(p *pull, tail tier.Tail, err error) {
	var rest time.Duration
	switch {
	case err != nil:
		var report bool
		if rest, report = p.trouble.fail(time.Now()); report {
			l.manager.cfg.Logger.Warn("cannot copy a partition from its leader; trying again", "partition", p.id.String(), "error", err)
		}
	case !tail.Settled:
		rest = firstPause
	case p.throttled():
		// It looks again soon: the limit may be lifted, or the replica come to be in sync.
		rest = min(l.manager.followerThrottle.wait(time.Now()), longestPause)
	}
	if rest == 0 {
		p.reportedIn.Store(int64(p.epoch) + 1)
		p.compacted = tail.Compacted
		l.session.Set(p.key(), peer.Position{
			Epoch: p.epoch, End: tail.End, LastEpoch: tail.Epoch, LocalStart: tail.LocalStart, Compacted: tail.Compacted,
		})
		return
	}
	p.restsUntil, l.resting[p] = time.Now().Add(rest), struct{}{}
	l.session.Remove(p.key())
}
