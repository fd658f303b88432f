package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol"
)

// hangUpDelay is how long a poll goes on before its client is watched. Most
// are over by then, and never cost a second goroutine.
const hangUpDelay = time.Second

var errRefused = errors.New("refused a request")

// A connection carries out one client's requests, in order.
type connection struct {
	server   *Server
	conn     net.Conn
	listener string
	host     string
	handler  Handler
	in       frameReader
	out      outbox

	// reading ends when the server closes or a write fails.
	reading     context.Context
	stopReading context.CancelCauseFunc
}

func newConnection(s *Server, conn net.Conn, listener string, h Handler) *connection {
	c := &connection{server: s, conn: conn, listener: listener, handler: h}
	c.host, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	c.reading, c.stopReading = context.WithCancelCause(s.serving)
	c.out = outbox{
		writer:   protocol.NewWriter(conn, frameTimeout, &s.counters.traffic),
		counters: s.counters,
		broken:   c.stopReading,
	}
	c.in = frameReader{conn: conn, network: &s.network, table: s.table, budget: &s.budget, beforeWait: c.out.flush}
	c.in.buf = c.in.head[:]
	return c
}

func (c *connection) serve() {
	c.server.counters.opened()
	defer c.server.counters.closed()
	defer c.conn.Close()
	defer c.stopReading(nil)
	defer context.AfterFunc(c.reading, c.in.interrupt)()
	// Nothing else ends a write to a client that has stopped reading.
	defer context.AfterFunc(c.server.working, func() { c.conn.Close() })()

	err := c.sizeBuffers()
	for err == nil {
		err = c.serveRequest()
	}
	c.in.dropWindow()
	c.report(err)
	c.out.drain()
}

// sizeBuffers applies the socket buffer sizes that are not left to the kernel.
func (c *connection) sizeBuffers() (err error) {
	tcp, ok := c.conn.(*net.TCPConn)
	if n := c.server.network.SendBuffer; ok && n > 0 {
		err = tcp.SetWriteBuffer(n)
	}
	if n := c.server.network.ReceiveBuffer; ok && n > 0 {
		err = errors.Join(err, tcp.SetReadBuffer(n))
	}
	return err
}

func (c *connection) serveRequest() error {
	if err := c.reading.Err(); err != nil {
		return err
	}
	r, err := c.handleFrame()
	if err == nil {
		c.out.add(c.server.working, r)
	}
	return err
}

// handleFrame reads and carries out one request. It holds the frame's memory
// through nothing that waits on a client, a replica or etcd, except the bounded
// check that precedes a transaction's first append: a copy would escape the budget.
func (c *connection) handleFrame() (reply, error) {
	defer c.in.release()
	frame, err := c.in.next(c.reading)
	if err != nil {
		return reply{}, err
	}
	began := time.Now()
	key := kmsg.Key(keyOf(frame))
	if key != kmsg.Produce {
		frame = bytes.Clone(frame)
		c.in.release()
		c.out.drain() // so that it sees what the produces before it wrote
	}
	req, err := c.decode(frame)
	if err != nil {
		return reply{}, err
	}

	var answer Answer
	switch key {
	case kmsg.Fetch, kmsg.ListOffsets, kmsg.JoinGroup, kmsg.SyncGroup:
		answer, err = c.poll(req)
	default:
		answer, err = c.handler.Handle(c.server.working, req)
	}
	if err != nil {
		c.server.counters.answered(req.Header.Key, time.Since(began), true)
		return reply{}, fmt.Errorf("%w: %w", errRefused, err)
	}
	return reply{Answer: answer, to: req.Header, began: began}, nil
}

// decode survives a panic, since a client chooses the bytes and decoding
// touches nothing shared. A panic in a Handler means a broken invariant.
func (c *connection) decode(frame []byte) (req Request, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: decoding request %d panicked: %v", protocol.ErrMalformed, keyOf(frame), p)
		}
	}()
	req.Listener, req.Host, req.Flush = c.listener, c.host, c.in.beforeWait
	req.Header, req.Body, err = c.server.table.Decode(frame)
	if errors.Is(err, protocol.ErrVersion) && req.Header.Key == kmsg.ApiVersions.Int16() {
		// The answer tells the client which version to try instead.
		req.Body, err = kmsg.NewPtrApiVersionsRequest(), nil
	}
	return req, err
}

// poll carries out a request that may wait for long, and can be abandoned. The
// wait ends when the server closes or the client goes away.
func (c *connection) poll(req Request) (Answer, error) {
	ctx, cancel := context.WithCancel(c.reading)
	watched := make(chan struct{})
	watcher := time.AfterFunc(hangUpDelay, func() {
		defer close(watched)
		if c.in.awaitHangUp(ctx) {
			cancel()
		}
	})
	answer, err := c.handler.Handle(ctx, req)
	cancel()
	if !watcher.Stop() {
		c.in.interrupt()
		<-watched
	}
	return answer, err
}

// report counts and logs the end of a connection, if it is Firn that ends it.
func (c *connection) report(err error) {
	if errors.Is(err, context.Canceled) {
		err = context.Cause(c.reading)
	}
	reason, ok := reasonFor(err)
	if !ok {
		return
	}
	c.server.counters.dropped[reason].Add(1)
	if reason != dropIdle {
		c.server.dropLog.Do(func() {
			c.server.logger.Warn("dropped a connection", "client", c.conn.RemoteAddr(), "listener", c.listener, "error", err)
		})
	}
}
