package replica_test

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/replica/isr"
)

// A pull is a process as it follows one leader epoch.
type pull struct {
	*replica.Pull
	leader, epoch int32
	connection    int64
	awaited       *fetch
}

// A fetch is a follower's request. The leader may serve it long after the follower
// has given it up.
type fetch struct {
	replica.Read
	from *process
	pull *pull
}

func (p *process) follow(leader, epoch int32) {
	if last := p.pull; last != nil && last.leader == leader && last.epoch == epoch {
		return
	}
	if p.pull = nil; leader != meta.NoBroker {
		p.pull = &pull{Pull: p.partition.Pull(epoch), leader: leader, epoch: epoch}
		p.dial()
		p.fetch()
	}
}

func (p *process) dial() {
	p.dialed++
	p.pull.connection = p.dialed
}

func (p *process) fetch() {
	tail, err := p.pull.Tail()
	f := &fetch{from: p, pull: p.pull, Read: replica.Read{
		Reader: replica.Reader{Follower: isr.Process{ID: p.id, Start: p.self.Start}, Connection: p.pull.connection},
		Offset: tail.End, CurrentEpoch: p.pull.epoch, LastFetchedEpoch: tail.Epoch, LocalStart: tail.LocalStart,
		MaxBytes: pick(p.world, 1, 2, 8, 8), AtLeastOne: true,
	}}
	p.pull.awaited = f
	leader := p.world.broker(p.pull.leader).process
	if err != nil || leader == nil {
		f.retry()
		return
	}
	f.carry(leader, leader, func() {
		if !leader.answer(f, false) {
			leader.polls = append(leader.polls, f)
			p.after(pollWait, leader, func() {
				if i := slices.Index(leader.polls, f); i >= 0 {
					leader.polls = slices.Delete(leader.polls, i, i+1)
					leader.answer(f, true)
				}
			})
		}
	})
}

func (f *fetch) awaited() bool { return f.from.pull == f.pull && f.pull.awaited == f }

// retry has the follower give f up in a while, and try another connection.
func (f *fetch) retry() {
	p := f.from
	p.after(p.upTo(timeout), p, func() {
		if f.awaited() {
			p.dial()
			p.fetch()
		}
	})
}

// carry takes the request or its answer to one of the two.
func (f *fetch) carry(leader, to *process, arrive func()) {
	w := f.from.world
	delay, lost := w.latency(), f.from.apartFrom(leader) || w.dropped()
	if !lost {
		w.after(delay, to, arrive)
	}
	if lost || delay > timeout {
		f.retry()
	}
}

func (p *process) answerPolls() {
	p.polls = slices.DeleteFunc(p.polls, func(f *fetch) bool { return p.answer(f, false) })
}

// answer reads for a follower, and reports whether that was worth an answer.
func (p *process) answer(f *fetch, due bool) bool {
	got, err := replica.Fetched{}, error(kerr.NotLeaderForPartition)
	if p.partition != nil {
		got, err = p.partition.Read(f.Read)
	}
	if !due && err == nil && got.Diverging == nil && got.Records.Len() == 0 {
		return false
	}
	if p.trace != nil {
		p.note("broker %d fetches from %d at %d after epoch %d, in epoch %d: %d records, high watermark %d, diverging %v, error %v",
			f.from.id, p.id, f.Offset, f.LastFetchedEpoch, f.CurrentEpoch, got.Records.Len()/entrySize, got.HighWatermark, got.Diverging, code(err))
	}
	answer := &kmsg.FetchResponseTopicPartition{HighWatermark: got.HighWatermark}
	answer.RecordBatches, _ = got.Records.AppendTo(nil)
	if answer.DivergingEpoch.EndOffset = -1; got.Diverging != nil {
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.Offset
	}
	if refusal := refusalIn(err); refusal != nil {
		answer.ErrorCode = refusal.Code
		p.reachIf(refusal == kerr.FencedLeaderEpoch, staleFetch)
		p.reachIf(refusal == kerr.UnknownLeaderEpoch, earlyFetch)
		p.reachIf(refusal == kerr.StaleBrokerEpoch, posthumousFetch)
	}
	f.carry(p, f.from, func() {
		switch {
		case !f.awaited():
		case f.pull.Absorb(answer) != nil:
			f.pull.awaited = nil
			p.after(p.upTo(beat), f.from, func() {
				if f.from.pull == f.pull {
					f.from.fetch()
				}
			})
		default:
			f.from.fetch()
		}
	})
	return true
}

func refusalIn(err error) *kerr.Error {
	refusal, ok := errors.AsType[*kerr.Error](err)
	if err != nil && !ok {
		return kerr.UnknownServerError
	}
	return refusal
}

func code(err error) string {
	if err == nil {
		return "none"
	}
	return refusalIn(err).Message
}
