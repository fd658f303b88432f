package console

import (
	"sync"
	"time"
)

const freshFor = time.Second

// shared makes one value for all who ask at about the same time, and then lets it
// go. It keeps a costly one for longer, so that however many ask, it spends less
// than a third of the time making them.
type shared[V any] struct {
	make func() V

	mu      sync.Mutex
	current func() V // nil while there is none
}

func (s *shared[V]) get() V {
	s.mu.Lock()
	if s.current == nil {
		s.current = sync.OnceValue(func() V {
			began := time.Now()
			defer func() { time.AfterFunc(freshFor+2*time.Since(began), s.forget) }()
			return s.make()
		})
	}
	current := s.current
	s.mu.Unlock()
	return current()
}

func (s *shared[V]) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
}
