package remote

import (
	"context"
	"slices"
	"time"

	"github.com/firn/firn/tier/store"
)

// maxRemovals leaves slots to the listing that a new leader's first upload waits for.
const maxRemovals = maxChores / 2

// removal is the store calls of a sweep, from when it has decided what goes until it has
// their outcome. Commits may go on meanwhile, since none lists what is condemned. No survey
// and no other sweep begins, so manifests still go before their objects.
type removal struct {
	began   time.Time
	lots    int // how many of the oldest it takes
	outcome chan error
}

func (w *Writer) beginRemoval(ctx context.Context, lots int, keys []string, uploads []store.Upload) {
	r := &removal{time.Now(), lots, make(chan error, 1)}
	w.removal = r
	w.fence.Aside(func() {
		r.outcome <- within(ctx, w.bucket.removals, func() error { return w.bucket.remove(ctx, keys, uploads) })
	})
}

// endRemoval returns ErrUnfinished while the store has not answered.
func (w *Writer) endRemoval() error {
	r := w.removal
	select {
	case err := <-r.outcome:
		if w.removal = nil; err == nil {
			w.condemned, w.swept = slices.Delete(w.condemned, 0, r.lots), r.began
		}
		return err
	default:
		return ErrUnfinished
	}
}

// Midway reports whether Tidy has begun work that it does in steps.
func (w *Writer) Midway() bool { return w.removal != nil || w.census != nil }
