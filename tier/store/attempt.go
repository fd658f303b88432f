package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"
)

const (
	// maxAttempts rides out a hiccup. An outage is the caller's to wait for.
	maxAttempts  = 4
	firstBackoff = 50 * time.Millisecond
	// throttleFactor lengthens the backoff when the store asks for that.
	throttleFactor = 5
)

var errStalled = errors.New("stalled")

// permanent marks a fault that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// attempt is one request in flight. It travels in its own context, so that the
// code under an SDK can report progress and faults past the SDK.
type attempt struct {
	bucket *Bucket
	op     op
	key    string
	parent context.Context
	ctx    context.Context
	// fail cancels the attempt. The first cause given becomes its error.
	fail  context.CancelCauseFunc
	stall *time.Timer

	keys       *keys  // what it is signed with, or their successor; nil for a directory
	encryption string // the algorithm that the answer confirmed
}

type attemptKey struct{}

// attemptOf returns the attempt that a driver's context belongs to.
func attemptOf(ctx context.Context) *attempt {
	return ctx.Value(attemptKey{}).(*attempt)
}

// start begins an attempt, which the caller must end.
func (b *Bucket) start(ctx context.Context, op op, key string) *attempt {
	a := &attempt{bucket: b, op: op, key: key, parent: ctx}
	a.ctx, a.fail = context.WithCancelCause(context.WithValue(ctx, attemptKey{}, a))
	a.stall = time.AfterFunc(b.cfg.StallTimeout, func() {
		a.fail(fmt.Errorf("%w: no bytes moved for %v", errStalled, b.cfg.StallTimeout))
	})
	return a
}

// run calls send once there are keys to sign with. Waiting for those is no stall.
func (a *attempt) run(send func() error) (err error) {
	if ring := a.bucket.keyring; ring != nil {
		a.pause()
		if a.keys, err = ring.get(a.ctx); err != nil {
			return err
		}
		a.moved()
	}
	return send()
}

// hide is for text from the store, which may echo what it was sent.
func (a *attempt) hide(text string) string {
	if a.keys == nil {
		return text
	}
	return hide(text, append(a.bucket.keyring.known(), a.keys)...)
}

// moved starts the stall timeout afresh.
func (a *attempt) moved() { a.stall.Reset(a.bucket.cfg.StallTimeout) }

// pause stops the stall timeout until the next call of moved.
func (a *attempt) pause() { a.stall.Stop() }

// end counts the attempt and returns err, or the cause behind it, with the
// operation and the object, and without secrets.
func (a *attempt) end(err error) error {
	a.pause()
	defer a.fail(nil)
	if err == nil {
		a.bucket.counters.count(a.op, resultOK, nil)
		return nil
	}
	var result result
	switch {
	case a.parent.Err() != nil:
		result, err = resultCanceled, a.parent.Err()
	case a.ctx.Err() != nil:
		err = context.Cause(a.ctx)
		fallthrough
	default:
		result = resultOf(err)
	}
	err = a.bucket.explainKey(a.op, fmt.Errorf("%s %s/%s: %w", a.op, a.bucket, a.key, concealed{a.hide(err.Error()), err}))
	a.bucket.counters.count(a.op, result, err)
	return err
}

// request calls send until it succeeds or retrying is of no use. Key only
// labels errors.
func (b *Bucket) request(ctx context.Context, op op, key string, send func(context.Context, driver) error) error {
	d, err := b.driver()
	if err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		a, began := b.start(ctx, op, key), time.Now()
		fault := a.end(a.run(func() error { return send(a.ctx, d) }))
		b.latencies.observe(op, began)
		if fault == nil {
			return nil
		}
		if err := b.awaitRetry(ctx, fault, failures); err != nil {
			return err
		}
	}
}

// awaitRetry backs off after the given number of failures in a row, the last
// with fault. It returns an error if there is to be no further attempt.
func (b *Bucket) awaitRetry(ctx context.Context, fault error, failures int) error {
	worthRetry := passing(fault)
	if r, ok := errors.AsType[*refusal](fault); ok && r.ofKeys() && r.keys != nil {
		err := b.keyring.replace(ctx, r.keys)
		if worthRetry = !errors.Is(err, errSameKeys); worthRetry && err != nil {
			fault = fmt.Errorf("%w, after %w", err, fault)
		}
	}
	if failures >= maxAttempts || ctx.Err() != nil || !worthRetry {
		return fault
	}
	delay := b.backoff << (failures - 1)
	if resultOf(fault) == resultThrottled {
		delay *= throttleFactor
	}
	select {
	case <-time.After(delay/2 + rand.N(delay)):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w after %w", ctx.Err(), fault)
	}
}

// passing reports whether a fault may be gone in a moment, as any fault of
// the network may.
func passing(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.passing()
	}
	_, final := errors.AsType[permanent](err)
	_, disk := errors.AsType[*fs.PathError](err)
	return !final && !disk && !errors.Is(err, ErrNotFound)
}
