package server

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

const (
	// helloBytes is all that a client may send in a TLS handshake: room for two hellos with
	// post-quantum keys. One that is asked for a certificate has chainBytes, for several large
	// ones. Left alone, crypto/tls would buffer a message of 256 KiB.
	helloBytes = 6 << 10
	chainBytes = 16 << 10
	// loginOverhead is generous for what TLS adds to a login's frame, and recordOverhead to a batch.
	loginOverhead  = 1 << 10
	recordOverhead = 4 << 10
	// batchBytes fits what a Writer writes between two flushes.
	batchBytes = protocol.MaxBuffered + recordOverhead
	// farewellTimeout bounds the sending of TLS's last alert.
	farewellTimeout = 100 * time.Millisecond

	unmetered = -1

	// A record begins with its type, a version and the length of its body.
	recordHeaderLen              = 5
	alertRecord, handshakeRecord = 21, 22
)

var (
	errOverfed = limit.LoginSize.Exceeded(fmt.Errorf(
		"before its login it sent a TLS handshake of over %d KiB (%d with ssl.client.auth), or a message of over sasl.server.max.receive.size", helloBytes>>10, chainBytes>>10))
	errChatty = errors.New("it has TLS answer more often than it reads")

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
	// credit is how much more may be read, or unmetered. It changes only in the first
	// login, when the reader is the only writer.
	credit int
	// Until that is over, no read goes past the end of a record.
	header  [recordHeaderLen]byte
	headed  int // bytes of the header so far
	bodyDue int
	begun   bool // a whole header has come
	// direct is set during the handshake, when there is one goroutine and no Flush.
	direct bool

	// The reader writes too, when TLS has something to answer. That goes out with the
	// next response.
	mu     sync.Mutex
	batch  *[batchBytes]byte // nil in a login, and while little is unsent
	unsent []byte
}

func handshakeBytes(cfg *certs.Config) int {
	if cfg.ClientAuth == certs.Requested || cfg.ClientAuth == certs.Required {
		return chainBytes
	}
	return helloBytes
}

func newTLSConn(conn net.Conn, config *tls.Config, credit int) *tlsConn {
	c := &tlsConn{wire: wire{Conn: conn, credit: credit, direct: true}}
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

func (w *wire) Read(p []byte) (n int, err error) {
	switch {
	case w.credit == unmetered:
		return w.Conn.Read(p)
	case w.bodyDue > 0:
		n, err = w.Conn.Read(p[:min(len(p), w.bodyDue)])
		w.bodyDue -= n
		return n, err
	}
	n, err = w.Conn.Read(p[:min(len(p), recordHeaderLen-w.headed)])
	if w.headed += copy(w.header[w.headed:], p[:n]); w.headed == recordHeaderLen && !w.payForRecord() {
		return 0, errOverfed
	}
	return n, err
}

// payForRecord charges for all that a header claims, since TLS allocates that at once.
// A client that begins with no record at all is left for TLS to refuse, which says so.
func (w *wire) payForRecord() bool {
	w.headed, w.bodyDue = 0, int(binary.BigEndian.Uint16(w.header[3:]))
	cost := recordHeaderLen + w.bodyDue
	ok := cost <= w.credit || !w.begun && w.header[0] != alertRecord && w.header[0] != handshakeRecord
	w.credit, w.begun = max(w.credit-cost, 0), true
	return ok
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
