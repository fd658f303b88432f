package group

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
)

// censusAge is how long a count of the members' memory is relied on.
const censusAge = time.Second

// errFull is retriable: members that were abandoned go when their sessions end.
var errFull = limit.GroupMemory.Exceeded(meta.Refuse(kerr.CoordinatorNotAvailable,
	"the members of this broker's groups have used up group.members.max.bytes"))

// memory bounds what the members of all groups take. A member outlasts its connection,
// so no limit on connections does that.
//
// Requests only add to the estimate, and a census corrects it. Nothing that removes,
// loads or drops a member need then keep accounts.
type memory struct {
	estimate atomic.Int64

	counting sync.Mutex
	counted  time.Time
}

// grow takes room for more bytes. A request that adds none always passes.
func (s *shared) grow(bytes int) error {
	if bytes > 0 && s.memory.estimate.Add(int64(bytes)) > s.Settings.MemberBytes {
		s.memory.estimate.Add(-int64(bytes))
		return errFull
	}
	return nil
}

// census comes before a request that may add to a group, and outside any step.
func (c *Coordinator) census() {
	m := &c.memory
	if !m.counting.TryLock() {
		return
	}
	defer m.counting.Unlock()
	if time.Since(m.counted) < censusAge {
		return
	}
	before, found := m.estimate.Load(), 0
	c.runtime.Visit(func(m *machine) {
		for _, g := range m.groups {
			if g.members.kind != nil {
				found += g.members.Bytes()
			}
		}
	})
	m.estimate.Add(int64(found) - before) // What was added meanwhile stays.
	m.counted = time.Now()
}
