package peer

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// poolSize bounds a Pool's connections to one broker. A broker answers a
	// connection's requests one at a time, and these wait for replicas.
	poolSize = 64
	// poolWindow fits the usual answer to the short requests that a Pool carries.
	poolWindow = 1 << 10
)

// Pool carries short requests to other brokers, side by side, on connections that it
// keeps. It is safe for concurrent use, and has no goroutine.
type Pool struct {
	dialer Dialer
	ctx    context.Context // binds every connection
	cancel context.CancelFunc

	mu    sync.Mutex
	lines map[int32]*line
}

// line is the connections to one broker.
type line struct {
	busy chan struct{} // holds a token for each request under way
	// The pool's lock guards these. Idle is to the process that began at start.
	start int64
	idle  []*Conn
}

// NewPool returns a Pool that has no connection yet.
func NewPool(d Dialer) *Pool {
	p := &Pool{dialer: d, lines: map[int32]*line{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Close breaks every connection, and fails the requests under way.
func (p *Pool) Close() { p.cancel() }

// Do sends b a request that may be repeated, and whose response has no byte fields.
func (p *Pool) Do(ctx context.Context, b *meta.Broker, req kmsg.Request, resp kmsg.Response) error {
	l := p.line(b.ID)
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A kept connection may have been closed by the other end for being idle, or fail to
	// renew its session.
	if c := p.take(l, b); c != nil {
		if err := p.use(ctx, l, b, c, req, resp); err == nil || ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	c, err := p.dialer.dial(ctx, p.ctx, b, poolWindow)
	if err != nil {
		return err
	}
	return p.use(ctx, l, b, c, req, resp)
}

func (p *Pool) line(id int32) *line {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lines[id] == nil {
		p.lines[id] = &line{busy: make(chan struct{}, poolSize)}
	}
	return p.lines[id]
}

// take returns the connection that was used last, or nil.
func (p *Pool) take(l *line, b *meta.Broker) (c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.start != b.Start {
		for _, stale := range l.idle {
			stale.Close()
		}
		l.start, l.idle = b.Start, nil
	}
	if n := len(l.idle); n > 0 {
		c, l.idle = l.idle[n-1], l.idle[:n-1]
	}
	return c
}

func (p *Pool) use(ctx context.Context, l *line, b *meta.Broker, c *Conn, req kmsg.Request, resp kmsg.Response) error {
	err := c.Do(ctx, req, resp)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && l.start == b.Start {
		c.release()
		l.idle = append(l.idle, c)
	} else {
		c.Close()
	}
	return err
}
