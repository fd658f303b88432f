package fetch

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// grace is Kafka's: a session unused for this long is stale, and a younger one is never evicted.
	grace = 2 * time.Minute

	// maxCacheBytes bounds the memory of all sessions, which a count alone does not: it is room for
	// about half a million partitions.
	maxCacheBytes = 128 << 20

	// followerSlots are kept for followers, so that no number of consumers slows replication.
	followerSlots = 1000
)

// cache keeps sessions between requests. Losing one costs its client a full fetch and nothing more.
type cache struct {
	maxSlots, maxBytes int

	mu    sync.Mutex
	slots map[int32]*slot
	bytes int // the sum over slots
}

type slot struct {
	session       *session
	taken         bool  // by a request, which then owns the session and closes it if the slot is gone
	epoch         int32 // that the next request must carry
	bytes         int   // the session's size when it was last put here
	created, used time.Time
}

func newCache(maxSlots, maxBytes int) *cache {
	return &cache{maxSlots: maxSlots, maxBytes: maxBytes, slots: make(map[int32]*slot)}
}

// admit keeps s and returns its id, or returns 0 if there is no room.
func (c *cache) admit(s *session, now time.Time) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictStale(now)
	slots := c.maxSlots
	if s.reader.Follows() {
		slots += followerSlots
	}
	if len(c.slots) >= slots {
		c.evictSmaller(s.bytes, now)
	}
	if len(c.slots) >= slots || c.bytes+s.bytes > c.maxBytes {
		return 0
	}
	var id int32
	for id == 0 || c.slots[id] != nil {
		id = rand.Int32()
	}
	c.slots[id] = &slot{session: s, epoch: 1, bytes: s.bytes, created: now, used: now}
	c.bytes += s.bytes
	return id
}

// evictStale does not wait for the cache to fill, because each session of a client that has gone
// still costs every append to its partitions a call.
func (c *cache) evictStale(now time.Time) {
	for id, sl := range c.slots {
		if !sl.taken && now.Sub(sl.used) > grace {
			c.remove(id)
		}
	}
}

// evictSmaller evicts the session that saves the least, if one of the given size would save more.
// Sparing the young keeps newcomers from evicting each other in turn.
func (c *cache) evictSmaller(bytes int, now time.Time) {
	var victim int32
	for id, sl := range c.slots {
		if sl.bytes < bytes && now.Sub(sl.created) > grace {
			victim, bytes = id, sl.bytes
		}
	}
	c.remove(victim)
}

// take lends a session to one request, which must put it back.
func (c *cache) take(id, epoch int32, byID bool) (*session, *kerr.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sl := c.slots[id]
	switch {
	case sl == nil:
		return nil, kerr.FetchSessionIDNotFound
	case sl.epoch != epoch || sl.taken:
		return nil, kerr.InvalidFetchSessionEpoch
	case sl.session.byID != byID:
		return nil, kerr.FetchSessionTopicIDError
	}
	sl.taken = true
	sl.epoch = sl.epoch%math.MaxInt32 + 1
	return sl.session, nil
}

// putBack ends a loan. The session ends too if it was dropped meanwhile, is empty or no longer fits.
func (c *cache) putBack(id int32, s *session, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sl := c.slots[id]
	if sl == nil || sl.session != s {
		s.close()
		return
	}
	c.bytes += s.bytes - sl.bytes
	sl.taken, sl.bytes, sl.used = false, s.bytes, now
	if len(s.entries) == 0 || c.bytes > c.maxBytes {
		c.remove(id)
	}
}

func (c *cache) drop(id int32) {
	if id == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(id)
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.slots {
		c.remove(id)
	}
}

func (c *cache) remove(id int32) {
	sl := c.slots[id]
	if sl == nil {
		return
	}
	delete(c.slots, id)
	c.bytes -= sl.bytes
	if !sl.taken {
		sl.session.close()
	}
}
