package tier

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

const (
	// maxMerges run at once in an Engine. Each takes up to maxMergeBytes of disk,
	// and about 6 MiB of memory.
	maxMerges     = 8
	maxMergeBytes = 32 << 20
	// maxMergeSpan keeps objects fit for a retention that is set later.
	maxMergeSpan = 24 * time.Hour
	// maxMergeGets is how many .meta objects one merge downloads at once.
	maxMergeGets = 4

	// A failed merge has cost more than a failed upload, and is in no hurry.
	firstMergePause   = time.Second
	longestMergePause = 5 * time.Minute
	// mergePatience is how often in a row one segment may fail to be read, from a store
	// that otherwise works, before merging passes it by.
	mergePatience = 6
)

// merges is what an Engine keeps for those of all its logs.
type merges struct {
	slots                         chan struct{}
	done, failed, segments, bytes atomic.Int64
}

// merger makes few objects of the many small ones that an upload interval leaves. It is
// the state of the merge task. All that must outlast a leader is in the manifest.
type merger struct {
	*Log
	// The tiered end has stood at end since then.
	end   int64
	since time.Time

	pause   time.Duration
	retryAt time.Time
	// culprit is the segment that the last strikes merges could not read.
	culprit string
	strikes int
}

// unreadable is the failure of one of a merge's segments.
type unreadable struct {
	error
	entry manifest.Entry
}

func (u unreadable) Unwrap() error { return u.error }

// mergeLimits returns false if this broker does not merge the log now.
func (l *Log) mergeLimits(v *view) (manifest.MergeLimits, bool) {
	span := min(v.cfg.MergeDelay/manifest.MaxMerges, maxMergeSpan)
	return manifest.MergeLimits{Bytes: min(v.cfg.MergeBytes, maxMergeBytes), Span: span.Milliseconds()},
		v.Leader && v.cfg.Tiering == Upload && v.cfg.MergeBytes > 0 && v.manifest != nil && l.engine.UploadInterval() > 0
}

// offerMerge follows each of the porter's rounds.
func (l *Log) offerMerge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.viewLocked()
	if _, on := l.mergeLimits(&v); on {
		l.mergeTask.kick()
	} else {
		l.troubles[merging] = trouble{}
	}
}

func (l *Log) uploadsFail() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.troubles[uploading].err != nil
}

// run takes one step. Its commit starts the next.
func (m *merger) run() time.Time {
	v := m.view()
	limits, on := m.mergeLimits(&v)
	if !on || m.uploadsFail() { // What the store can still take is for them.
		return time.Time{}
	}
	if v.manifest.End != m.end {
		m.end, m.since = v.manifest.End, time.Now()
	}
	if time.Now().Before(m.retryAt) {
		return m.retryAt
	}
	// Most runs end here, without I/O, and wait for neither a slot nor a compaction.
	plan, err := v.manifest.PlanMerge(limits, func(manifest.Entry) (manifest.Entries, error) { return nil, errors.ErrUnsupported })
	switch {
	case err == nil && plan.Run == nil:
		m.note(merging, nil)
		return time.Time{}
	case err == nil && plan.IfQuiet && !m.quiet():
		return m.quietAt()
	}

	switch err := m.step(limits); {
	case err == nil:
		m.pause, m.strikes = 0, 0
		m.note(merging, nil)
		if !m.quiet() {
			return m.quietAt()
		}
		return time.Time{}
	case v.term.Err() != nil:
		return time.Time{}
	case errors.Is(err, manifest.ErrChanged), errors.Is(err, remote.ErrDeskClosed), errors.Is(err, ErrFenced):
		m.retryAt = time.Now().Add(firstMergePause)
	default:
		m.engine.merges.failed.Add(1)
		m.note(merging, err)
		m.pause = min(max(2*m.pause, firstMergePause), longestMergePause)
		m.retryAt = time.Now().Add(m.pause)
	}
	return m.retryAt
}

// quietAt is when a whole run would have come, had the log kept growing.
func (m *merger) quietAt() time.Time {
	return m.since.Add(manifest.FanIn * min(m.engine.UploadInterval(), maxMergeSpan))
}

func (m *merger) quiet() bool { return !time.Now().Before(m.quietAt()) }

