package segment

import "sync/atomic"

// tailSlots leaves room for a few followers, each a fetch or two behind.
const tailSlots = 8

// tails remembers where the active segment ended when it was last read. Followers
// come back for those offsets and the high watermark steps through them, so most
// reads near the end need neither the index nor the file. The copies of a segment
// share it.
type tails struct {
	next atomic.Uint32
	// A slot holds an offset less the base in its high half, and a position in
	// the low one. No end that is remembered is zero.
	slots [tailSlots]atomic.Uint64
}

// rememberEnd notes the end of s.
func (s *Segment) rememberEnd() {
	if _, known := s.recall(s.End); !known && s.tails != nil {
		s.tails.slots[s.tails.next.Add(1)%tailSlots].Store(uint64(s.End-s.Base)<<32 | uint64(s.Bytes))
	}
}

// recall returns the position of an offset at which s has lately ended.
func (s *Segment) recall(offset int64) (position int64, known bool) {
	if s.tails == nil || offset <= s.Base {
		return 0, false
	}
	for i := range s.tails.slots {
		if slot := s.tails.slots[i].Load(); int64(slot>>32) == offset-s.Base {
			return int64(uint32(slot)), true
		}
	}
	return 0, false
}

// recallRange is locate for a read whose two ends are remembered.
func (s *Segment) recallRange(offset, limit int64, maxBytes int) (from, to, next int64, known bool) {
	from, known = s.recall(offset)
	if to, next = s.Bytes, s.End; known && limit < s.End {
		next = limit
		to, known = s.recall(limit)
	}
	return from, to, next, known && from < to && to-from <= int64(maxBytes)
}
