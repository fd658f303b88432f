// Package storeproxy stands between a broker and a test's own object store. It
// records every request, injects faults by rule, and can make the store as slow
// as a distant one.
//
// Requests pass with their Host and other headers unchanged, so signatures stay
// valid. Buckets must be addressed by path.
package storeproxy

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// T is the part of testing.TB that a proxy uses.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Proxy is a running proxy. It is safe for concurrent use.
type Proxy struct {
	URL string // http://host:port, for remote.storage.endpoint

	upstream upstream
	handlers sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	link     Link
	rules    []*Rule
	requests []*Request // in order of arrival
}

// Start starts a proxy on loopback for the store at addr, a host:port. It stops
// when the test ends, so start it before the broker that uses it.
func Start(t T, addr string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("start a store proxy: %v", err)
	}
	p := &Proxy{URL: "http://" + listener.Addr().String(), upstream: upstream{addr: addr}}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:     http.HandlerFunc(p.serve),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0),
	}
	p.handlers.Go(func() { _ = server.Serve(listener) }) // It returns once closed.
	t.Cleanup(func() {
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		cancel()
		server.Close()
		p.upstream.close()
		p.handlers.Wait()
	})
	return p
}

// SetLink applies to the requests that arrive from now on.
func (p *Proxy) SetLink(link Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link = link
}

// exchange is one request on its way through the proxy.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	link   Link
	rules  []*Rule  // those that matched, oldest first
	record *Request // guarded by the proxy's mu
	seen   Request  // the handler's own copy of record
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, seen: describe(r)}
	if !p.admit(x) {
		hangUp()
	}
	defer p.settle(x)

	// The server notices that a client has left only once the body is read, and
	// a hook may kill the client that is sending it.
	if len(x.rules) > 0 {
		if _, err := bufferBody(r); err != nil {
			hangUp()
		}
	}
	if !sleep(r.Context(), x.link.Latency) {
		hangUp()
	}
	for _, rule := range x.rules {
		if refusal := rule.before(r.Context(), x.seen); refusal != (Refusal{}) {
			x.seen.Status = refusal.Status
			refusal.write(w, x.seen)
			return
		}
		if rule.fault.SpoilSent {
			body, _ := bufferBody(r) // It is in memory already.
			spoil(body)
		}
	}
	p.forward(x)
}

// admit records a request and finds its rules, unless the proxy has stopped.
func (p *Proxy) admit(x *exchange) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.handlers.Add(1)
	x.seen.Began = time.Now()
	x.record, x.link = new(x.seen), p.link
	p.requests = append(p.requests, x.record)
	for _, rule := range p.rules {
		if rule.takes(x.seen) {
			x.rules = append(x.rules, rule)
		}
	}
	return true
}

func (p *Proxy) settle(x *exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	x.seen.Ended = time.Now()
	*x.record = x.seen
	p.handlers.Done()
}

// bufferBody reads a request's body, and leaves it there to be read again.
func bufferBody(r *http.Request) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

func spoil(body []byte) {
	if len(body) > 0 {
		body[len(body)/2] ^= 1
	}
}

// hangUp ends the handler and closes its connection.
func hangUp() { panic(http.ErrAbortHandler) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
