package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/firn/firn/tier/internal/manifest"
)

// ErrDeskClosed means that the Writer has been given up. An exchange that it had begun
// may or may not be committed.
var ErrDeskClosed = errors.New("this broker no longer commits for the partition")

// Desk is where a rewrite, on a goroutine of its own, meets the Writer. It serves
// one rewrite at a time.
//
// An object of a rewrite is always in one place: held here, from before its first
// byte is sent; released; or, once its commit begins, the Writer's like any other.
type Desk struct {
	bucket *Bucket
	dir    string
	epoch  int32
	fence  Fence
	closed chan struct{}

	mu       sync.Mutex
	held     map[string]bool
	released []string
	waiting  *request
}

// request is an exchange on its way to a commit.
type request struct {
	manifest.Exchange
	basis int64 // the sequence of the manifest that it was planned from

	// These are fixed once done is closed.
	done      chan struct{}
	committed *manifest.Manifest
	err       error
}

func newDesk(w *Writer) *Desk {
	return &Desk{bucket: w.bucket, dir: w.dir, epoch: w.epoch, fence: w.fence, closed: make(chan struct{}), held: map[string]bool{}}
}

// Desk returns the one part of w that other goroutines may use.
func (w *Writer) Desk() *Desk { return w.desk }

// Close follows the Writer's last use. The next leader's survey finds what was held.
func (d *Desk) Close() { close(d.closed) }

// hold must succeed before any of the objects is written.
func (d *Desk) hold(ctx context.Context, names ...string) error {
	if err := d.bucket.Check(ctx); err != nil {
		return err
	}
	select {
	case <-d.closed:
		return ErrDeskClosed
	default:
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		d.held[name] = true
	}
	return nil
}

// StoreKeys stores a key list for the segment at base, and holds it as [Builder.Store] does.
func (d *Desk) StoreKeys(ctx context.Context, base int64, data []byte) (name string, err error) {
	name = manifest.KeysName(base, d.epoch)
	if err := d.hold(ctx, name); err != nil {
		return "", err
	}
	return name, putPaced(ctx, d.bucket.cfg.Store, d.dir+name, sectionOf(data), d.bucket.cfg.UploadLimit.Yield)
}

func (d *Desk) inFlight() map[string]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.held)
}

// Release ends a rewrite. What it has stored and not had committed is left to the sweep.
func (d *Desk) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting = nil
	if len(d.held) > 0 {
		d.released = slices.AppendSeq(d.released, maps.Keys(d.held))
		clear(d.held)
		d.fence.Again()
	}
}

// Exchange waits for the Writer to commit x, and returns the new manifest. Uploads and
// retention may have moved on from basis, which x was planned from; another rewrite may not.
// After an error, x's new segments are of no more use. If ctx ends, x may yet be committed.
func (d *Desk) Exchange(ctx context.Context, basis *manifest.Manifest, x manifest.Exchange) (*manifest.Manifest, error) {
	r := &request{Exchange: x, basis: basis.Sequence, done: make(chan struct{})}
	d.mu.Lock()
	d.waiting = r
	d.mu.Unlock()
	d.fence.Again()
	select {
	case <-r.done:
		return r.committed, r.err
	case <-d.closed:
		return nil, ErrDeskClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// take empties the Desk of what awaits the Writer.
func (d *Desk) take() (released []string, waiting *request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	released, waiting, d.released, d.waiting = d.released, d.waiting, nil, nil
	return released, waiting
}

// handOver gives the Writer the objects that edit adds, unless any has been released.
func (d *Desk) handOver(edit *manifest.Edit) bool {
	names := slices.DeleteFunc(slices.Clone(edit.Next.Added), func(name string) bool {
		origin, _ := manifest.ParseName(name)
		return origin.Kind == manifest.KindPage
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.ContainsFunc(names, func(name string) bool { return !d.held[name] }) {
		return false
	}
	for _, name := range names {
		delete(d.held, name)
	}
	return true
}

// Serve does what the Desk asks for, and reports whether there was anything. Admit may refuse
// the manifest that an exchange leads to. The error is the exchange's, and its caller gets
// it too, unless the commit is left unsettled: then Settle answers.
func (w *Writer) Serve(ctx context.Context, admit func(next *manifest.Manifest) error) (served bool, err error) {
	if w.unsettled != nil {
		return false, nil
	}
	released, r := w.desk.take()
	if len(released) > 0 {
		w.condemn(released, nil)
		w.expectStrays()
	}
	if r == nil {
		return len(released) > 0, nil
	}
	w.asked = r
	if err = w.exchange(ctx, r, admit); w.unsettled == nil {
		w.answer(err)
	}
	return true, err
}

func (w *Writer) exchange(ctx context.Context, r *request, admit func(*manifest.Manifest) error) error {
	if r.basis < w.rewritten {
		return manifest.ErrChanged
	}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	edit := w.current.Edit(w.epoch)
	err := edit.Exchange(r.Exchange, w.bucket.PagesOrLost(ctx, w.dir))
	if err == nil {
		err = admit(edit.Next)
	}
	if err != nil {
		return err
	}
	if !w.desk.handOver(edit) {
		return errors.New("the new segments of an exchange have been given up")
	}
	err = w.commitRewrite(ctx, edit)
	if slices.ContainsFunc(r.Swaps, func(s manifest.Swap) bool { return slices.ContainsFunc(s.Old, manifest.Entry.IsPage) }) {
		w.expectStrays()
	}
	return err
}

// PagesOrLost is Pages, and marks a lost one with manifest.ErrPageLost.
func (b *Bucket) PagesOrLost(ctx context.Context, dir string) manifest.PageReader {
	return func(page manifest.Entry) (manifest.Entries, error) {
		listed, err := b.Pages(ctx, dir)(page)
		if Lost(err) { // It may have been spoilt on its way.
			listed, err = b.Pages(ctx, dir)(page)
		}
		if Lost(err) {
			err = fmt.Errorf("%w: %w", manifest.ErrPageLost, err)
		}
		return listed, err
	}
}

// answer tells the exchange under way, if there is one, how it ended.
func (w *Writer) answer(err error) {
	if r := w.asked; r != nil {
		if w.asked, r.err = nil, err; err == nil {
			r.committed = w.current
		}
		close(r.done)
	}
}
