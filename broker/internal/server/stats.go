package server

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

// Stats is what a Server has done since it started.
type Stats struct {
	Connections int64 // open now, apart from those that are
	LoggingIn   int64
	Accepted    int64
	// Dropped counts the connections that the server closed, by reason.
	Dropped map[string]int64
	// FrameBytes is the memory that large requests hold now.
	FrameBytes int64
	// HeldBytes is the memory of requests that wait and answers that are unread.
	HeldBytes int64
	// Bytes of fetched records, by their way to the socket.
	SendfileBytes, CopyBytes, MemoryBytes int64

	Requests  []RequestStats  // one for each key in the table, in its order
	Listeners []ListenerStats // the secured ones
}

// RequestStats counts the requests of one kind. Each is timed from its last
// byte until its answer is ready.
type RequestStats struct {
	Key    int16
	Count  uint64
	Failed uint64 // with an error code in the answer, or with a dropped connection
	Time   time.Duration
	// Within maps a number of seconds to the requests that took no longer.
	Within map[float64]uint64
}

var latencyBounds = [...]time.Duration{
	100 * time.Microsecond, 300 * time.Microsecond,
	time.Millisecond, 3 * time.Millisecond,
	10 * time.Millisecond, 30 * time.Millisecond,
	100 * time.Millisecond, 300 * time.Millisecond,
	time.Second, 3 * time.Second,
	10 * time.Second, 30 * time.Second,
}

type dropReason int

const (
	dropIdle dropReason = iota
	dropMalformed
	dropRefused
	dropSlow
	dropCrowded
	dropUnauthenticated
	dropExpired
)

var dropNames = [...]string{
	dropIdle: "idle", dropMalformed: "malformed", dropRefused: "refused", dropSlow: "slow", dropCrowded: "crowded",
	dropUnauthenticated: "unauthenticated", dropExpired: "expired",
}

// reasonFor sorts the error that ended a connection. It reports false if the
// client left or the server is closing.
func reasonFor(err error) (dropReason, bool) {
	switch _, denied := errors.AsType[*denial](err); {
	case denied:
		return dropUnauthenticated, true
	case errors.Is(err, errExpired):
		return dropExpired, true
	case errors.Is(err, errIdle):
		return dropIdle, true
	case errors.Is(err, protocol.ErrMalformed), errors.Is(err, protocol.ErrVersion):
		return dropMalformed, true
	case errors.Is(err, errRefused):
		return dropRefused, true
	}
	switch by, ok := limit.Of(err); by {
	case limit.Connections, limit.ConnectionsPerIP, limit.Descriptors, limit.PendingLogins:
		return dropCrowded, true
	case limit.LoginTimeout, limit.LoginSize:
		return dropUnauthenticated, true
	default:
		return dropSlow, ok
	}
}

type counters struct {
	accepted atomic.Int64
	dropped  [len(dropNames)]atomic.Int64
	traffic  protocol.Traffic

	keys     []int16           // fixed; Produce and Fetch come first
	requests []requestCounters // by position in keys
}

type requestCounters struct {
	failed  atomic.Uint64
	time    atomic.Int64
	buckets [len(latencyBounds) + 1]atomic.Uint64 // the last has no bound
}

func newCounters(table *protocol.Table) *counters {
	c := new(counters)
	for _, api := range table.Versions() {
		c.keys = append(c.keys, api.ApiKey)
	}
	c.requests = make([]requestCounters, len(c.keys))
	return c
}

func (c *counters) answered(key int16, took time.Duration, failed bool) {
	r := &c.requests[slices.Index(c.keys, key)]
	bucket, _ := slices.BinarySearch(latencyBounds[:], took)
	r.buckets[bucket].Add(1)
	r.time.Add(int64(took))
	if failed {
		r.failed.Add(1)
	}
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	c := s.counters
	inside, porch := s.door.load()
	stats := Stats{
		Connections:   int64(inside),
		LoggingIn:     int64(porch),
		HeldBytes:     s.clientsHold.used.Load() + s.brokersHold.used.Load(),
		Accepted:      c.accepted.Load(),
		Dropped:       make(map[string]int64),
		SendfileBytes: c.traffic.Sendfile.Load(),
		CopyBytes:     c.traffic.Copy.Load(),
		MemoryBytes:   c.traffic.Memory.Load(),
	}
	clients, _ := s.budget.load()
	brokers, _ := s.brokersBudget.load()
	stats.FrameBytes = clients + brokers
	for reason, name := range dropNames {
		stats.Dropped[name] = c.dropped[reason].Load()
	}
	for i, key := range c.keys {
		stats.Requests = append(stats.Requests, c.requests[i].stats(key))
	}
	for _, l := range s.listeners {
		if l.guard != nil {
			stats.Listeners = append(stats.Listeners, l.guard.stats())
		}
	}
	return stats
}

func (r *requestCounters) stats(key int16) RequestStats {
	stats := RequestStats{Key: key, Failed: r.failed.Load(), Time: time.Duration(r.time.Load()), Within: make(map[float64]uint64)}
	for i, bound := range latencyBounds {
		stats.Count += r.buckets[i].Load()
		stats.Within[bound.Seconds()] = stats.Count
	}
	stats.Count += r.buckets[len(latencyBounds)].Load()
	return stats
}
