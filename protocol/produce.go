package protocol

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
)

// maxProduceEntries caps the topics, partitions and tags of one Produce request together.
const maxProduceEntries = 200_000

// checkProduceShape bounds what a Produce request decodes to. No frame cap can do that for the one
// request that must be large: filled with empty topics or tags, it would take gigabytes.
func checkProduceShape(r kbin.Reader, version int16, flexible bool) error {
	s := shape{Reader: r, flexible: flexible}
	if version >= 3 {
		s.skipString() // transactional id
	}
	s.Span(2 + 4) // acks, timeout
	for range s.arrayLen() {
		if version >= 13 {
			s.Span(16) // topic id
		} else {
			s.skipString()
		}
		for range s.arrayLen() {
			s.Int32() // partition
			s.Span(s.length())
			s.skipTags()
		}
		s.skipTags()
	}
	s.skipTags()
	if s.entries > maxProduceEntries {
		return fmt.Errorf("more than %d topics and partitions", maxProduceEntries)
	}
	return s.Complete()
}

// shape steps over a message, counting the entries that decoding it would allocate.
type shape struct {
	kbin.Reader
	flexible bool
	entries  int
}

// length reads the length of an array or of bytes; null counts as empty.
func (s *shape) length() int {
	if s.flexible {
		return max(int(s.Uvarint())-1, 0)
	}
	return max(int(s.Int32()), 0)
}

func (s *shape) arrayLen() int { return s.admit(s.length()) }

// admit counts n entries, and returns how many of them are worth stepping over.
func (s *shape) admit(n int) int {
	if s.entries += n; s.entries > maxProduceEntries {
		return 0
	}
	return n
}

func (s *shape) skipString() {
	if s.flexible {
		s.Span(s.length())
	} else {
		s.Span(max(int(s.Int16()), 0))
	}
}

func (s *shape) skipTags() {
	if !s.flexible {
		return
	}
	for range s.admit(int(s.Uvarint())) {
		s.Uvarint()
		s.Span(int(s.Uvarint()))
	}
}
