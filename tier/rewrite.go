package tier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
)

var (
	errNothingTiered = errors.New("the bucket holds none of the partition")
	errOldBrokers    = errors.New("a registered broker last ran a version that cannot read this: upgrade or unregister it")
)

// A formatCatalog is a Catalog that knows what the brokers have registered. With any
// other, an Engine writes only the first version of each format.
type formatCatalog interface {
	// AllRead reports whether every registered broker, live or not, reads that
	// version of one of the [Formats].
	AllRead(format string, version int) bool
}

// readsCompaction reports whether manifests may hold compaction's state.
func (e *Engine) readsCompaction() bool {
	c, ok := e.catalog.(formatCatalog)
	return ok && c.AllRead("manifest", manifest.Version)
}

// rewrites is what a Log keeps for them. Its lock guards the fields.
type rewrites struct {
	// turn is full while one is under way. The first makes it.
	turn chan struct{}
	// desk is that of the porter's writer, which serves epoch, or nil.
	desk  *remote.Desk
	epoch int32
}

// rewrite replaces some of a leader's segments in the bucket. It moves the bytes on
// its caller's goroutine, and only its commits take their place among the uploads.
type rewrite struct {
	log     *Log
	ctx     context.Context // ends with the term
	end     func()
	desk    *remote.Desk
	current *manifest.Manifest
}

// beginRewrite waits until the log has no other rewrite. The caller must end it.
func (l *Log) beginRewrite(ctx context.Context) (*rewrite, error) {
	l.mu.Lock()
	if l.rewrites.turn == nil {
		l.rewrites.turn = make(chan struct{}, 1)
	}
	turn, term := l.rewrites.turn, l.term
	l.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	unbind := context.AfterFunc(term, cancel)
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		unbind()
		cancel()
		return nil, ctx.Err()
	}
	r := &rewrite{log: l, ctx: ctx}
	r.end = func() {
		unbind()
		cancel()
		if r.desk != nil {
			r.desk.Release()
		}
		<-turn
	}
	if err := r.catchUp(term); err != nil {
		r.end()
		return nil, err
	}
	return r, nil
}

// catchUp waits for the term's writer, and for a manifest that shows every earlier rewrite.
func (r *rewrite) catchUp(term context.Context) error {
	l := r.log
	sequence := l.view().Pointer.Sequence
	return l.await(r.ctx, func() (bool, error) {
		switch {
		case l.term != term:
			return false, context.Canceled
		case !l.state.Leader:
			return false, kerr.NotLeaderForPartition
		case sequence == 0:
			return false, errNothingTiered
		case l.rewrites.desk == nil || l.rewrites.epoch != l.state.Epoch || l.manifest == nil || l.manifest.Sequence < sequence:
			return false, nil
		}
		r.desk, r.current = l.rewrites.desk, l.manifest
		return true, nil
	})
}

// Manifest returns the manifest that was committed as r began, or its last exchange ended.
func (r *rewrite) Manifest() *manifest.Manifest { return r.current }

// segments yields the segments that end above offset.
func (r *rewrite) segments(offset int64) iter.Seq2[manifest.Entry, error] {
	return func(yield func(manifest.Entry, error) bool) {
		for r.walk(&offset, yield) {
		}
	}
}

// walk yields segments and moves *offset past them. It reports whether it has to go on
// from a later manifest, as a commit since has replaced a page and the sweep has taken it.
func (r *rewrite) walk(offset *int64, yield func(manifest.Entry, error) bool) (again bool) {
	l, m := r.log, r.current
	if latest := l.view().manifest; latest.Sequence > m.Sequence {
		m = latest
	}
	for e, err := range m.Entries.Segments(*offset, l.engine.bucket.Pages(r.ctx, l.objects)) {
		switch {
		case e.Base >= r.current.End:
			return false
		case remote.Lost(err) && l.view().manifest.Sequence > m.Sequence:
			return true
		case !yield(e, err):
			return false
		}
		*offset = e.End
	}
	return false
}

