package tier

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

const (
	// Segments that wait are uploaded under one manifest, up to these limits, so
	// that small ones do not each cost a commit and large ones are evicted soon.
	maxRoundSegments = 16
	maxRoundBytes    = 64 << 20

	// catalogTimeout turns a long wait for etcd into an error that people see.
	catalogTimeout = 10 * time.Second

	// tidyRoom is how long listings and deletions may take when every partition has some.
	tidyRoom = 10 * time.Second
)

// porter carries a log's segments to the bucket. It is the state of the cold
// task, and so belongs to one goroutine at a time.
type porter struct {
	*Log
	// writer and fence are those of the epoch in which this broker leads, or nil.
	// They outlast a pause within it, since a commit of theirs may yet land.
	writer *remote.Writer
	fence  *fence
	// clearing is set from before a Clear until its outcome is known. Nothing is
	// evicted meanwhile, even if the log's settings change back.
	clearing bool
	// wary is set after a failed upload. The next round takes one segment, so
	// that later ones do not use up a store's last space and then go as orphans.
	wary bool
	// reissued is the sequence of the last manifest that was a copy of a lost one.
	reissued int64

	ranges ranges
}

// run does one round. A commit moves the pointer, which starts the next.
func (p *porter) run() time.Time {
	defer p.endUpload()
	defer p.serveRewrite()
	p.lookOut()
	if ok, retryAt := p.attempt(loading, p.load); !ok {
		return retryAt
	}
	v := p.view()
	if p.writer != nil && (p.fence.epoch != v.Epoch || p.fence.broken && p.fence.pointer != v.Pointer) {
		p.writer, p.fence, p.clearing = nil, nil, false
		p.coldTask.kick()
	}
	// Until it hears why it was refused, a leader would only upload orphans.
	if !v.Leader || v.hot == nil || p.writer == nil && !p.begin(v) || p.fence.broken {
		p.note(uploading, nil)
		p.note(tidying, nil)
		return time.Time{}
	}
	p.fence.term = v.term

	uploaded, uploadAt := p.attempt(uploading, func() error {
		err := p.inTerm(p.advance())
		if err != nil && p.ctx.Err() == nil {
			p.engine.uploadErrors.Add(1)
		}
		return err
	})
	if uploaded {
		uploadAt = p.rangeDue(new(p.view()), time.Now())
	}
	if p.fence.broken {
		p.coldTask.kick() // The news may have come already.
	}
	// Tidying waits for the round of a range that is nearly due. It then has the most time
	// before the next, and is spread over the partitions as those are. Once begun it goes on,
	// as its steps are short and other partitions' surveys wait for its end.
	wait := time.Until(uploadAt)
	near := uploaded && 0 < wait && wait < tidyRoom && p.writer.Manifest().End == v.Pointer.End
	if near && !p.writer.Midway() || p.writer.Unsettled() {
		return uploadAt
	}
	tidied, tidyAt := p.attempt(tidying, func() error { return p.inTerm(p.writer.Tidy(p.fence.term)) })
	if tidied {
		tidyAt = p.writer.TidyAt()
	}
	return earliest(uploadAt, tidyAt)
}

// inTerm drops the error of work that a change of leader has cut short.
func (p *porter) inTerm(err error) error {
	if !p.engine.failOn(err) && p.ctx.Err() == nil && (p.fence.term.Err() != nil || p.fence.broken) {
		return nil
	}
	return err
}

// load reads the committed manifest, mends the log if it is offline, lets it evict
// what the manifest covers, and closes the transactions that the bucket has closed.
func (p *porter) load() error {
	v, bucket := p.view(), p.engine.bucket
	m := v.manifest
	if v.Pointer.Manifest == "" {
		m = new(manifest.Manifest)
	} else if m == nil || m.Name != v.Pointer.Manifest {
		var err error
		if m, err = bucket.RecentManifest(p.ctx, p.objects, v.Pointer.Manifest); err != nil {
			p.reissue(&v, err)
			return p.explain(err)
		}
		p.mu.Lock()
		p.manifest = m
		p.changed()
		p.mu.Unlock()
	}

	mayCover, mustMend := m.End > v.covered && !p.clearing, v.hot == nil && !errors.Is(v.offline, errReopening)
	if m.Name != "" && (mayCover || mustMend) {
		// A manifest proves little in a bucket that is still being copied.
		if err := bucket.Check(p.ctx); err != nil {
			return err
		}
	}
	if mustMend {
		if err := p.mend(v, m); err != nil {
			return err
		}
	}
	if mayCover {
		p.cover(m)
	}
	return p.repay(m)
}

// cover lets the log evict what m holds, if it has the same records. A follower
// that is far from having them, or has no room to, begins again from the bucket instead.
func (l *Log) cover(m *manifest.Manifest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The pointer may have moved on, and a busy leader's always has.
	end := min(m.End, l.state.Pointer.End)
	switch {
	case l.hot == nil || end <= l.covered:
	case l.end < end && (farBehind(m, l.end) && !l.withinSegment(m) || l.cornered()):
		l.repair.strict = true
		l.takeOffline()
	case !l.state.Leader && m.Sequence <= l.spared:
	case end <= l.state.Start || outlineOf(l.hot).holds(m.End, m.Epochs.Last()):
		if end > l.state.Start {
			l.hot.RecallEpochs(m.Epochs.From(l.state.Start))
		}
		l.covered = end
		l.changed()
	}
}

// withinSegment reports whether the interval alone has put m ahead of a follower. That
// keeps the tiered end near the leader's own, and to begin again there after any pause
// would cost a whole disk, to save copying what may still be the active segment.
// What compaction has passed cannot be copied, however near it is.
func (l *Log) withinSegment(m *manifest.Manifest) bool {
	lacking := m.Entries[min(m.Entries.Find(l.end-1)+1, len(m.Entries)):]
	return l.engine.UploadInterval() > 0 && l.end >= m.Compaction.Gaps && lacking.Sum().Bytes <= l.cfg.SegmentBytes
}

