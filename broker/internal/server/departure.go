package server

import (
	"context"
	"errors"
	"net"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

var errPinning = limit.ColdCache.Exceeded(errors.New("cold records were read too slowly while others waited for remote.storage.cache.bytes"))

// end sends the answers that are due, and then frees all that c has.
func (c *connection) end(err error) {
	c.report(err)
	c.out.drain()
	c.server.door.leave(c) // first, so that a client that sees the close finds its place free
	if c.tls != nil {
		c.tls.farewell()
	}
	c.close()
	c.abort(nil)
}

// abort gives up the requests in hand, and soon closes the socket. Any goroutine may call it.
func (c *connection) abort(reason error) {
	c.stopReading(reason)
	c.stopWorking(reason)
}

// evict is abort that returns once the descriptor is free.
func (c *connection) evict(reason error) {
	c.abort(reason)
	c.close()
}

// close has the kernel forget, too, what a client that does not read has been sent.
func (c *connection) close() {
	cause := context.Cause(c.reading)
	if tcp, ok := c.conn.(*net.TCPConn); ok && (errors.Is(cause, errUnread) || errors.Is(cause, errPinning) || errors.Is(cause, errHoarding)) {
		_ = tcp.SetLinger(0) // fails only once closed
	}
	c.conn.Close()
}

// stalled judges an answer that its client is slow to read. That is tolerated for as
// long as it harms no one.
func (c *connection) stalled(s protocol.Stall) error {
	if s.Pins && s.Behind && c.server.cacheStarved() {
		return errPinning
	}
	if c.in.windowed.Load() {
		s.Bytes += windowSize
	}
	c.out.stall(s)
	return nil
}

// report counts and logs the end of a connection, if it is Firn that ends it.
func (c *connection) report(err error) {
	// A limit that struck from outside explains whatever failed after it.
	cause := context.Cause(c.reading)
	if _, struck := limit.Of(cause); struck || errors.Is(err, context.Canceled) {
		err = cause
	}
	if errors.Is(err, protocol.ErrOversize) {
		err = limit.Shape.Exceeded(err)
	}
	reason, ok := reasonFor(err)
	if !ok {
		return
	}
	c.server.counters.dropped[reason].Add(1)
	// A Handler notes the limits that it applies.
	noted := reason != dropRefused && c.server.refusals.Note(err, c.host)
	if _, logged := errors.AsType[*denial](err); reason != dropIdle && !noted && !logged {
		c.server.dropLog.Do(func() {
			c.server.logger.Warn("dropped a connection", "client", c.conn.RemoteAddr(), "listener", c.listener, "error", err)
		})
	}
}
