package cache

import (
	"context"
	"time"
)

// toll pays the limit on cold reads for a GET that someone waits for.
type toll func(ctx context.Context, bytes int64) error

// inTurn is a consumer's toll. It waits, ahead of all read-ahead.
func (p *pool) inTurn(ctx context.Context, bytes int64) error {
	return p.limit.Wait(ctx, time.Now(), bytes)
}

// atOnce is a lookup's toll. A lookup has no empty answer to give, so it would time out in the queue.
func (p *pool) atOnce(_ context.Context, bytes int64) error {
	p.limit.Spend(bytes)
	return nil
}

// enter waits until the block at a place may be downloaded, as gate.enter does.
func (p *pool) enter(ctx context.Context, at place, pay toll) (leave func(), err error) {
	if err := pay(ctx, int64(at.Length)); err != nil {
		return nil, err
	}
	if leave, err = p.gate.enter(ctx, at.address()); err != nil {
		p.limit.Refund(int64(at.Length))
	}
	return leave, err
}

// enterEarly returns the first of some places, as many as may be read ahead now. That
// is none while there is debt, and never over a second's worth, which is therefore the
// longest that read-ahead can keep a seek waiting.
func (p *pool) enterEarly(places []place) (allowed []place, leave func()) {
	var n int
	var bytes int64
	for most := p.limit.Rate(); n < len(places) && bytes+int64(places[n].Length) <= most; n++ {
		bytes += int64(places[n].Length)
	}
	if n == 0 {
		return nil, nil
	}
	leave, ok := p.gate.enterEarly(places[0].address())
	if !ok {
		return nil, nil
	}
	if !p.limit.TrySpend(bytes) {
		leave()
		return nil, nil
	}
	return places[:n], leave
}
