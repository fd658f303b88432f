package record

import (
	"fmt"
	"io"
	"slices"
)

// Span is a run of whole batches that has been located but not copied: a range of a file, or
// chunks of memory. Its source stays valid until Release. The zero value is empty.
//
// A Span has one owner at a time, who either hands it on or releases it, once.
type Span struct {
	file    io.ReaderAt // nil if the bytes are in chunks
	pos     int64
	chunks  [][]byte
	n       int
	release func()
}

// FileSpan is the n bytes of f from pos on. If f is a syscall.Conn, as an *os.File is, they
// can go to a socket by sendfile. release may be nil.
func FileSpan(f io.ReaderAt, pos int64, n int, release func()) Span {
	return Span{file: f, pos: pos, n: n, release: release}
}

// MemorySpan is the concatenation of chunks, which must not change until release is called.
// release may be nil.
func MemorySpan(chunks [][]byte, release func()) Span {
	s := Span{chunks: chunks, release: release}
	for _, c := range chunks {
		s.n += len(c)
	}
	return s
}

// Len is the number of bytes in the span.
func (s Span) Len() int { return s.n }

// File returns the file and position at which a file span starts; f is nil for any other span.
func (s Span) File() (f io.ReaderAt, pos int64) { return s.file, s.pos }

// Chunks returns the bytes of a memory span, for reading only; it is nil for any other span.
func (s Span) Chunks() [][]byte { return s.chunks }

// Release lets go of the span's source.
func (s Span) Release() {
	if s.release != nil {
		s.release()
	}
}

// AppendTo copies the span's bytes to the end of dst. After an error, dst is as long as it was.
func (s Span) AppendTo(dst []byte) ([]byte, error) {
	dst = slices.Grow(dst, s.n)
	if s.file == nil {
		for _, c := range s.chunks {
			dst = append(dst, c...)
		}
		return dst, nil
	}
	end := len(dst) + s.n
	if n, err := s.file.ReadAt(dst[len(dst):end], s.pos); n < s.n {
		return dst, fmt.Errorf("read %d bytes of records at position %d: %w", s.n, s.pos, err)
	}
	return dst[:end], nil
}
