package server

import (
	"math/bits"
	"sync"
)

// Buffers are pooled in powers of two. Frames above the largest are too rare
// to keep memory for.
const (
	smallestPooled = 17 // 128 KiB
	largestPooled  = 23 // 8 MiB
)

var bufferPools [largestPooled - smallestPooled + 1]sync.Pool

// bufferSize returns the length of the buffer that holds n bytes.
func bufferSize(n int) int {
	if n > 1<<largestPooled {
		return n
	}
	return 1 << max(bits.Len(uint(n-1)), smallestPooled)
}

// poolOf returns the pool for buffers of a length that bufferSize gave, or nil.
func poolOf(size int) *sync.Pool {
	if size > 1<<largestPooled {
		return nil
	}
	return &bufferPools[bits.TrailingZeros(uint(size))-smallestPooled]
}

// borrowBuffer returns at least n bytes, which hold whatever they held last.
func borrowBuffer(n int) *[]byte {
	size := bufferSize(n)
	if pool := poolOf(size); pool != nil {
		if buf, ok := pool.Get().(*[]byte); ok {
			return buf
		}
	}
	buf := make([]byte, size)
	return &buf
}

func returnBuffer(buf *[]byte) {
	if pool := poolOf(len(*buf)); pool != nil {
		pool.Put(buf)
	}
}