// step merges a run, or else records how far there is none, so that no page is read twice.
func (m *merger) step(limits manifest.MergeLimits) error {
	r, err := m.beginRewrite(m.ctx)
	if err != nil {
		return err
	}
	defer r.end()
	x, err := m.prepare(r, limits)
	if err != nil || len(x.Swaps) == 0 && x.Merged <= r.Manifest().Merged {
		return err
	}
	if err := r.exchange(x); err != nil {
		return err
	}
	for _, s := range x.Swaps {
		m.engine.merges.done.Add(1)
		m.engine.merges.segments.Add(int64(len(s.Old)))
		m.engine.merges.bytes.Add(s.New[0].Bytes)
	}
	return nil
}

// prepare does all of a step but its commit.
func (m *merger) prepare(r *rewrite, limits manifest.MergeLimits) (manifest.Exchange, error) {
	select {
	case m.engine.merges.slots <- struct{}{}:
		defer func() { <-m.engine.merges.slots }()
	case <-r.ctx.Done():
		return manifest.Exchange{}, r.ctx.Err()
	}
	if err := m.engine.bucket.Check(r.ctx); err != nil {
		return manifest.Exchange{}, err
	}
	plan, err := r.Manifest().PlanMerge(limits, m.engine.bucket.PagesOrLost(r.ctx, m.objects))
	if err != nil || plan.Run == nil || plan.IfQuiet && !m.quiet() {
		return manifest.Exchange{Merged: plan.Merged}, err
	}
	merged, err := r.merge(plan.Run)
	switch fault, ok := errors.AsType[unreadable](err); {
	case !ok || r.ctx.Err() != nil:
	case fault.entry.End <= m.view().Start: // Retention was quicker.
		return manifest.Exchange{}, manifest.ErrChanged
	case m.givesUp(fault):
		m.engine.merges.failed.Add(1)
		m.logger.Warn("cannot read a segment in the bucket; it stays as it is, and merging goes on after it", "error", err)
		return manifest.Exchange{Merged: fault.entry.End}, nil
	}
	return manifest.Exchange{Swaps: []manifest.Swap{{Old: plan.Run, New: manifest.Entries{merged}}}, Merged: plan.Merged}, err
}

// givesUp does not go by one damaged answer, which may have been spoilt on its way.
func (m *merger) givesUp(fault unreadable) bool {
	if m.culprit != fault.entry.Name {
		m.culprit, m.strikes = fault.entry.Name, 0
	}
	m.strikes++
	return lost(fault) && m.strikes > 1 || m.strikes >= mergePatience
}

// merge stores one segment with the very batches of neighbouring ones.
func (r *rewrite) merge(run manifest.Entries) (manifest.Entry, error) {
	parts, err := r.openAll(run)
	if err != nil {
		return manifest.Entry{}, err
	}
	sum := run.Sum()
	b := r.build(sum.Base, sum.Bytes)
	defer b.Close()
	var metas []*segment.Meta
	var merges int
	for _, part := range parts {
		var refused error
		err := r.read(part, func(batch record.Batch) error {
			refused = b.Add(batch)
			return refused
		})
		if err != nil {
			return manifest.Entry{}, cmp.Or[error](refused, unreadable{err, part.Entry})
		}
		metas, merges = append(metas, part.Meta), max(merges, part.Entry.Merges)
	}
	merged, err := b.Store(r.ctx, segment.JoinAborts(metas...), metas[len(metas)-1].Producers)
	if err == nil && (merged.End != sum.End || merged.Bytes != sum.Bytes) {
		err = fmt.Errorf("a merge has %d bytes up to offset %d, and its parts have %d up to %d", merged.Bytes, merged.End, sum.Bytes, sum.End)
	}
	merged.Written, merged.Merges = sum.Written, merges+1
	return merged, err
}

// openAll keeps the producer snapshot of the last segment only, and returns the
// failure of the first that has one.
func (r *rewrite) openAll(run manifest.Entries) ([]*remote.Stored, error) {
	parts, failures := make([]*remote.Stored, len(run)), make([]error, len(run))
	var gets errgroup.Group
	gets.SetLimit(maxMergeGets)
	for i, e := range run {
		gets.Go(func() (err error) {
			if parts[i], err = r.open(e); err != nil {
				failures[i] = unreadable{err, e}
			} else if i < len(run)-1 {
				parts[i].Meta.Producers = nil
			}
			return nil
		})
	}
	_ = gets.Wait() // Each has its own place in failures.
	return parts, cmp.Or(failures...)
}
