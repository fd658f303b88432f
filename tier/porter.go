package tier

import (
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
)

// porter carries a log's segments to the bucket. It is the state of the cold
// task, and so belongs to one goroutine at a time.
type porter struct {
	*Log
	// writer and fence are those of the term in which this broker leads, or nil.
	writer *remote.Writer
	fence  *fence
	// clearing is set from before a Clear until its outcome is known. Nothing is
	// evicted meanwhile, even if the log's settings change back.
	clearing bool
	// wary is set after a failed upload. The next round takes one segment, so
	// that later ones do not use up a store's last space and then go as orphans.
	wary bool
}

// run does one round. A commit moves the pointer, which starts the next.
func (p *porter) run() time.Time {
	if ok, retryAt := p.attempt(loading, p.load); !ok {
		return retryAt
	}
	v := p.view()
	if p.writer != nil && (p.fence.term != v.term || p.fence.broken) {
		p.writer, p.fence, p.clearing = nil, nil, false
		p.coldTask.kick()
	}
	if p.writer == nil && !p.begin(v) {
		p.note(uploading, nil)
		p.note(tidying, nil)
		return time.Time{}
	}

	_, uploadAt := p.attempt(uploading, func() error {
		err := p.advance()
		if err != nil && p.fence.term.Err() == nil {
			p.engine.uploadErrors.Add(1)
		}
		return err
	})
	if p.writer.Unsettled() {
		return uploadAt
	}
	tidied, tidyAt := p.attempt(tidying, func() error { return p.writer.Tidy(p.fence.term) })
	if tidied {
		tidyAt = p.writer.TidyAt()
	}
	return earliest(uploadAt, tidyAt)
}

// load reads the committed manifest, mends the log if it is offline, and lets
// it evict what the manifest covers.
func (p *porter) load() error {
	v, bucket := p.view(), p.engine.bucket
	m := v.manifest
	if v.Pointer.Manifest == "" {
		m = new(manifest.Manifest)
	} else if m == nil || m.Name != v.Pointer.Manifest {
		var err error
		if m, err = bucket.Manifest(p.ctx, p.objects, v.Pointer.Manifest); err != nil {
			return p.explain(err)
		}
		p.mu.Lock()
		p.manifest = m
		p.changed()
		p.mu.Unlock()
	}

	mayCover := m.End > v.covered && !p.clearing
	if m.Name != "" && (mayCover || v.hot == nil) {
		// A manifest proves little in a bucket that is still being copied.
		if err := bucket.Check(p.ctx); err != nil {
			return err
		}
	}
	if v.hot == nil {
		if err := p.mend(v, m); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if mayCover && p.state.Pointer == v.Pointer {
		p.hot.RecallEpochs(m.Epochs.From(p.state.Start))
		p.covered = m.End
		p.changed()
	}
	return nil
}

// explain prefers what is wrong with the whole bucket to one of its symptoms.
func (p *porter) explain(symptom error) error {
	if err := p.engine.bucket.Check(p.ctx); err != nil {
		return err
	}
	return symptom
}

// begin makes a writer if this broker leads and has anything to do with the
// bucket, and reports whether it did.
func (p *porter) begin(v view) bool {
	m, first := v.manifest, v.Pointer.Manifest == ""
	if first {
		m = new(manifest.Manifest)
	}
	if !v.Leader || v.hot == nil || m == nil || m.Name != v.Pointer.Manifest {
		return false
	}
	if first && (v.cfg.Tiering == Keep || v.synced == 0) {
		return false
	}
	p.fence = &fence{log: p.Log, term: v.term, epoch: v.Epoch, pointer: v.Pointer}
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
	if v.cfg.Tiering == Discard && len(w.Manifest().Entries) > 0 {
		return p.discard(ctx)
	}
	sources := v.uploadable(w.Manifest().End)
	if p.wary {
		sources = sources[:min(1, len(sources))]
	}
	if len(sources) == 0 && !w.Lags(v.Start) {
		return nil
	}
	if len(sources) > 0 {
		if err := p.awaitDescription(ctx); err != nil {
			return err
		}
	}
	err := w.Advance(ctx, v.Start, v.hot.Epochs(), sources)
	p.wary = err != nil
	if p.view().Start > v.Start && errors.Is(err, segment.ErrGone) {
		return nil // Retention was quicker, and has asked for another round.
	}
	return err
}

// uploadable returns the next closed, durable and committed segments.
func (v *view) uploadable(tieredEnd int64) (sources []remote.Source) {
	from := max(tieredEnd, v.Start)
	local := v.hot.Segments(from, maxRoundSegments)
	if v.cfg.Tiering != Upload || local[0].Base > from { // The log start has just moved.
		return nil
	}
	var bytes int64
	for _, s := range local {
		if s.Base >= v.synced || s.End > v.committed || bytes >= maxRoundBytes {
			break
		}
		sources = append(sources, remote.Source{Segment: s, Producers: func() ([]byte, error) { return v.hot.Producers(s.End) }})
		bytes += s.Bytes
	}
	return sources
}

func (p *porter) awaitDescription(ctx context.Context) error {
	if err := p.engine.bucket.Check(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	return p.engine.catalog.AwaitDescription(ctx, p.id)
}

// discard gives up the records that only the bucket holds, and then all of the
// bucket's copies.
func (p *porter) discard(ctx context.Context) error {
	p.mu.Lock()
	p.clearing, p.covered = true, 0
	localStart := p.hot.Bounds().Start
	p.mu.Unlock()

	bounded, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	start, err := p.DeleteBefore(bounded, localStart)
	if err != nil {
		return err
	}
	return p.writer.Clear(ctx, start)
}
