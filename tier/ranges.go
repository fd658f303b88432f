package tier

import (
	"context"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

// ranges is what a porter keeps, within an epoch, to upload parts of segments.
type ranges struct {
	timetable
	// The producer state where the last range began, for another try at it, and where it
	// ended, for the next. A range's batches are read to be verified anyway, so carrying
	// the state through them costs neither the appends nor the disk anything.
	before, after local.Snapshot
}

// untiered returns the first offset that the bucket lacks and should get.
func (v *view) untiered() int64 { return max(v.Start, v.Pointer.End) }

// rangeInterval returns the time within which the log has to upload, or zero.
func (l *Log) rangeInterval(v *view) time.Duration {
	if !v.Leader || v.hot == nil || v.cfg.Tiering != Upload {
		return 0
	}
	return l.engine.UploadInterval()
}

// lookOut begins a round. If there is nothing stable to send, the next records that
// are start another round, so a quiet log needs no timer.
func (p *porter) lookOut() {
	p.mu.Lock()
	v := p.viewLocked()
	p.awaitsStable = p.rangeInterval(&v) > 0 && v.stable <= v.untiered()
	p.ranges.urgent, p.draining = p.ranges.urgent || p.draining, false
	p.mu.Unlock()
	if v.hot != nil && v.cfg.Tiering == Upload {
		_ = v.hot.Pin(v.untiered(), time.Now()) // The upload meets the same fault, and reports it.
	}
}

// rangeDue returns when to send the stable records without waiting for a roll, or the
// zero time.
func (p *porter) rangeDue(v *view, now time.Time) time.Time {
	interval, from := p.rangeInterval(v), v.untiered()
	if interval == 0 || v.stable <= from {
		return time.Time{}
	}
	return p.ranges.due(from, v.hot.Arrival(from), now, interval)
}

// dueEnd returns the offset below which records are to be sent now, whatever their segment.
func (p *porter) dueEnd(v *view) int64 {
	now := time.Now()
	if due := p.rangeDue(v, now); due.IsZero() || due.After(now) {
		return 0
	}
	// A range that has failed does not grow, or each try would verify more than the last.
	if !p.wary || p.ranges.end <= v.untiered() {
		p.ranges.depart(v.stable, now)
	}
	return p.ranges.end
}

// rangeOf returns the part of s between two offsets, or nothing if no batch ends there.
func (p *porter) rangeOf(ctx context.Context, v *view, s *segment.Segment, from, end int64) ([]remote.Source, error) {
	part, err := s.Before(end)
	if err != nil {
		return nil, err
	}
	if end < s.End {
		p.ranges.end = part.End
	}
	if part.End <= from {
		return nil, nil
	}
	state, err := p.producersAt(ctx, v, s, from)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	return []remote.Source{{
		Segment: part, Sent: v.hot.Weigh(s.Base, from), Aborts: v.hot.Aborts(),
		Visit: func(batch record.Batch) { state.Apply(batch, now) },
		Producers: func() ([]byte, error) {
			state.Expire(now.Add(-time.Duration(p.engine.producerExpiry.Load())))
			p.ranges.after = local.Snapshot{Offset: part.End, Data: state.Snapshot()}
			return p.ranges.after.Data, nil
		},
	}}, nil
}

// producersAt returns the producer state where a range of s begins.
func (p *porter) producersAt(ctx context.Context, v *view, s *segment.Segment, from int64) (producer.State, error) {
	known := p.ranges.after
	if known.Offset > from || known.Offset < p.ranges.before.Offset {
		known = p.ranges.before
	}
	// A new leader asks the bucket, which spares it the segment so far. Only above the
	// log start are the two known to hold the same records.
	if known.Offset < from && max(s.Base, v.Start) < from {
		frontier, err := p.engine.bucket.Frontier(ctx, p.objects, p.writer.Manifest())
		if err == nil {
			known = local.Snapshot{Offset: from, Data: frontier.Producers}
		} else if !remote.Lost(err) {
			return producer.State{}, err
		}
	}
	state, err := v.hot.ProducersAt(from, known)
	if spoiled(err) && from == v.Start {
		// The damage has been deleted, and a replica that begins here knows no producer either.
		state, err = producer.State{}, nil
	}
	if err == nil {
		p.ranges.before = local.Snapshot{Offset: from, Data: state.Snapshot()}
	}
	return state, err
}
