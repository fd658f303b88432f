package remote

import (
	"sync"
	"time"
)

const (
	stashBytes = 8 << 20
	stashTTL   = time.Minute
)

// A stash keeps the manifests that a check has read, for the logs that are about to open
// and would read them again. Objects never change, so it is never wrong about what one says.
type stash struct {
	mu    sync.Mutex
	data  map[string][]byte // by key; a timer will empty it
	bytes int               // put in since it was made
}

func (s *stash) put(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.data == nil {
		s.data, s.bytes = map[string][]byte{}, 0
		time.AfterFunc(stashTTL, s.empty)
	}
	if s.bytes += cap(data); s.bytes <= stashBytes {
		s.data[key] = data
	}
}

// take gives an object out once, so that a damaged one is then read afresh.
func (s *stash) take(key string) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, ok := s.data[key]
	delete(s.data, key)
	return data, ok
}

func (s *stash) empty() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = nil
}
