package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

const (
	// handshakeBytes is all that a client may send in a TLS handshake: room for a chain of
	// several large certificates. Left alone, crypto/tls would buffer a message of 256 KiB.
	handshakeBytes = 16 << 10
	// recordOverhead is generous for what TLS adds to a login's frame, or to a batch.
	recordOverhead = 4 << 10
	// batchBytes fits what a Writer writes between two flushes.
	batchBytes = protocol.MaxBuffered + recordOverhead
	// farewellTimeout bounds the sending of TLS's last alert.
	farewellTimeout = 100 * time.Millisecond

	unmetered = -1
)

var (
	errOverfed = limit.LoginSize.Exceeded(fmt.Errorf("before its login it sent a TLS handshake of over %d KiB, or a message of over sasl.server.max.receive.size", handshakeBytes>>10))
	errChatty  = errors.New("it has TLS answer more often than it reads")

	batches = sync.Pool{New: func() any { return new([batchBytes]byte) }}

	// plainRefusal is the alert that Kafka sends a client that speaks no TLS. Clients know
	// these bytes, and tell their users what to set.
	plainRefusal = []byte{21, 3, 3, 0, 2, 2, 80}
)

// A tlsConn is a [protocol.BufferedConn]. A tls.Conn makes a system call for each record
// of 16 KiB, and is broken for good by a write that times out. So here it writes to memory,
// and Flush sends many records at once. Its reads do survive a timeout.
type tlsConn struct {
	*tls.Conn
	wire wire
}

// A wire is the connection below TLS.
type wire struct {
	net.Conn
	// credit is how much more may be read, or unmetered. It changes only in a login, when
	// the reader is the only writer.
	credit int
	// direct is set during the handshake, when there is one goroutine and no Flush.
	direct bool

	// The reader writes too, when TLS has something to answer. That goes out with the
	// next response.
	mu     sync.Mutex
	batch  *[batchBytes]byte // nil in a login, and while little is unsent
	unsent []byte
}

func newTLSConn(conn net.Conn, config *tls.Config) *tlsConn {
	c := &tlsConn{wire: wire{Conn: conn, credit: handshakeBytes, direct: true}}
	c.Conn = tls.Server(&c.wire, config)
	return c
}

func (c *tlsConn) handshake() error {
	err := c.Handshake()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = c.wire.Write(plainRefusal) // The connection ends either way.
	}
	c.wire.direct = false
	return err
}

// meter sets how much may be read from now on. It does nothing on a nil tlsConn.
func (c *tlsConn) meter(credit int) {
	if c != nil {
		c.wire.credit = credit
	}
}

func (w *wire) Read(p []byte) (int, error) {
	switch w.credit {
	case unmetered:
		return w.Conn.Read(p)
	case 0:
		return 0, errOverfed
	}
	n, err := w.Conn.Read(p[:min(len(p), w.credit)])
	w.credit -= n
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	if w.direct {
		return w.Conn.Write(p)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unsent) > 2*batchBytes {
		return 0, errChatty
	}
	// A stranger can have TLS answer it, and must get no more memory than it has sent bytes.
	if w.batch == nil && w.credit == unmetered && len(w.unsent)+len(p) > recordOverhead {
		w.batch = batches.Get().(*[batchBytes]byte)
		w.unsent = append(w.batch[:0], w.unsent...)
	}
	w.unsent = append(w.unsent, p...)
	return len(p), nil
}

// Buffered implements [protocol.BufferedConn].
func (c *tlsConn) Buffered() int {
	w := &c.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.batch != nil {
		return batchBytes
	}
	return cap(w.unsent)
}

// Flush implements [protocol.BufferedConn]. It holds no lock while it waits, or a client
// that does not read would stop the reader too.
func (c *tlsConn) Flush() (sent int, err error) {
	w := &c.wire
	w.mu.Lock()
	unsent := w.unsent
	w.mu.Unlock()
	if len(unsent) > 0 {
		sent, err = w.Conn.Write(unsent)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsent = w.unsent[sent:]; len(w.unsent) == 0 {
		if w.batch != nil {
			batches.Put(w.batch)
		}
		w.batch, w.unsent = nil, nil
	}
	return sent, err
}

// farewell tells a client that still reads that the end is meant. No Writer may be in use.
func (c *tlsConn) farewell() {
	_ = c.CloseWrite() // which fails if the handshake has, and then an alert has gone already
	if c.SetWriteDeadline(time.Now().Add(farewellTimeout)) == nil {
		_, _ = c.Flush()
	}
}
