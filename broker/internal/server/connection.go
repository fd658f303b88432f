package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

const (
	// itemBytes is about what an item of a request takes, decoded and answered.
	itemBytes = 256
	// pollBytes is about what a fetch takes for a partition, beyond that.
	pollBytes = 384
	// brokerItems is how many more a broker's request may list than a client's: several
	// for each partition that a broker can hold.
	brokerItems = 2 << 20
)

var errRefused = errors.New("refused a request")

// A connection carries out one client's requests, in order.
type connection struct {
	server   *Server
	conn     net.Conn // the socket
	tls      *tlsConn // on top of that; nil without TLS
	guard    *guard   // nil unless the listener is secured
	session  session
	memo     acl.Memo
	listener string
	host     string
	ip       netip.Addr
	handler  Handler
	in       frameReader
	out      outbox
	vigil    *vigil // left over from the last poll, or nil

	protected bool  // as its listener is
	unknown   bool  // it may yet turn out to be another broker's
	broker    bool  // it has; set under the door's lock
	refusal   error // why it has no place yet

	approached time.Time // when it came onto the porch; set under the door's lock

	used  atomic.Int64 // when it was accepted or last answered, since the server started
	asked atomic.Int64 // requests so far; it is busy until the outbox has answered as many

	held    holder
	holding int             // of that, for the request in hand
	hold    func(int) error // adds to both

	// reading ends when the server closes or a write fails, and working when the
	// server gives up on the requests in hand. An eviction ends both.
	reading, working         context.Context
	stopReading, stopWorking context.CancelCauseFunc
}

func newConnection(s *Server, conn net.Conn, l listener, h Handler) *connection {
	c := &connection{server: s, conn: conn, guard: l.guard, listener: l.name, handler: h, protected: l.protected, unknown: l.brokers}
	switch {
	case l.guard == nil:
		c.session.principal = auth.Anonymous
	case l.guard.tls != nil:
		c.tls = newTLSConn(conn, l.guard.tls, handshakeBytes(l.guard.TLS))
		conn = c.tls
	}
	c.host, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	c.ip, _ = netip.ParseAddr(c.host)
	c.ip = plainIP(c.ip)
	c.touch(time.Now())
	c.reading, c.stopReading = context.WithCancelCause(s.serving)
	c.working, c.stopWorking = context.WithCancelCause(s.working)
	c.held = holder{ledger: s.clientsHold, evict: c.abort, beforeWait: c.out.flush}
	c.hold = func(bytes int) error {
		err := c.held.take(c.working, bytes)
		if err == nil {
			c.holding += bytes
		}
		return err
	}
	c.out = outbox{
		writer:   protocol.NewWriter(conn, s.network.WriteTimeout, &s.counters.traffic),
		counters: s.counters,
		held:     &c.held,
		broken:   c.stopReading,
		touch:    c.touch,
	}
	c.out.writer.Watch(c.stalled)
	c.in = frameReader{conn: conn, network: &s.network, table: s.table, budget: &s.budget, held: &c.held, beforeWait: c.out.flush}
	c.in.buf = c.in.head[:]
	return c
}

// begin takes up a connection that has been let in, or onto the porch.
func (c *connection) begin() {
	context.AfterFunc(c.reading, c.in.interrupt)
	// Nothing else ends a write to a client that has stopped reading.
	context.AfterFunc(c.working, c.close)

	switch err := c.sizeBuffers(); {
	case err != nil:
		c.end(err)
	case c.guard != nil:
		c.logIn()
	default:
		c.serve()
	}
}

// serve carries out the requests of a connection that has logged in, or need not.
func (c *connection) serve() {
	err := c.arrive()
	for err == nil {
		err = c.serveRequest()
	}
	c.in.dropWindow()
	c.end(err)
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
	if c.held.sated() {
		c.out.drain()
	}
	if err := c.reading.Err(); err != nil {
		return err
	}
	r, err := c.handleFrame()
	var pause time.Duration
	if t, ok := r.Answer.(Throttler); ok {
		pause = t.Throttle()
	}
	if c.send(r); pause > 0 {
		c.mute(pause)
	}
	return err
}

// send passes on what has been held for a request, with its reply. One that has no Answer
// gives it back.
func (c *connection) send(r reply) {
	r.bytes, c.holding = c.holding, 0
	if r.Answer == nil {
		c.held.give(r.bytes)
		return
	}
	c.out.add(c.working, r)
}

// mute holds a client to its quota. As in Kafka its answers go out at once, and tell it why
// nothing more is read for a while.
func (c *connection) mute(pause time.Duration) {
	until := time.Now().Add(pause)
	c.out.flush()
	c.in.rest()
	sleep(c.reading, time.Until(until))
}

// handleFrame reads and carries out one request. It holds the frame's memory
// through nothing that waits on a client, a replica or etcd, except for room in the ledger
// and the bounded check before a transaction's first append: a copy would escape the budget.
func (c *connection) handleFrame() (reply, error) {
	defer c.in.release()
	frame, err := c.in.next(c.reading)
	if err != nil {
		return reply{}, err
	}
	began := time.Now()
	c.asked.Add(1)
	key := kmsg.Key(keyOf(frame))
	renews := key == kmsg.SASLHandshake && c.session.renewable(began)
	if !renews && c.session.expired(began) {
		return reply{}, errExpired
	}
	if key != kmsg.Produce {
		if err := c.hold(len(frame)); err != nil {
			return reply{}, err
		}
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
		answer, err = c.poll(req, began)
	case kmsg.SASLHandshake, kmsg.SASLAuthenticate:
		if renews {
			return c.renew(received{req, began})
		}
		answer = outOfPlace(req)
	default:
		answer, err = c.handler.Handle(c.working, req)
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
	extra := 0
	if c.in.uncapped(keyOf(frame)) {
		extra = brokerItems
	}
	e, err := c.server.table.Open(frame, extra)
	req = Request{
		Header: e.Header, Listener: c.listener, Host: c.host, Principal: c.session.principal, Memo: &c.memo, Broker: c.broker,
		Size: len(frame), Partitions: e.Partitions, Hold: c.hold, Flush: c.in.beforeWait,
	}
	switch {
	case errors.Is(err, protocol.ErrVersion) && e.Key == kmsg.ApiVersions.Int16():
		// The answer tells the client which version to try instead.
		req.Body, err = kmsg.NewPtrApiVersionsRequest(), nil
	case err == nil && req.Principal == "" && e.Items > loginItems:
		err = limit.Shape.Exceeded(fmt.Errorf("%w: before its login it sent more than a few tagged fields", protocol.ErrMalformed))
	case err == nil:
		// A fetch takes all in one step, or a crowd of them would fill the ledger with halves.
		bytes := e.Items * itemBytes
		if e.Key == kmsg.Fetch.Int16() {
			bytes += e.Partitions * pollBytes
		}
		if err = c.hold(bytes); err == nil {
			req.Body, err = e.Decode()
		}
	}
	return req, err
}
