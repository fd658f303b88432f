// Package linkproxy forwards TCP connections over links that a test can cut.
//
// A cut link is a black hole, as a network partition is: nothing crosses it, not
// even a close, and neither end is told. What was sent arrives, late, once the
// link has healed.
package linkproxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
)

// Link is a piece of network. The zero value is whole.
type Link struct {
	mu     sync.Mutex
	healed chan struct{} // nil while the link is whole
	held   bool          // something has met the present cut
}

// Cut stops all traffic on the link.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed == nil {
		l.healed = make(chan struct{})
	}
}

// Heal lets traffic flow again.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.healed != nil {
		close(l.healed)
		l.healed, l.held = nil, false
	}
}

// IsCut reports whether the link is cut.
func (l *Link) IsCut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.healed != nil
}

// Holds reports whether the link is cut, and has held anything back.
func (l *Link) Holds() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

// cross returns what to wait for before the link can be crossed, or nil.
func (l *Link) cross() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = l.healed != nil
	return l.healed
}

// Path is the links that a connection's bytes cross, from the caller and to it.
type Path struct{ Forth, Back []*Link }

// A Route gives the path of a new connection. It may read the connection's first
// bytes to tell who is calling; they are still forwarded.
type Route func(opening io.Reader) (Path, error)

// Proxy forwards one address's connections to another.
type Proxy struct {
	target  string
	route   Route
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start listens on addr until Close.
func Start(addr, target string, route Route) (*Proxy, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { listener.Close() })
	p := &Proxy{target: target, route: route, stop: stop}
	p.running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, caller) })
		}
	})
	return p, nil
}

// Close ends every connection and waits for them.
func (p *Proxy) Close() {
	p.stop()
	p.running.Wait()
}

func (p *Proxy) serve(ctx context.Context, caller net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { caller.Close() })

	var opening bytes.Buffer
	path, err := p.route(io.TeeReader(caller, &opening))
	if err != nil || !passable(ctx, path.Forth) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { server.Close() })
	p.running.Go(func() {
		defer hangUp()
		carry(ctx, path.Back, caller, server)
	})
	carry(ctx, path.Forth, server, io.MultiReader(&opening, caller))
}

// carry copies until either end fails, and holds back that news too.
func carry(ctx context.Context, links []*Link, dst io.Writer, src io.Reader) {
	buf := make([]byte, 32<<10)
	for {
		n, readErr := src.Read(buf)
		if !passable(ctx, links) {
			return
		}
		if _, err := dst.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// passable waits until all the links are whole at once, or ctx ends.
func passable(ctx context.Context, links []*Link) bool {
	for _, link := range links {
		if healed := link.cross(); healed != nil {
			select {
			case <-healed:
				return passable(ctx, links)
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}
