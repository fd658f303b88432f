package storeproxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Fault is what befalls a request, in the order of the fields. Hooks run on the
// proxy's goroutines, several at once, and the request waits for them.
type Fault struct {
	Before func(Request)
	Delay  time.Duration
	Hold   bool    // until the rule is lifted; dropped if its client leaves first
	Hang   bool    // until its client leaves, even if the rule is lifted
	Refuse Refusal // answered in the store's place

	SpoilSent bool // a bit is flipped in the middle of the request's body

	// Here the request is forwarded.

	After      func(Request) // the store has answered, the client has not heard
	LoseAnswer bool          // the connection closes instead
	ShortBody  bool          // the connection closes halfway through the body
	SpoilBody  bool          // a bit is flipped in the middle of it
}

// Refusal is an error of the S3 API.
type Refusal struct {
	Status int
	Code   string
}

// Refusals as S3 words them.
var (
	SlowDown       = Refusal{http.StatusServiceUnavailable, "SlowDown"}
	InternalError  = Refusal{http.StatusInternalServerError, "InternalError"}
	AccessDenied   = Refusal{http.StatusForbidden, "AccessDenied"}
	ExpiredToken   = Refusal{http.StatusBadRequest, "ExpiredToken"}
	NoSuchKey      = Refusal{http.StatusNotFound, "NoSuchKey"}
	MissingMD5     = Refusal{http.StatusBadRequest, "MissingContentMD5"}
	NotImplemented = Refusal{http.StatusNotImplemented, "NotImplemented"}
)

// write repeats the request's session token, as a careless store might.
func (r Refusal) write(w http.ResponseWriter, request Request) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(r.Status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", r.Code, strings.TrimSpace("injected by the proxy "+request.Token))
}

// Rule is a fault in force. Every rule that matches a request applies, the
// oldest first.
type Rule struct {
	proxy  *Proxy
	match  Match
	fault  Fault
	hits   atomic.Int64
	lifted chan struct{}
}

// Inject has a fault befall the requests that every match accepts.
func (p *Proxy) Inject(fault Fault, match ...Match) *Rule {
	rule := &Rule{proxy: p, match: All(match...), fault: fault, lifted: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, rule)
	return rule
}

// DemandMD5 makes the store one that predates the newer checksums. It refuses
// trailers, and any object, part or batch delete without Content-MD5.
func (p *Proxy) DemandMD5() {
	p.Inject(Fault{Refuse: NotImplemented}, func(r Request) bool { return r.Trailer })
	p.Inject(Fault{Refuse: MissingMD5}, Ops(Put, PutPart, Delete), func(r Request) bool { return r.Size != 0 && !r.MD5 })
}

// Hits returns how many requests the rule has matched.
func (r *Rule) Hits() int { return int(r.hits.Load()) }

// Lift ends the rule, and releases the requests that it holds.
func (r *Rule) Lift() {
	p := r.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.rules, r); i >= 0 {
		p.rules = slices.Delete(p.rules, i, i+1)
		close(r.lifted)
	}
}

func (r *Rule) takes(request Request) bool {
	if !r.match(request) {
		return false
	}
	r.hits.Add(1)
	return true
}

// before does what precedes forwarding, and returns the answer if there is one.
func (r *Rule) before(ctx context.Context, request Request) Refusal {
	if r.fault.Before != nil {
		r.fault.Before(request)
	}
	if !sleep(ctx, r.fault.Delay) {
		hangUp()
	}
	if r.fault.Hold {
		select {
		case <-r.lifted:
		case <-ctx.Done():
			hangUp()
		}
	}
	if r.fault.Hang {
		<-ctx.Done()
		hangUp()
	}
	return r.fault.Refuse
}
