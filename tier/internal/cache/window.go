package cache

import "github.com/firn/firn/tier/internal/segment"

const (
	// maxGet spreads the price of a request over enough bytes, and sixteen such
	// connections carry more than one consumer can take.
	maxGet   = 12 << 20
	maxReach = 16 * maxGet
	// easyReach is enough for a reader that never has to wait: full-sized GETs,
	// and no more memory than those need.
	easyReach = 4 * maxGet
	// growth is the bytes of reach that each byte read earns.
	growth = 8
	// maxGets bounds one reader's downloads, which matters when segments are small.
	maxGets = 32
)

// grow returns how far ahead a reader deserves to be served once it has read n
// more bytes, for which it may have waited.
func grow(reach, n int64, waited bool) int64 {
	if waited {
		return min(reach+growth*n, maxReach)
	}
	return max(reach, min(reach+growth*n, easyReach))
}

// contest is the state of read-ahead as one sequential reader sees it.
type contest struct {
	budget  int64 // for all readers
	others  int64 // what all the others hold of it
	readers int   // including this one
}

// share is an equal part of the budget or, if that is more, half of what the
// others leave: one fast reader is not held back by many that want little.
func (c contest) share() int64 {
	return max(c.budget/int64(c.readers), (c.budget-c.others)/2)
}

// window is what one reader may have ahead of it.
type window struct {
	bytes    int64 // in memory or on their way
	getBytes int64 // in one GET
	gets     int   // running at once
}

func (c contest) window(reach int64) window {
	share := c.share()
	return window{
		bytes: min(reach, share),
		// A growing window favours overlap, and a squeezed one fewer requests.
		getBytes: min(maxGet, reach/4, share/2),
		// The other half of the slots is for pages and .meta objects.
		gets: min(max(maxEarly/2/c.readers, 2), maxGets),
	}
}

// cut returns how many of a segment's remaining blocks the next GET should take
// if there is room for so many bytes. It is 0 until a whole GET fits, since
// topping up block by block would cost a request for each; but a reader with
// nothing ahead of it takes what it can get.
func (w window) cut(blocks []segment.Block, room int64, starved bool) int {
	n, size := fitting(blocks, w.getBytes)
	if all, whole := fitting(blocks, w.getBytes*3/2); all == len(blocks) {
		n, size = all, whole // A short tail is not worth a request of its own.
	}
	if n == 0 {
		n, size = 1, footprint(int64(blocks[0].Length))
	}
	switch {
	case size <= room:
		return n
	case starved:
		n, _ = fitting(blocks, room)
		return n
	}
	return 0
}

// fitting returns the number and footprint of the first blocks that fit in limit.
func fitting(blocks []segment.Block, limit int64) (n int, size int64) {
	for _, b := range blocks {
		next := size + footprint(int64(b.Length))
		if next > limit {
			break
		}
		n, size = n+1, next
	}
	return n, size
}
