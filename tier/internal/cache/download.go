package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

// download is one GET of adjacent blocks. Each is usable as soon as it has come.
type download struct {
	blocks []*block
	payer  *Allowance
	// demanded is the position of the last block that someone waits for, or -1.
	// Those before it stand in its way, and so are as urgent. The pool's lock guards it.
	demanded int64
}

// await pins and returns the block at a place, from the store if need be.
func (p *pool) await(ctx context.Context, at place, t toll) (*block, error) {
	for {
		b, err := p.demand(ctx, at, t)
		if err != nil {
			return nil, err
		}
		select {
		case <-b.done:
			err = b.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err == nil {
			return b, nil
		}
		p.unpin(b)
		if !errors.Is(err, errAbandoned) {
			return nil, err
		}
	}
}

// demand pins the block at a place, and sees to it that it is on its way.
func (p *pool) demand(ctx context.Context, at place, t toll) (*block, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blocks[at.address()] == nil {
		p.mu.Unlock()
		leave, err := p.enter(ctx, at, t)
		p.mu.Lock()
		switch {
		case err != nil:
			return nil, err
		case p.blocks[at.address()] != nil:
			leave()
			p.refund(t.own, at)
		case p.begin([]place{at}, t.own, leave) == nil:
			return nil, ErrClosed
		}
	}
	b := p.blocks[at.address()]
	p.pinLocked(b)
	if d := b.download; d != nil && d.demanded < b.Position {
		d.demanded = b.Position
		p.changed.Broadcast()
	}
	return b, nil
}

// want reads ahead. It returns the blocks for a prefix of some adjacent places:
// those that the pool already has or else, if a slot is spare, those that one
// new GET will bring. That GET counts in running, which stays within limit.
func (p *pool) want(places []place, own *Allowance, running *atomic.Int32, limit int) []*block {
	p.mu.Lock()
	defer p.mu.Unlock()
	var blocks []*block
	absent := 0
	for _, at := range places {
		b := p.blocks[at.address()]
		if b != nil && absent > 0 || b == nil && len(blocks) > 0 {
			break
		}
		if b == nil {
			absent++
		} else {
			blocks = append(blocks, b)
		}
	}
	if absent > 0 && int(running.Load()) < limit {
		if allowed, leave := p.enterEarly(places[:absent], own); len(allowed) > 0 {
			running.Add(1)
			blocks = p.begin(allowed, own, func() { leave(); running.Add(-1) })
		}
	}
	for _, b := range blocks {
		b.wants++
		p.shelve(b)
	}
	return blocks
}

// begin starts a download, and returns its blocks: none if the cache is closed.
func (p *pool) begin(places []place, payer *Allowance, leave func()) []*block {
	d := &download{payer: payer, demanded: -1}
	for _, at := range places {
		d.blocks = append(d.blocks, &block{place: at, done: make(chan struct{}), download: d})
	}
	started := p.crew.start(func() {
		defer leave()
		p.run(d)
	})
	if !started {
		leave()
		return nil
	}
	for _, b := range d.blocks {
		p.blocks[b.address()] = b
	}
	return d.blocks
}

func (p *pool) run(d *download) {
	finished, err := p.stream(d.blocks)
	if err != nil && !errors.Is(err, errAbandoned) {
		at := d.blocks[finished].address()
		err = fmt.Errorf("download %s from position %d: %w", at.key, at.position, err)
		p.gate.report(at, err)
	}
	for _, b := range d.blocks[finished:] {
		p.refund(d.payer, b.place)
		p.finish(b, err)
	}
}

// stream makes the GET, and returns how many blocks it has finished.
func (p *pool) stream(blocks []*block) (int, error) {
	first, last := blocks[0], blocks[len(blocks)-1]
	body, err := p.store.Get(p.crew.ctx, first.key, first.Position, last.Position+int64(last.Length)-first.Position)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	for i, b := range blocks {
		if err := p.fill(b, body); err != nil {
			return i, err
		}
		damage := b.verify()
		p.gate.report(b.address(), damage)
		p.finish(b, damage)
	}
	return len(blocks), nil
}

func (p *pool) fill(b *block, body io.Reader) error {
	if err := p.allocate(b); err != nil {
		return err
	}
	for _, chunk := range b.data {
		n, err := io.ReadFull(body, chunk)
		p.downloaded.Add(int64(n))
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pool) finish(b *block, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.download, b.err = nil, err
	if err != nil {
		p.forget(b)
	}
	p.shelve(b)
	close(b.done)
}
