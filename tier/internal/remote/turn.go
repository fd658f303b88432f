package remote

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/store"
)

const (
	// turnPatience is how long a round waits under the upload limit before its
	// partition sees to deletions, expiry and its settings, and asks again.
	turnPatience = 5 * time.Second
	// maxDeposit is one part. A round pays that much to begin, so that rounds
	// begin no faster than they can be sent.
	maxDeposit = 16 << 20
	// depositLife keeps the deposits of rounds that a slow store has held up from
	// adding up to a burst.
	depositLife = 5 * time.Second
)

// pacedStore is a store that can wait between the parts of an object.
type pacedStore interface {
	PutPaced(ctx context.Context, key string, body *io.SectionReader, class store.Class, pace store.Pace) error
}

var _ pacedStore = (*store.Bucket)(nil)

// turn is one round's passage under the upload limit. The oldest round goes first, so
// that segments are committed and evicted one after another, not all at the end.
type turn struct {
	limit    *pace.Limiter
	since    time.Time
	segments int // those that were due then

	mu      sync.Mutex
	deposit int64 // paid and not yet sent
	began   time.Time
}

// awaitTurn returns the turn and the segments to send in it, or none if the round is
// put off. Until then it holds no slot and no file, and has written nothing.
func (w *Writer) awaitTurn(ctx context.Context, segments []Source) (*turn, []Source, error) {
	if len(segments) == 0 {
		return nil, nil, nil
	}
	t := w.putOff
	if t == nil {
		t = &turn{limit: w.bucket.cfg.UploadLimit, since: time.Now(), segments: len(segments)}
	}
	w.putOff, segments = nil, segments[:min(len(segments), t.segments)]
	var deposit int64
	for i := range segments {
		deposit = min(deposit+segments[i].Bytes-segments[i].Sent, maxDeposit)
	}
	if !t.limit.TrySpend(deposit) {
		bounded, cancel := context.WithTimeout(ctx, turnPatience)
		defer cancel()
		if t.limit.Wait(bounded, t.since, deposit) != nil {
			w.putOff = t
			w.fence.Again()
			return nil, nil, ctx.Err()
		}
	}
	t.deposit, t.began = deposit, time.Now()
	return t, segments, nil
}

// put stores a segment's batches, and waits for the limit before each request.
func (t *turn) put(ctx context.Context, s store.Store, key string, batches *io.SectionReader) error {
	if paced, ok := s.(pacedStore); ok {
		return paced.PutPaced(ctx, key, batches, store.Bulk, t.pay)
	}
	if err := t.pay(ctx, batches.Size()); err != nil {
		return err
	}
	return s.Put(ctx, key, batches, store.Bulk)
}

func (t *turn) pay(ctx context.Context, bytes int64) error {
	if bytes -= t.draw(bytes); bytes == 0 {
		return nil
	}
	return t.limit.Wait(ctx, t.since, bytes)
}

// end follows the round's last request.
func (t *turn) end() { t.limit.Refund(t.draw(maxDeposit)) }

// draw takes up to most bytes from the deposit, unless that has lapsed.
func (t *turn) draw(most int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.began) >= depositLife {
		return 0
	}
	drawn := min(most, t.deposit)
	t.deposit -= drawn
	return drawn
}
