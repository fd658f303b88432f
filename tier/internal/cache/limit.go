package cache

import (
	"context"
	"time"
)

// toll is how a GET that someone waits for pays the limits on cold reads.
type toll struct {
	// urgent is set for a lookup. That has no empty answer to give, so it would time out in a queue.
	urgent bool
	own    *Allowance
	wanted func() bool // for own.await
}

// pay waits, ahead of all read-ahead, unless the toll is urgent.
func (p *pool) pay(ctx context.Context, t toll, bytes int64) error {
	if t.urgent {
		p.limit.Spend(bytes)
		return nil
	}
	if err := t.own.await(ctx, bytes, t.wanted); err != nil {
		return err
	}
	err := p.limit.Wait(ctx, time.Now(), bytes)
	if err != nil {
		t.own.limiter().Refund(bytes)
	}
	return err
}

// payEarly pays for read-ahead, if neither limit is in debt.
func (p *pool) payEarly(own *Allowance, bytes int64) bool {
	if !own.limiter().TrySpend(bytes) {
		return false
	}
	if !p.limit.TrySpend(bytes) {
		own.limiter().Refund(bytes)
		return false
	}
	return true
}

// refund gives back the price of a block that was not downloaded after all.
func (p *pool) refund(own *Allowance, at place) {
	own.limiter().Refund(int64(at.Length))
	p.limit.Refund(int64(at.Length))
}

// enter waits until the block at a place may be downloaded, as gate.enter does.
func (p *pool) enter(ctx context.Context, at place, t toll) (leave func(), err error) {
	if err := p.pay(ctx, t, int64(at.Length)); err != nil {
		return nil, err
	}
	if leave, err = p.gate.enter(ctx, at.address()); err != nil {
		p.refund(t.own, at)
	}
	return leave, err
}

// enterEarly returns the first of some places, as many as may be read ahead now. That
// is none while there is debt, and never over a second's worth, which is therefore the
// longest that read-ahead can keep a seek waiting.
func (p *pool) enterEarly(places []place, own *Allowance) (allowed []place, leave func()) {
	var n int
	var bytes int64
	for most := min(p.limit.Rate(), own.limiter().Rate()); n < len(places) && bytes+int64(places[n].Length) <= most; n++ {
		bytes += int64(places[n].Length)
	}
	if n == 0 {
		return nil, nil
	}
	leave, ok := p.gate.enterEarly(places[0].address())
	if !ok {
		return nil, nil
	}
	if !p.payEarly(own, bytes) {
		leave()
		return nil, nil
	}
	return places[:n], leave
}
