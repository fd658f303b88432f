package fetch

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/auth"
)

const (
	// grace is Kafka's: a session unused for this long is stale, and a younger one is never evicted.
	grace = 2 * time.Minute

	// maxCacheBytes bounds the memory of consumers' sessions, which a count alone does not: it is
	// room for about half a million partitions. Followers have as much again.
	maxCacheBytes = 128 << 20

	// followerSlots are kept for followers, so that no number of consumers slows replication.
	followerSlots = 1000
)

// cache keeps sessions between requests. Losing one costs its client a full fetch and nothing more.
type cache struct {
	maxSlots, maxBytes int

	mu    sync.Mutex
	slots map[int32]*slot
	// These include a session that has lost its slot, until its request puts it back.
	bytes, followerBytes int
}

type slot struct {
	session       *session
	taken         bool  // by a request, which then owns the session and closes it if the slot is gone
	epoch         int32 // that the next request must carry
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
	if s.follows {
		slots += followerSlots
	}
	if len(c.slots) >= slots {
		c.evictSmaller(s, now)
	}
	if len(c.slots) >= slots || *c.share(s)+s.bytes > c.maxBytes {
		return 0
	}
	var id int32
	for id == 0 || c.slots[id] != nil {
		id = rand.Int32()
	}
	c.slots[id] = &slot{session: s, epoch: 1, created: now, used: now}
	c.count(s, s.bytes)
	return id
}

// share returns the sum that s is a part of.
func (c *cache) share(s *session) *int {
	if s.follows {
		return &c.followerBytes
	}
	return &c.bytes
}

func (c *cache) count(s *session, bytes int) {
	*c.share(s) += bytes - s.counted
	s.counted = bytes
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

// evictSmaller evicts the session that saves the least, if s would save more.
// Sparing the young keeps newcomers from evicting each other in turn. A follower's session gives
// way only to another's.
func (c *cache) evictSmaller(s *session, now time.Time) {
	victim, bytes := int32(0), s.bytes
	for id, sl := range c.slots {
		spared := sl.session.follows && !s.follows
		if !spared && sl.session.counted < bytes && now.Sub(sl.created) > grace {
			victim, bytes = id, sl.session.counted
		}
	}
	c.remove(victim)
}

// take lends a session to one request, which must put it back. To anyone but its owner
// it does not exist, nor to a consumer if it is a follower's, or the other way round.
func (c *cache) take(id, epoch int32, t terms) (*session, *kerr.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sl := c.slots[id]
	switch {
	case sl == nil || sl.session.owner != t.owner || sl.session.follows != t.follows:
		return nil, kerr.FetchSessionIDNotFound
	case sl.epoch != epoch || sl.taken:
		return nil, kerr.InvalidFetchSessionEpoch
	case sl.session.byID != t.byID:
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
		c.end(s)
		return
	}
	c.count(s, s.bytes)
	sl.taken, sl.used = false, now
	if len(s.entries) == 0 || *c.share(s) > c.maxBytes {
		c.remove(id)
	}
}

// drop ends a session, if it is the owner who asks.
func (c *cache) drop(id int32, owner auth.Principal) {
	if id == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if sl := c.slots[id]; sl != nil && sl.session.owner == owner {
		c.remove(id)
	}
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
	if !sl.taken {
		c.end(sl.session)
	}
}

func (c *cache) end(s *session) {
	c.count(s, 0)
	s.close()
}