// open reads a segment's .meta object.
func (r *rewrite) open(e manifest.Entry) (*remote.Stored, error) {
	s, err := remote.OpenStored(r.ctx, r.log.engine.cfg.Store, r.log.objects, e)
	return s, r.report(e, err)
}

// read visits a segment's batches: from the disk where that has the same bytes, and
// otherwise with what the limit on cold reads has to spare.
func (r *rewrite) read(s *remote.Stored, visit func(record.Batch) error) error {
	return r.report(s.Entry, s.Batches(r.ctx, remote.Reading{Pace: r.log.engine.coldReadLimit.Yield, Local: r.log.copyLocal}, visit))
}

// report has a segment looked at if err says that it is lost, and returns err.
func (r *rewrite) report(e manifest.Entry, err error) error {
	if lost(err) {
		r.log.suspect(e.Base)
	}
	return err
}

// copyLocal fills block with the bytes on disk from the batch that holds offset on.
func (l *Log) copyLocal(block []byte, offset int64) bool {
	hot := l.view().hot
	for hot != nil && len(block) > 0 {
		s, onDisk := hot.Segment(offset)
		if !onDisk || offset >= s.End {
			return false
		}
		position, err := s.Position(offset)
		if err != nil {
			return false
		}
		n := min(int64(len(block)), s.Bytes-position)
		err = s.Section(position, func(batches *io.SectionReader) error {
			_, err := io.ReadFull(batches, block[:n])
			return err
		})
		if err != nil {
			return false
		}
		block, offset = block[n:], s.End
	}
	return hot != nil
}

// build begins a segment of at most maxBytes, which the caller must close. Its spool
// has a name that the next start removes.
func (r *rewrite) build(base, maxBytes int64) *remote.Builder {
	home := r.log.home
	return r.desk.Build(base, remote.Spool{FS: home.fs, Path: home.trashPath(), MaxBytes: maxBytes, Reserve: r.log.reserveHalf})
}

// storeKeys stores a key list for the segment at base, and returns its name.
func (r *rewrite) storeKeys(base int64, data []byte) (string, error) {
	return r.desk.StoreKeys(r.ctx, base, data)
}

// loadKeys returns a segment's key list, unverified.
func (r *rewrite) loadKeys(e manifest.Entry) ([]byte, error) {
	engine := r.log.engine
	data, err := remote.Download(r.ctx, engine.cfg.Store, r.log.objects+e.Keys)
	if err != nil {
		return nil, err
	}
	return data, engine.coldReadLimit.Yield(r.ctx, int64(len(data)))
}

// exchange has x committed. It fails with manifest.ErrChanged if any of the old
// segments has been dropped meanwhile.
func (r *rewrite) exchange(x manifest.Exchange) error {
	committed, err := r.desk.Exchange(r.ctx, r.current, x)
	if err == nil {
		r.current = committed
	}
	return err
}

// serveRewrite ends each of the porter's rounds, so that an upload is never behind
// more than one exchange.
func (p *porter) serveRewrite() {
	defer p.offerMerge()
	v := p.showDesk()
	if p.writer == nil || p.fence.broken || p.fence.term != v.term || !v.Leader {
		return
	}
	served, err := p.writer.Serve(v.term, func(next *manifest.Manifest) error {
		switch {
		case p.clearing || v.cfg.Tiering == Discard:
			return fmt.Errorf("%w: the partition is leaving the bucket", manifest.ErrChanged)
		case next.Version() > p.writer.Manifest().Version() && !p.engine.readsCompaction():
			return errOldBrokers
		}
		return nil
	})
	if p.engine.failOn(err); served {
		p.coldTask.kick() // There may be a commit to settle, and there are objects to sweep.
	}
}

// showDesk lets rewrites find the writer's desk, and closes that of an earlier writer.
func (p *porter) showDesk() view {
	var next *remote.Desk
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writer != nil {
		next, p.rewrites.epoch = p.writer.Desk(), p.fence.epoch
	}
	if last := p.rewrites.desk; last != next {
		if p.rewrites.desk = next; last != nil {
			last.Close()
		}
		p.wakeWatchers()
	}
	return p.viewLocked()
}
