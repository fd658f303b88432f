package acl

import (
	"sync"

	"github.com/firn/firn/broker/internal/auth"
)

const (
	// recentAnswers covers a transactional producer with a few topics.
	recentAnswers = 4
	// maxRecentName is that of a topic. Other names can be far longer, and are not kept.
	maxRecentName = 249
)

// A Memo is what a connection keeps between its requests, which mostly ask the same again.
// A search of the index is quick, but its memory has gone cold by the next request.
// The zero value is ready, for one goroutine.
type Memo struct {
	known     bool
	principal auth.Principal
	client    Client
}

// Recall is Client for a connection, whose host never changes. Its memo may be nil.
func (a *Authorizer) Recall(m *Memo, principal auth.Principal, host string) Client {
	if a == nil || m == nil {
		return a.Client(principal, host)
	}
	if !m.known || m.principal != principal {
		*m = Memo{true, principal, a.Client(principal, host)}
		m.client.recent = new(recent)
	}
	return m.client
}

// recent holds one client's latest verdicts.
type recent struct {
	mu      sync.Mutex
	serial  uint64 // of the index that gave them; a pointer would keep old ACLs in memory
	given   int    // since then; the next replaces the oldest
	answers [recentAnswers]struct {
		Resource
		verdict
	}
}

// on returns what x.on would.
func (m *recent) on(x *index, c *Client, r Resource) verdict {
	if m == nil || len(r.name) > maxRecentName {
		return x.on(c, r)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.serial != x.serial {
		m.serial, m.given = x.serial, 0
	}
	for _, answer := range m.answers[:min(m.given, recentAnswers)] {
		if answer.Resource == r {
			return answer.verdict
		}
	}
	answer := &m.answers[m.given%recentAnswers]
	answer.Resource, answer.verdict = r, x.on(c, r)
	m.given++
	return answer.verdict
}
