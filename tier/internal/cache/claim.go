package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

const (
	// grace is how long a claim keeps its outcome for a reader that has been
	// woken. It is also the most that a vanished reader can hold memory.
	grace = 500 * time.Millisecond
	// rollCall is how often a pending claim wakes its reader, so that a long poll asks again.
	// One that misses two has left, and gets no grace: or the claims of clients that seek
	// and give up could come faster than they end, and hold everyone up ever longer.
	rollCall = 500 * time.Millisecond
	// linger keeps a block for a reader that took only a part of it, and so is
	// about to come back.
	linger = 20 * time.Millisecond
	// maxClaims bounds the reads that wait for the store, in all logs together.
	maxClaims = 16384
)

var errBusy = errors.New("too many cold reads are waiting for the store")

// request is what a claim is for. Clients with different allowances share none, or one
// would wait for the other's.
type request struct {
	offset int64
	own    *Allowance
	solid  bool
	// via names the manifest's entry for offset. Once that is replaced, neither the
	// old object's block nor its absence is an answer any more.
	via string
}

// outcome is what a claim has found in a manifest. With no block, no batch follows.
type outcome struct {
	manifest *manifest.Manifest
	block    *block
}

// claim is the wait that a Read must not do itself. Its goroutine gets the
// block for one offset, wakes the reader, and keeps the block pinned until the
// reader has come for it. So every reader advances, however small the cache.
type claim struct {
	// collected receives, from the first Read to see the outcome, how much longer to keep it.
	collected chan time.Duration
	// asked is set by each Read that finds the claim pending.
	asked atomic.Bool

	// The Reader's lock guards the rest.
	askedAt time.Time
	roll    *time.Timer
	settled bool
	outcome
	err error
}

func (c *claim) keepFor(d time.Duration) {
	select {
	case c.collected <- d:
	default:
	}
}

// admit counts a new claim, if there is room for it.
func (c *Cache) admit(own *Allowance) (err error) {
	if all, its := c.count(own, 1); its > maxOwnClaims {
		err = ErrPending // The client has enough to wait for, and its next fetch asks again.
	} else if all > maxClaims {
		err = errBusy
	}
	if err != nil {
		c.count(own, -1)
	}
	return err
}

// count adds to the claims, and returns those of the same kind and those of own.
func (c *Cache) count(own *Allowance, n int64) (all, its int64) {
	if own == nil {
		return c.claims.Add(n), 0
	}
	return c.limitedClaims.Add(n), own.claims.Add(n)
}

// claim sees to it that req is claimed, and returns ErrPending if it is.
func (r *Reader) claim(m *manifest.Manifest, req request) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.claims[req]; c != nil {
		c.asked.Store(true)
		c.askedAt = time.Now()
		return ErrPending
	}
	if err := r.cache.admit(req.own); err != nil {
		return err
	}
	c := &claim{collected: make(chan time.Duration, 1), askedAt: time.Now()}
	c.asked.Store(true)
	if !r.cache.crew.start(func() { r.pursue(c, m, req) }) {
		r.cache.count(req.own, -1)
		return ErrClosed
	}
	r.claims[req] = c
	c.roll = time.AfterFunc(rollCall, func() { r.callRoll(req, c) })
	r.cache.misses.Add(1)
	return ErrPending
}

func (r *Reader) callRoll(req request, c *claim) {
	r.mu.Lock()
	pending := r.claims[req] == c && !c.settled
	if pending {
		c.roll.Reset(rollCall)
	}
	r.mu.Unlock()
	if pending && !r.closed() {
		r.wake()
	}
}

// redeem returns the outcome of the claim on req, with the block pinned once
// more, or ErrPending if there is none yet.
func (r *Reader) redeem(req request) (outcome, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.claims[req]
	switch {
	case c == nil || !c.settled:
		return outcome{}, ErrPending
	case c.block != nil:
		r.cache.pool.peek(c.block.place)
	case c.err != nil:
		// A fresh claim would fail at once and wake the reader again, in a loop.
		c.keepFor(minBackoff)
	}
	return c.outcome, c.err
}

// collect says that req was served, to the end of the first block
// or not, and reports whether it had been claimed.
func (r *Reader) collect(req request, finished bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.claims[req]
	switch {
	case c == nil:
		return false
	case finished:
		c.keepFor(0)
	default:
		c.keepFor(linger)
	}
	return true
}

// pursue is the life of a claim.
func (r *Reader) pursue(c *claim, m *manifest.Manifest, req request) {
	b, err := r.locate(m, req, toll{own: req.own, wanted: func() bool {
		defer r.wake() // A long poll that still waits then asks again.
		return c.asked.Swap(false)
	}})
	if errors.Is(err, errLapsed) {
		r.withdraw(req)
		r.wake() // for a Read that came in between
		return
	}
	r.note(r.ctx, err)
	r.mu.Lock()
	c.settled, c.outcome, c.err = true, outcome{m, b}, err
	if b != nil && time.Since(c.askedAt) > 2*rollCall {
		c.keepFor(0)
	}
	r.mu.Unlock()

	if !r.closed() {
		r.wake()
		c.wait(r.ctx)
	}

	r.withdraw(req)
	if b != nil {
		r.cache.pool.unpin(b)
	}
}

func (r *Reader) withdraw(req request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims[req].roll.Stop()
	delete(r.claims, req)
	r.cache.count(req.own, -1)
}

func (c *claim) wait(ctx context.Context) {
	timer := time.NewTimer(grace)
	defer timer.Stop()
	for collected := c.collected; ; collected = nil {
		select {
		case d := <-collected:
			timer.Reset(d)
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// locate pins and returns the first block with a batch for req, if any.
func (r *Reader) locate(m *manifest.Manifest, req request, t toll) (*block, error) {
	open := opener(func(e manifest.Entry) (*node, error) { return r.cache.index.await(r.ctx, r.dir, e) })
	for at, err := range open.places(m.Entries, req.offset, req.solid) {
		if err != nil {
			return nil, err
		}
		b, err := r.cache.pool.await(r.ctx, at, t)
		if err != nil || b.serves(req) {
			return b, err
		}
		r.cache.pool.unpin(b)
	}
	return nil, nil
}
