package cache

import (
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"
)

// frameBytes is the unit in which blocks take memory.
const frameBytes = 16 << 10

// footprint is the memory that n bytes take.
func footprint(n int64) int64 {
	return (n + frameBytes - 1) / frameBytes * frameBytes
}

// arena hands out the frames of one anonymous mapping. It lies outside the Go
// heap, where the collector would let garbage grow to the same size again. The
// lowest frames go first, so the system backs no more than was ever in use at once.
type arena struct {
	frames int
	memory []byte   // nil until first needed
	taken  []uint64 // one bit for each frame
	lowest int      // no word of taken before this one has a clear bit
	used   int
}

// extent is a run of adjacent frames.
type extent struct{ first, count int }

// take returns room for n bytes, which the caller knows to be free.
func (a *arena) take(n int64) ([]extent, error) {
	if a.memory == nil {
		memory, err := unix.Mmap(-1, 0, a.frames*frameBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			return nil, fmt.Errorf("reserve %d bytes for the cache (lower remote.storage.cache.bytes): %w", a.frames*frameBytes, err)
		}
		preferHugePages(memory)
		a.memory, a.taken = memory, make([]uint64, (a.frames+63)/64)
	}
	var extents []extent
	for range footprint(n) / frameBytes {
		frame := a.takeLowest()
		if last := len(extents) - 1; last >= 0 && extents[last].first+extents[last].count == frame {
			extents[last].count++
		} else {
			extents = append(extents, extent{frame, 1})
		}
	}
	return extents, nil
}

func (a *arena) takeLowest() int {
	for ^a.taken[a.lowest] == 0 {
		a.lowest++
	}
	bit := bits.TrailingZeros64(^a.taken[a.lowest])
	a.taken[a.lowest] |= 1 << bit
	a.used++
	return a.lowest*64 + bit
}

// bytes returns the first n bytes of extents.
func (a *arena) bytes(extents []extent, n int) chunks {
	data := make(chunks, len(extents))
	for i, e := range extents {
		size := min(n, e.count*frameBytes)
		data[i] = a.memory[e.first*frameBytes:][:size:size]
		n -= size
	}
	return data
}

func (a *arena) free(extents []extent) {
	for _, e := range extents {
		for frame := e.first; frame < e.first+e.count; frame++ {
			a.taken[frame/64] &^= 1 << (frame % 64)
		}
		a.used -= e.count
		a.lowest = min(a.lowest, e.first/64)
	}
}

// unmap returns the memory to the system, unless some is still in use.
func (a *arena) unmap() {
	if a.memory != nil && a.used == 0 {
		_ = unix.Munmap(a.memory) // It fails only for what is not a mapping.
		*a = arena{frames: a.frames}
	}
}
