package fetch

import (
	"cmp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
)

const (
	// entryBytes is roughly what an entry takes, with its places in the session and among watchers.
	entryBytes = 256
	// maxSpareEntries bounds what a recycled session holds beyond its needs.
	maxSpareEntries = 16
)

// key names a partition as the client did: by topic name or by topic id, never both.
type key struct {
	name  string
	id    meta.TopicID
	index int32
}

// terms are what every request of a session has in common with its first.
type terms struct {
	owner   auth.Principal
	follows bool
	byID    bool
}

// session is the partitions that one client fetches. One request at a time uses it; only the
// queue of due entries is shared, with the partitions that wake them.
type session struct {
	fetcher *Fetcher
	terms
	reader   replica.Reader
	entries  map[key]*entry
	spares   []*entry // zeroed, from an earlier request
	bytes    int
	lastTurn uint64
	counted  int // bytes, as the cache last saw them; its lock guards this

	// Invariant: the clearance allows every entry that is attached.
	clearance clearance
	cleared   *entry // the last that it allowed, which spares its topic's other partitions a check

	mu    sync.Mutex
	due   []*entry      // to be read; each at most once, by entry.queued
	woken chan struct{} // holds a token if due has grown
}

func newSession(f *Fetcher, t terms, reader replica.Reader) *session {
	s, ok := f.spares.Get().(*session)
	if !ok {
		s = &session{fetcher: f, entries: make(map[key]*entry), woken: make(chan struct{}, 1)}
	}
	s.terms, s.reader = t, reader
	return s
}

// recycle closes a session that was never in the cache, and lets another request have it.
// Clients that keep no session, such as librdkafka and sarama, need one for every fetch.
func (s *session) recycle() {
	if s.close(); len(s.entries) > maxSpareEntries {
		return
	}
	spares := s.spares
	for _, e := range s.entries {
		*e = entry{}
		spares = append(spares, e)
	}
	clear(s.entries)
	select {
	case <-s.woken:
	default:
	}
	*s = session{fetcher: s.fetcher, entries: s.entries, spares: spares, woken: s.woken}
	s.fetcher.spares.Put(s)
}

// add makes an entry that is yet to be told what is asked of it.
func (s *session) add(k key) (e *entry) {
	if last := len(s.spares) - 1; last >= 0 {
		e, s.spares = s.spares[last], s.spares[:last]
	} else {
		e = new(entry)
	}
	e.session, e.key, e.turn, e.toldHighWatermark = s, k, s.nextTurn(), untold
	s.entries[k] = e
	s.bytes += entryBytes + len(k.name)
	return e
}

// subscribe adds partitions, or changes what is asked of those already there.
func (s *session) subscribe(topics []kmsg.FetchRequestTopic) {
	for _, t := range topics {
		for _, p := range t.Partitions {
			k := key{t.Topic, t.TopicID, p.Partition}
			e := s.entries[k]
			if e == nil {
				e = s.add(k)
			}
			e.offset, e.localStart, e.maxBytes = p.FetchOffset, p.LogStartOffset, max(p.PartitionMaxBytes, 0)
			e.currentEpoch, e.lastFetchedEpoch = max(p.CurrentLeaderEpoch, -1), max(p.LastFetchedEpoch, -1)
			e.compacted = protocol.CompactedOf(&p)
			e.Wake()
		}
	}
}

// isolate sets the isolation level, with which every entry's answer may change.
func (s *session) isolate(stable bool) {
	if stable != s.reader.Stable {
		s.reader.Stable = stable
		for _, e := range s.entries {
			e.Wake()
		}
	}
}

func (s *session) forget(topics []kmsg.FetchRequestForgottenTopic) {
	for _, t := range topics {
		for _, index := range t.Partitions {
			k := key{t.Topic, t.TopicID, index}
			if e := s.entries[k]; e != nil {
				e.detach()
				e.forgotten = true
				delete(s.entries, k)
				s.bytes -= entryBytes + len(k.name)
			}
		}
	}
}

func (s *session) close() {
	for _, e := range s.entries {
		e.detach()
	}
}

// nextTurn is the place at the back of the line.
func (s *session) nextTurn() uint64 {
	s.lastTurn++
	return s.lastTurn
}

func (s *session) enqueue(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = append(s.due, e)
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// takeDue returns the entries to read, in turn. A change from here on makes them due again.
func (s *session) takeDue() []*entry {
	s.mu.Lock()
	due := s.due
	s.due = nil
	select {
	case <-s.woken:
	default:
	}
	s.mu.Unlock()

	due = slices.DeleteFunc(due, func(e *entry) bool { return e.forgotten })
	for _, e := range due {
		e.queued.Store(false)
	}
	sortByTurn(due)
	return due
}

// postpone leaves what is due for the next request. The forgotten entries go, which count
// against no limit, and which a client can go on making for as long as it is throttled.
func (s *session) postpone() {
	for _, e := range s.takeDue() {
		e.Wake()
	}
}

func sortByTurn(entries []*entry) {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.turn, b.turn) })
}
