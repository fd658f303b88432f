package cache

import (
	"container/list"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/store"
)

// errAbandoned ends read-ahead that nobody wants any more.
var errAbandoned = errors.New("the download was abandoned")

// pool holds the blocks, and decides which of them get memory.
//
// A block takes its memory only once the store has answered. A GET that is
// slow or stalled before that holds none, and a small cache still overlaps many.
type pool struct {
	store    store.Store
	crew     *crew
	gate     *gate
	limit    *pace.Limiter
	capacity int64

	held               atomic.Int64 // changes only under mu
	downloaded, wasted atomic.Int64

	mu     sync.Mutex
	closed bool
	arena  arena
	blocks map[address]*block
	// Each block that is ready and unpinned lies on one of these shelves. They
	// are emptied in this order, each from the front.
	idle, wanted list.List
	// queue holds the demanded blocks that wait for memory, in order of arrival.
	queue []*block
	// changed tells allocate that it is worth looking again.
	changed sync.Cond
}

func newPool(s store.Store, crew *crew, gate *gate, limit *pace.Limiter, budget int64) *pool {
	frames := max(1, budget/frameBytes)
	p := &pool{
		store: s, crew: crew, gate: gate, limit: limit,
		capacity: frames * frameBytes,
		arena:    arena{frames: int(frames)},
		blocks:   make(map[address]*block),
	}
	p.changed.L = &p.mu
	return p
}

// peek pins and returns the block at a place, or nil if it is not ready.
func (p *pool) peek(at place) *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.blocks[at.address()]
	if b == nil || b.download != nil {
		return nil
	}
	p.pinLocked(b)
	return b
}

func (p *pool) pinLocked(b *block) {
	b.pins++
	b.read = true
	p.unshelve(b)
}

func (p *pool) unpin(blocks ...*block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range blocks {
		if b.pins--; b.pins < 0 {
			panic(fmt.Sprintf("the block at %d of %s was released twice", b.Position, b.key))
		}
		p.shelve(b)
	}
}

// unwant says that a cursor is done with blocks.
func (p *pool) unwant(blocks []*block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range blocks {
		b.wants--
		p.shelve(b)
	}
}

// lost reports whether b has failed or been evicted.
func (p *pool) lost(b *block) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.blocks[b.address()] != b
}

// shelve puts b where its state now says that it belongs.
func (p *pool) shelve(b *block) {
	p.unshelve(b)
	p.changed.Broadcast()
	if b.data == nil || b.download != nil || b.pins > 0 {
		return
	}
	switch {
	case p.closed:
		p.evict(b)
	case b.wants > 0 && b.read:
		b.shelf, b.slot = &p.wanted, p.wanted.PushBack(b)
	case b.wants > 0:
		// The last to arrive is the last to be needed.
		b.shelf, b.slot = &p.wanted, p.wanted.PushFront(b)
	default:
		b.shelf, b.slot = &p.idle, p.idle.PushBack(b)
	}
}

func (p *pool) unshelve(b *block) {
	if b.slot == nil {
		return
	}
	b.shelf.Remove(b.slot)
	b.shelf, b.slot = nil, nil
}

func (p *pool) evict(b *block) {
	if !b.read {
		p.wasted.Add(int64(b.Length))
	}
	p.forget(b)
}

// forget drops a block that is unpinned or has failed.
func (p *pool) forget(b *block) {
	p.unshelve(b)
	delete(p.blocks, b.address())
	if b.data != nil {
		p.arena.free(b.extents)
		p.held.Add(-b.footprint())
		b.data, b.extents = nil, nil
	}
	if p.closed {
		p.arena.unmap()
	}
}

// allocate waits until b can have its memory. Demanded blocks are served in
// order, and read-ahead only when none of them waits.
func (p *pool) allocate(b *block) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	queued := false
	for ; !p.closed; p.changed.Wait() {
		if !queued && b.Position <= b.download.demanded {
			p.queue, queued = append(p.queue, b), true
		}
		switch {
		case !queued && b.wants == 0:
			return errAbandoned
		case !queued && len(p.queue) == 0 && p.makeRoom(b, false):
			return p.house(b)
		case queued && p.queue[0] == b && p.makeRoom(b, true):
			p.queue = slices.Delete(p.queue, 0, 1)
			p.changed.Broadcast()
			return p.house(b)
		}
	}
	return ErrClosed
}

// starved reports that a demanded block waits, and that readers are to blame: they pin over half
// of the pool, or so much that it cannot fit. What downloads hold comes free by itself.
func (p *pool) starved() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 {
		return false
	}
	var pinned int64
	for _, b := range p.blocks {
		if b.pins > 0 && b.download == nil {
			pinned += b.footprint()
		}
	}
	return pinned > 0 && pinned+max(p.queue[0].footprint(), p.capacity/2) > p.capacity
}

// makeRoom evicts until b fits, and reports whether it does. A block that is
// larger than the pool fits once the pool is empty.
func (p *pool) makeRoom(b *block, demanded bool) bool {
	for p.held.Load()+min(b.footprint(), p.capacity) > p.capacity {
		var victim *list.Element
		switch {
		case p.idle.Len() > 0:
			victim = p.idle.Front()
		case p.wanted.Len() > 0 && demanded:
			victim = p.wanted.Front()
		default:
			return false
		}
		p.evict(victim.Value.(*block))
	}
	return true
}

// house gives b the memory that has been made free for it.
func (p *pool) house(b *block) error {
	if b.footprint() > p.capacity {
		b.data = chunks{make([]byte, b.Length)}
	} else {
		extents, err := p.arena.take(int64(b.Length))
		if err != nil {
			return err
		}
		b.extents, b.data = extents, p.arena.bytes(extents, int(b.Length))
	}
	p.held.Add(b.footprint())
	return nil
}

// close frees every block now or, if it is pinned or loading, once it no longer is.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, b := range p.blocks {
		p.shelve(b)
	}
	p.arena.unmap()
}
