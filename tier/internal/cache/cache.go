// Package cache is the cold read path. It follows a manifest through pages and
// .meta objects to blocks, downloads and verifies those, and serves them from
// one memory budget that all logs share.
//
// A Read takes what is in memory and leaves a claim for what is not. Claims
// and lookups by time wait for the store; read-ahead takes only what is spare.
//
// Locks nest in this order: Reader or readAhead, then index or pool, then gate,
// crew or limiter. None is held across a store call or a call to wake.
package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/store"
)

var (
	// ErrPending means that the records are on their way.
	ErrPending = errors.New("the records are being downloaded")
	// ErrClosed means that the Reader or its Cache has been closed.
	ErrClosed = errors.New("the cold tier is closed")
)

// Cache holds what has been read from the bucket, for all logs.
type Cache struct {
	crew  *crew
	index *index
	pool  *pool
	ahead *readAhead

	// The claims of all Readers. Those under an Allowance count apart, so that they crowd out no others.
	claims, limitedClaims atomic.Int64
	hits, misses          atomic.Int64
}

// Stats are a Cache's counters. All but Bytes only grow.
type Stats struct {
	// Bytes is the memory that blocks, pages and .meta objects hold now.
	Bytes int64
	// Hits counts the reads that were served without a wait, and Misses the waits.
	Hits, Misses int64
	// DownloadedBytes came from the store, and WastedBytes of them were read
	// ahead and then evicted unread.
	DownloadedBytes, WastedBytes int64
}

// New returns a cache that grows to budget bytes. Only a block that is larger
// than the budget exceeds it, and then it is the only block held. GETs of blocks
// count against limit; those of pages and .meta objects do not.
func New(s store.Store, budget int64, limit *pace.Limiter) *Cache {
	crew, gate := newCrew(), newGate()
	indexBytes := budget / 16
	pool := newPool(s, crew, gate, limit, budget-indexBytes)
	return &Cache{
		crew:  crew,
		index: newIndex(s, crew, gate, indexBytes),
		pool:  pool,
		// The last quarter is for seeks, and for spans on their way out.
		ahead: newReadAhead(pool, pool.capacity/4*3),
	}
}

// Close ends all downloads and waits for them. Spans that are still out stay
// valid, and the memory goes back to the system with the last of them.
func (c *Cache) Close() {
	c.crew.dismiss()
	c.ahead.close()
	c.pool.close()
	c.crew.running.Wait()
}

// Stats returns the counters as they are now.
func (c *Cache) Stats() Stats {
	return Stats{
		Bytes:           c.pool.held.Load() + c.index.held.Load(),
		Hits:            c.hits.Load(),
		Misses:          c.misses.Load(),
		DownloadedBytes: c.pool.downloaded.Load() + c.index.downloaded.Load(),
		WastedBytes:     c.pool.wasted.Load(),
	}
}

// Unreadable returns, by key, the fault of each object of which some part could
// not be read in the last minute, and has not been since.
func (c *Cache) Unreadable() map[string]error { return c.pool.gate.failing() }

// Starved reports whether a read waits for memory that other readers' spans hold.
func (c *Cache) Starved() bool { return c.pool.starved() }

// crew owns the cache's goroutines. They run under its context and not under a
// request's, so a download outlives the fetch that began it.
type crew struct {
	ctx     context.Context
	running sync.WaitGroup

	mu     sync.Mutex // orders start with dismiss, so that none starts behind Wait
	cancel context.CancelCauseFunc
}

func newCrew() *crew {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &crew{ctx: ctx, cancel: cancel}
}

// start runs task, unless the crew has been dismissed.
func (c *crew) start(task func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(task)
	return true
}

func (c *crew) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(ErrClosed)
}
