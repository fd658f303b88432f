package tier

import (
	"sync"
	"time"
)

const (
	// stallTime is how long an offset must be asked for before it is verified. It
	// lets long polls and consumers that read side by side go unchecked.
	stallTime = time.Second
	// stragglerLife is how long a consumer that has gone hides those ahead of it.
	stragglerLife = 30 * time.Second
)

// straggler follows the hindmost consumer of a log's disk. The broker does not see what
// it sends from there, but a consumer that is sent a bad batch gets no further.
type straggler struct {
	mu         sync.Mutex
	from, next int64     // its latest read
	since      time.Time // when it came there, or was last found stalled
}

// stalled notes a read of [from, next), and reports whether the hindmost consumer has
// been sent that before. It does so at most once in stallTime.
func (s *straggler) stalled(from, next int64, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waited, again := now.Sub(s.since), from == s.from && !s.since.IsZero()
	if again && waited < stallTime || from > s.next && waited < stragglerLife {
		return false
	}
	s.from, s.next, s.since = from, next, now
	return again
}
