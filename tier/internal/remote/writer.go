package remote

import (
	"context"
	"errors"
	"time"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// Fence is the partition's pointer, as the leader of one epoch may move it.
type Fence interface {
	// Commit points at next in place of its predecessor. After an error the
	// outcome may be unknown, and the call can be repeated.
	Commit(ctx context.Context, next *manifest.Manifest) error
	// Sequence reads afresh the sequence of the committed manifest.
	Sequence(ctx context.Context) (int64, error)
	// Again asks for another round after this one, as a commit does by itself.
	Again()
	// Aside calls do, or has another goroutine call it and then ask for a round.
	Aside(do func())
}

// Writer changes one partition's objects on behalf of one leader epoch. It
// serves one goroutine, so a sweep never meets an upload in flight. Rewrites
// run beside it, and go through its Desk.
type Writer struct {
	bucket *Bucket
	dir    string
	epoch  int32
	fence  Fence

	current *manifest.Manifest // committed
	// unsettled has been stored, and may or may not be committed. Until that is
	// known nothing else is written, and no sweep begins.
	unsettled *manifest.Edit
	// proven is set by the first commit, which shows that the epoch was current
	// and that the Writer began from the latest manifest.
	proven bool
	// stuckAt is a log start to which the manifest cannot be trimmed, or -1.
	stuckAt int64
	// scanned is the index of the segment that is next to upload, if an attempt
	// has failed: a store that keeps refusing it costs no more reading.
	scanned *segment.Meta
	// putOff keeps the place of a round that the upload limit has not yet let begin.
	putOff *turn

	desk *Desk
	// asked is the exchange that unsettled carries out, if it does one.
	asked *request
	// rewritten is the sequence of the last manifest that an exchange or a Clear made.
	rewritten int64

	sweeper
}

// NewWriter returns a Writer that builds on current, the zero Manifest if there
// is none.
func (b *Bucket) NewWriter(dir string, epoch int32, fence Fence, current *manifest.Manifest) *Writer {
	w := &Writer{bucket: b, dir: dir, epoch: epoch, fence: fence, current: current, stuckAt: -1}
	w.born, w.desk = time.Now(), newDesk(w)
	w.expectStrays()
	return w
}

// Manifest returns the last manifest known to be committed.
func (w *Writer) Manifest() *manifest.Manifest { return w.current }

// Unsettled reports whether a commit's outcome is unknown. Only Settle works then.
func (w *Writer) Unsettled() bool { return w.unsettled != nil }

// Lags reports whether the manifest lists anything below the log start that a
// commit could drop.
func (w *Writer) Lags(start int64) bool {
	return len(w.current.Entries) > 0 && w.current.Start < start && w.stuckAt != start
}

// Advance uploads segments, which follow the tiered end or hold the log start,
// and commits a manifest that adds them and drops what lies below start. If an
// upload fails it still commits the drop, and the segments before that one. If
// the upload limit puts the segments off, it commits only the drop.
func (w *Writer) Advance(ctx context.Context, start int64, epochs epoch.History, segments []Source) error {
	if err := w.prepare(ctx); err != nil {
		return err
	}
	edit, err := w.trim(ctx, start)
	if err != nil {
		return err
	}
	uploaded, failure := w.upload(ctx, max(w.current.End, start), epochs, segments)
	if len(uploaded) == 0 && !w.Lags(start) {
		return failure
	}
	for _, entry := range uploaded {
		edit.Append(entry)
		edit.Next.Epochs = epochs.Before(entry.End).From(start)
	}
	if len(edit.Next.Entries) == 0 {
		// Retention must go on even if the snapshot is lost.
		if edit.Next.Frontier, err = w.bucket.Frontier(ctx, w.dir, w.current); err != nil && !Lost(err) {
			return errors.Join(failure, err)
		}
	}
	if err := w.commit(ctx, edit); err != nil {
		return errors.Join(failure, err)
	}
	return failure
}

// trim begins the next manifest, without what lies below start. A lost page
// holds that up until start has passed it, but it does not hold up uploads.
func (w *Writer) trim(ctx context.Context, start int64) (*manifest.Edit, error) {
	edit := w.current.Edit(w.epoch)
	if w.stuckAt == start {
		return edit, nil
	}
	err := edit.Trim(start, w.pagesAbove(ctx, start))
	if !Lost(err) {
		return edit, err
	}
	w.bucket.cfg.Logger.Warn("a page of a manifest is lost; its records cannot be read, and their objects stay until all of them have expired", "error", err)
	w.stuckAt = start
	return w.current.Edit(w.epoch), nil
}

// pagesAbove takes a lost page for an empty one if it ends at or below offset.
// What it listed is then left to a survey.
func (w *Writer) pagesAbove(ctx context.Context, offset int64) manifest.PageReader {
	return func(page manifest.Entry) (manifest.Entries, error) {
		listed, err := w.bucket.Pages(ctx, w.dir)(page)
		if Lost(err) && page.End <= offset {
			w.expectStrays()
			return nil, nil
		}
		return listed, err
	}
}

// Clear commits a manifest that lists no segment. Every replica must hold the
// log from start on.
func (w *Writer) Clear(ctx context.Context, start int64) error {
	if err := w.prepare(ctx); err != nil {
		return err
	}
	edit, pages := w.current.Edit(w.epoch), w.pagesAbove(ctx, w.current.End)
	if err := edit.Trim(start, pages); err != nil {
		return err
	}
	if err := edit.Clear(pages); err != nil {
		return err
	}
	return w.commitRewrite(ctx, edit)
}

// commitRewrite is commit for an edit that voids what was planned from earlier manifests.
// One that cannot land voids nothing: an idle log might never have a later manifest.
func (w *Writer) commitRewrite(ctx context.Context, edit *manifest.Edit) error {
	err := w.commit(ctx, edit)
	if err == nil || w.unsettled != nil {
		w.rewritten = edit.Next.Sequence
	}
	return err
}

// prepare must succeed before anything is written.
func (w *Writer) prepare(ctx context.Context) error {
	if w.unsettled != nil {
		return errors.New("the outcome of the last commit is not yet known")
	}
	if err := w.bucket.Check(ctx); err != nil || !w.surveyed.IsZero() {
		return err
	}
	return w.survey(ctx)
}

// commit stores an edit's pages, then its manifest, and then moves the pointer.
func (w *Writer) commit(ctx context.Context, edit *manifest.Edit) error {
	next := edit.Next
	for _, object := range append(edit.Pages, manifest.Page{Name: next.Name, Data: next.Encode()}) {
		if err := w.bucket.put(ctx, w.dir+object.Name, object.Data, store.Vital); err != nil {
			w.condemn(append(next.Added, next.Name), nil)
			w.expectStrays()
			return err
		}
	}
	w.unsettled = edit
	return w.Settle(ctx)
}

// Settle repeats a commit whose outcome is unknown, if there is one.
func (w *Writer) Settle(ctx context.Context) error {
	edit := w.unsettled
	if edit == nil {
		return nil
	}
	if err := w.fence.Commit(ctx, edit.Next); err != nil {
		return err
	}
	w.current, w.unsettled, w.proven = edit.Next, nil, true
	w.condemn(edit.Dropped, nil)
	if w.census != nil {
		for _, name := range edit.Next.Added {
			w.count(w.census, name)
		}
	}
	w.answer(nil)
	return nil
}
