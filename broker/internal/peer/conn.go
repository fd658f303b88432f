// Package peer is the client with which one broker calls another.
package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	dialTimeout = 3 * time.Second
	// window is the largest response that is decoded where it was read, unless the
	// connection is a Pool's.
	window = 128 << 10
	// credit is how much of a response is given memory before it arrives.
	credit = 4 << 20
	// headBytes is a response's size and correlation id.
	headBytes = 8
)

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Dialer says how to reach other brokers.
type Dialer struct {
	// Self is the calling broker's id.
	Self int32
	// Listener names the endpoint to use.
	Listener string
	// Timeout bounds one request and its response.
	Timeout time.Duration
	// ReceiveBuffer is -1 to leave the size to the kernel.
	ReceiveBuffer int
	// Credentials is nil if the listener has neither TLS nor SASL.
	Credentials *Credentials
}

// Conn carries one request at a time. After an error it must be closed.
type Conn struct {
	broker  int32
	socket  net.Conn // closing this never waits, as closing TLS may
	conn    net.Conn // the socket, or TLS on top of it
	in      *bufio.Reader
	timeout time.Duration
	unbind  func() bool

	credentials *Credentials
	renewAt     time.Time // zero if the session has no end

	formatter   *kmsg.RequestFormatter
	correlation int32
	out         []byte
	frame       *[]byte // holds the last response, if that did not fit in
}

// Dial connects to b, and logs in. The connection breaks when ctx ends.
func (d Dialer) Dial(ctx context.Context, b *meta.Broker) (*Conn, error) {
	return d.dial(ctx, ctx, b, window)
}

// dial gives up when ctx ends, and its connection lasts until life does.
func (d Dialer) dial(ctx, life context.Context, b *meta.Broker, window int) (*Conn, error) {
	endpoint, ok := b.Endpoints[d.Listener]
	if !ok {
		return nil, fmt.Errorf("broker %d has no listener named %s: give every broker the same inter.broker.listener.name", b.ID, d.Listener)
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port))))
	if err != nil {
		return nil, err
	}
	if tcp, ok := socket.(*net.TCPConn); ok && d.ReceiveBuffer > 0 {
		_ = tcp.SetReadBuffer(d.ReceiveBuffer) // A dead socket fails its first request too.
	}
	conn := d.Credentials.secure(socket, endpoint.Host)
	c := &Conn{
		broker: b.ID, socket: socket, conn: conn, in: bufio.NewReaderSize(conn, window), timeout: d.Timeout, credentials: d.Credentials,
		unbind:    context.AfterFunc(life, func() { socket.Close() }),
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(fmt.Sprint(clientIDPrefix, d.Self))),
	}
	if d.Credentials != nil {
		if err := c.logIn(ctx); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Do sends req and decodes its answer into resp, whose byte fields are valid
// until the next call. Ctx ends the wait only until the answer begins to arrive,
// so giving up on a long poll never wastes a transfer.
func (c *Conn) Do(ctx context.Context, req kmsg.Request, resp kmsg.Response) error {
	if err := c.renew(ctx); err != nil {
		return err
	}
	err := c.exchange(ctx, req, resp)
	if alerted(err) {
		c.complain(fmt.Errorf("%w; it must trust this broker's certificate", err))
	}
	return err
}

func (c *Conn) exchange(ctx context.Context, req kmsg.Request, resp kmsg.Response) error {
	c.release()
	c.correlation++
	c.out = c.formatter.AppendRequest(c.out[:0], req, c.correlation)
	if err := c.conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.out); err != nil {
		return err
	}

	unbind := context.AfterFunc(ctx, func() { c.socket.Close() })
	head, err := c.in.Peek(headBytes)
	if !unbind() {
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	// The id is checked before the size is believed.
	size, id := int(int32(binary.BigEndian.Uint32(head)))+4, int32(binary.BigEndian.Uint32(head[4:]))
	if id != c.correlation || size < headBytes {
		return fmt.Errorf("%s does not answer as a broker does", c.conn.RemoteAddr())
	}
	frame, err := c.read(size)
	if err != nil {
		return err
	}
	body := kbin.Reader{Src: frame[headBytes:]}
	if resp.SetVersion(req.GetVersion()); resp.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return resp.ReadFrom(body.Src)
}

func (c *Conn) read(size int) ([]byte, error) {
	if size <= c.in.Size() {
		frame, err := c.in.Peek(size)
		if err == nil {
			_, err = c.in.Discard(size)
		}
		return frame, err
	}
	c.frame = frames.Get().(*[]byte)
	frame := (*c.frame)[:0]
	defer func() { *c.frame = frame }()
	for got := 0; got < size; got = len(frame) {
		// A size that is wrong costs no more memory than the bytes that follow it.
		next := min(size, max(cap(frame), 2*got, credit))
		frame = slices.Grow(frame, next-got)[:next]
		if _, err := io.ReadFull(c.in, frame[got:]); err != nil {
			return nil, err
		}
	}
	return frame, nil
}

func (c *Conn) release() {
	if c.frame != nil {
		frames.Put(c.frame)
		c.frame = nil
	}
}

// Close ends the connection, and with it the last response.
func (c *Conn) Close() {
	c.unbind()
	c.socket.Close()
	c.release()
}
