package storeproxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// forward passes a request to the store and its answer back. The proxy speaks
// HTTP to the store by hand, since a Transport would copy every byte of a
// download through memory. A store that is down shows as a closed connection.
func (p *Proxy) forward(x *exchange) {
	conn, err := p.upstream.take()
	if err != nil {
		hangUp()
	}
	reusable := false
	defer func() { p.upstream.give(conn, reusable) }()

	resp, err := conn.roundTrip(x.r, x.link) //nolint:bodyclose // the body is the connection
	if err != nil {
		hangUp()
	}
	short, spoilt := false, false
	for _, rule := range x.rules {
		if rule.fault.After != nil {
			answered := x.seen
			answered.Status = resp.StatusCode
			rule.fault.After(answered)
		}
		if rule.fault.LoseAnswer {
			hangUp()
		}
		short, spoilt = short || rule.fault.ShortBody, spoilt || rule.fault.SpoilBody
	}

	head, length, err := conn.bodyStart(resp)
	if err != nil {
		hangUp()
	}
	if spoilt {
		rest := make([]byte, length-int64(len(head)))
		if _, err := io.ReadFull(conn.socket, rest); err != nil {
			hangUp()
		}
		head = append(head, rest...)
		spoil(head)
	}
	maps.Copy(x.w.Header(), resp.Header)
	if resp.ContentLength < 0 {
		x.w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	}
	x.w.WriteHeader(resp.StatusCode)
	x.seen.Status = resp.StatusCode
	if short {
		length /= 2
	}
	head = head[:min(int64(len(head)), length)]
	_, _ = x.w.Write(head) // A failure shows in the flush.
	if http.NewResponseController(x.w).Flush() != nil {
		hangUp()
	}
	pace := pacer{rate: x.link.BytesPerSecond}
	rest, err := pace.copy(x.w, conn.socket, length-int64(len(head)))
	x.seen.Returned = int64(len(head)) + rest
	if err != nil || short {
		hangUp()
	}
	reusable = !resp.Close && !conn.broken
}

// storeConn is a connection to the store.
type storeConn struct {
	socket net.Conn
	reader *bufio.Reader
	broken bool      // a request was not sent whole
	idle   time.Time // since when
}

func (c *storeConn) roundTrip(r *http.Request, link Link) (*http.Response, error) {
	if r.ContentLength < 0 {
		return nil, errors.New("S3 takes no body of unknown length")
	}
	var head bytes.Buffer
	fmt.Fprintf(&head, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Host)
	_ = r.Header.Write(&head) // A buffer takes everything.
	head.WriteString("\r\n")
	if _, err := c.socket.Write(head.Bytes()); err != nil {
		return nil, err
	}
	pace := pacer{rate: link.BytesPerSecond}
	if _, err := pace.copy(c.socket, r.Body, r.ContentLength); err != nil {
		// The store may have refused the request without reading it. If the
		// client broke off instead, the store must not wait for the rest.
		c.broken = true
		_ = c.socket.(*net.TCPConn).CloseWrite()
	}
	for {
		resp, err := http.ReadResponse(c.reader, r)
		if err != nil || resp.StatusCode != http.StatusContinue {
			return resp, err
		}
	}
}

// bodyStart returns an answer's length, and as much of its body as has been
// read from the socket.
func (c *storeConn) bodyStart(resp *http.Response) (head []byte, length int64, err error) {
	switch {
	case resp.Body == http.NoBody:
		return nil, 0, nil
	case resp.ContentLength < 0: // only documents come chunked
		head, err = io.ReadAll(resp.Body)
		return head, int64(len(head)), err
	}
	head = make([]byte, c.reader.Buffered())
	_, err = io.ReadFull(c.reader, head)
	return head, resp.ContentLength, err
}

// maxIdle is well below the time after which a store closes an idle connection.
const maxIdle = 10 * time.Second

// upstream is the pool of connections to the store.
type upstream struct {
	addr string

	mu     sync.Mutex
	closed bool
	idle   []*storeConn
	open   map[*storeConn]bool // idle or in use
}

func (u *upstream) take() (*storeConn, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return nil, net.ErrClosed
	}
	for len(u.idle) > 0 {
		conn := u.idle[len(u.idle)-1]
		u.idle = u.idle[:len(u.idle)-1]
		if time.Since(conn.idle) < maxIdle {
			return conn, nil
		}
		u.drop(conn)
	}
	socket, err := net.Dial("tcp", u.addr) // Loopback answers at once.
	if err != nil {
		return nil, err
	}
	conn := &storeConn{socket: socket, reader: bufio.NewReader(socket)}
	if u.open == nil {
		u.open = make(map[*storeConn]bool)
	}
	u.open[conn] = true
	return conn, nil
}

func (u *upstream) give(conn *storeConn, reusable bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if reusable {
		conn.idle = time.Now()
		u.idle = append(u.idle, conn)
	} else {
		u.drop(conn)
	}
}

func (u *upstream) drop(conn *storeConn) {
	conn.socket.Close()
	delete(u.open, conn)
}

func (u *upstream) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	for conn := range u.open {
		u.drop(conn)
	}
}
