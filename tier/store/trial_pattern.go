package store

import (
	"bytes"
	"crypto/rand"
)

// pattern is the content of a trial's objects: random bytes, repeated without end.
type pattern []byte

// newPattern picks a period that is too long to compress well, and that divides no
// part, so that parts in the wrong order read differently.
func newPattern(size int64) pattern {
	p := make(pattern, min(size, 4<<20)+1)
	rand.Read(p)
	return p
}

func (p pattern) from(offset int64) []byte { return p[offset%int64(len(p)):] }

func (p pattern) ReadAt(buf []byte, offset int64) (n int, err error) {
	for n < len(buf) {
		n += copy(buf[n:], p.from(offset+int64(n)))
	}
	return n, nil
}

// WriteAt takes only what ReadAt gives.
func (p pattern) WriteAt(buf []byte, offset int64) (n int, err error) {
	for n < len(buf) {
		want := p.from(offset + int64(n))
		if want = want[:min(len(want), len(buf)-n)]; !bytes.HasPrefix(buf[n:], want) {
			return n, misdeed("the bytes that were read are not those that were stored")
		}
		n += len(want)
	}
	return n, nil
}