// explain prefers what is wrong with the whole bucket to one of its symptoms.
func (p *porter) explain(symptom error) error {
	if err := p.engine.bucket.Check(p.ctx); err != nil {
		return err
	}
	return symptom
}

// begin makes a writer if the log has anything to do with the bucket, and
// reports whether it did.
func (p *porter) begin(v view) bool {
	m, first := v.manifest, v.Pointer.Manifest == ""
	if first {
		m = new(manifest.Manifest)
	}
	if m == nil || m.Name != v.Pointer.Manifest {
		return false
	}
	if first && (v.cfg.Tiering == Keep || v.synced == 0 && p.rangeDue(&v, time.Now()).IsZero()) {
		return false
	}
	p.ranges = ranges{timetable: timetable{phase: phaseOf(p.id), urgent: p.ranges.urgent}}
	p.fence = &fence{log: p.Log, epoch: v.Epoch, pointer: v.Pointer}
	p.writer = p.engine.bucket.NewWriter(p.objects, v.Epoch, p.fence, m)
	return true
}

// advance brings the bucket one commit nearer to the log.
func (p *porter) advance() error {
	ctx, w := p.fence.term, p.writer
	if err := w.Settle(ctx); err != nil {
		return err
	}
	if p.clearing {
		p.clearing = false
		p.coldTask.kick()
	}
	v := p.view()
	if v.term != ctx || v.hot == nil {
		return nil
	}
	if v.cfg.Tiering == Discard && len(w.Manifest().Entries) > 0 {
		if start, known := p.commonStart(); known {
			return p.discard(ctx, start)
		}
	}
	// What is in the way of a range holds up neither the segments before it nor retention.
	sources, obstacle := p.uploadable(ctx, &v)
	var err error
	if len(sources) > 0 {
		ctx = p.beginUpload(ctx)
		err = p.awaitDescription(ctx)
	}
	if tiered := w.Manifest().End; err == nil && (len(sources) > 0 || w.Lags(v.Start)) {
		err = w.Advance(ctx, v.Start, v.hot.Epochs(), sources)
		p.wary = err != nil
		p.ranges.reach(tiered, w.Manifest().End, time.Now(), p.engine.UploadInterval())
	}
	err = cmp.Or(err, obstacle)
	if err != nil && ctx.Err() != nil && p.fence.term.Err() == nil {
		p.coldTask.kick() // It was called off, and may have a commit to settle.
		return nil
	}
	if base, own := p.ownDamage(err); own {
		p.noteFlaw(&v, base, err)
	}
	if p.view().Start > v.Start && errors.Is(err, segment.ErrGone) {
		return nil // Retention was quicker, and has asked for another round.
	}
	return err
}

// beginUpload keeps the log from being compacted until endUpload. The context ends
// if the log is to be compacted instead, so that it stays out of the bucket.
func (p *porter) beginUpload(term context.Context) context.Context {
	ctx, cancel := context.WithCancel(term)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopUploading != nil {
		p.stopUploading()
	}
	p.stopUploading = cancel
	p.keepApart()
	return ctx
}

// endUpload does nothing while a commit may yet land.
func (p *porter) endUpload() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopUploading != nil && (p.writer == nil || !p.writer.Unsettled()) {
		p.stopUploading()
		p.stopUploading = nil
	}
}

// uploadable returns the next closed, durable and stable segments and, if the interval
// asks for them, the stable records after those. An error concerns only the latter.
func (p *porter) uploadable(ctx context.Context, v *view) (sources []remote.Source, err error) {
	from := max(p.writer.Manifest().End, v.Start)
	local := v.hot.Segments(from, maxRoundSegments)
	if v.cfg.Tiering != Upload || local[0].Base > from { // The log start has just moved.
		return nil, nil
	}
	due, bytes := p.dueEnd(v), int64(0)
	for i := range local {
		s, closed := &local[i], i < len(local)-1
		switch {
		case bytes >= maxRoundBytes || p.wary && i > 0:
			return sources, nil
		case s.Base < v.synced && s.End <= v.stable, closed && s.End <= due:
			whole := remote.Source{
				Segment: *s, Sent: v.hot.Weigh(s.Base, from), Aborts: v.hot.Aborts(),
				Producers: func() ([]byte, error) { return v.hot.Producers(s.End) },
			}
			sources, from, bytes = append(sources, whole), s.End, bytes+s.Bytes-whole.Sent
		case from < due:
			part, err := p.rangeOf(ctx, v, s, from, due)
			return append(sources, part...), err
		default:
			return sources, nil
		}
	}
	return sources, nil
}

func (p *porter) awaitDescription(ctx context.Context) error {
	if err := p.engine.bucket.Check(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	return p.engine.catalog.AwaitDescription(ctx, p.id)
}

// commonStart returns the offset from which every in-sync replica has the log on
// disk, once they have all said. From then on this one evicts nothing.
func (p *porter) commonStart() (start int64, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hot == nil || p.replicas.LocalStart < 0 {
		return 0, false
	}
	p.clearing, p.covered = true, 0
	return max(p.hot.Bounds().Start, p.replicas.LocalStart), true
}

// discard gives up the records below localStart, and then all of the bucket's copies.
func (p *porter) discard(ctx context.Context, localStart int64) error {
	bounded, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	start, err := p.DeleteBefore(bounded, localStart)
	if err != nil {
		return err
	}
	if now, known := p.commonStart(); !known || now > start {
		return nil // A replica has joined meanwhile, which has asked for another round.
	}
	return p.writer.Clear(ctx, start)
}
