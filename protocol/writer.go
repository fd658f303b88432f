package protocol

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
)

const (
	// maxGathered is how many bytes of responses may wait for a Flush.
	maxGathered = 64 << 10

	// minSendfile is the shortest range worth system calls of its own. Shorter ones are copied,
	// and many of them share one writev.
	minSendfile = 16 << 10

	scratchBytes = 256 << 10

	// MaxBuffered is the most that a Writer gives a BufferedConn between two flushes. It has
	// room for a full scratch and the few pieces around that, which so make one system call.
	MaxBuffered = scratchBytes + 8<<10
	// pieceOverhead is counted against that for each write, which TLS makes a record of its own.
	pieceOverhead = 64
)

// A BufferedConn is a connection whose Write only fills a buffer, as it may in order to encrypt.
type BufferedConn interface {
	net.Conn
	// Flush sends the buffer, under the write deadline. After a timeout it can be called again.
	Flush() (sent int, err error)
	// Buffered returns the memory that the buffer takes.
	Buffered() int
}

// Traffic counts bytes of records by their way to the socket. Writers may share one.
type Traffic struct {
	Sendfile atomic.Int64 // from a file, inside the kernel
	Copy     atomic.Int64 // from a file, through a buffer
	Memory   atomic.Int64 // from memory that held them already
}

// Writer sends responses on one connection, in the order in which they are written. It is not safe
// for concurrent use. After an error the stream may end inside a frame, so every later call fails
// too, and the connection must be closed.
type Writer struct {
	conn    net.Conn
	socket  *socket      // nil unless conn is plain TCP
	buffer  BufferedConn // nil unless conn is one
	timeout time.Duration
	traffic *Traffic
	stalled func(Stall) error // nil unless someone watches
	out     *outbox           // nil when nothing waits
	pace    pace              // of the flush under way
	err     error
}

// NewWriter returns a Writer that gives conn the timeout to take each flush, so that a client that
// stops reading cannot hold spans for good. Only a *net.TCPConn itself gets sendfile.
func NewWriter(conn net.Conn, timeout time.Duration, traffic *Traffic) *Writer {
	buffer, _ := conn.(BufferedConn)
	return &Writer{conn: conn, socket: socketOf(conn), buffer: buffer, timeout: timeout, traffic: traffic}
}

// Write encodes the answer to the request with header h, in the version that resp has. It goes out
// with the next Flush, or sooner if much is waiting.
func (w *Writer) Write(h Header, resp kmsg.Response) error {
	if w.err != nil {
		return w.err
	}
	out := w.outbox()
	// A client reads ApiVersions before it knows what we speak, so that header never changes.
	start := out.begin(h.CorrelationID, resp.IsFlexible() && h.Key != kmsg.ApiVersions.Int16())
	if out.buf = resp.AppendTo(out.buf); out.buf == nil {
		w.err = fmt.Errorf("the answer to %s has a field too long to encode", describe(h.Key))
		return w.err
	}
	if w.err = out.end(start); w.err == nil && len(out.buf) < maxGathered {
		return nil
	}
	return w.Flush()
}

// WriteToken is Write for a bare SASL token, as they go after version 0 of SaslHandshake.
func (w *Writer) WriteToken(token []byte) error {
	if w.err == nil {
		out := w.outbox()
		out.buf = kbin.AppendBytes(out.buf, token)
	}
	return w.err
}

// WriteFetch sends whatever is waiting and then resp, and releases resp whatever happens.
func (w *Writer) WriteFetch(h Header, resp *FetchResponse) error {
	defer resp.Release()
	if w.err != nil {
		return w.err
	}
	e := fetchEncoder{outbox: w.outbox(), version: h.Version}
	start := e.begin(h.CorrelationID, e.flexible())
	e.response(resp)
	w.err = e.end(start)
	return w.Flush()
}

// Flush sends whatever is waiting.
func (w *Writer) Flush() error {
	if w.out == nil {
		return w.err
	}
	if w.err == nil {
		w.err = w.send()
	}
	w.out.recycle()
	w.out = nil
	return w.err
}

func (w *Writer) outbox() *outbox {
	if w.out == nil {
		w.out = outboxes.Get().(*outbox)
	}
	return w.out
}

func (w *Writer) send() error {
	if err := w.begin(); err != nil {
		return err
	}
	sent := 0
	for _, s := range w.out.splices {
		w.gather(w.out.buf[sent:s.at])
		sent = s.at
		if err := w.sendSpan(s.span); err != nil {
			return err
		}
	}
	w.gather(w.out.buf[sent:])
	return w.drain()
}

func (w *Writer) sendSpan(span record.Span) error {
	file, pos := span.File()
	n := span.Len()
	if file == nil {
		for _, chunk := range span.Chunks() {
			w.gather(chunk)
		}
		w.traffic.Memory.Add(int64(n))
		return nil
	}
	if raw, ok := file.(syscall.Conn); ok && w.socket != nil && n >= minSendfile {
		sent, err := w.sendFile(raw, pos, n)
		if !errors.Is(err, errNoSendfile) {
			return err
		}
		pos, n = pos+int64(sent), n-sent
	}
	return w.copyFile(file, pos, n)
}

func (w *Writer) sendFile(file syscall.Conn, pos int64, n int) (sent int, err error) {
	// The header goes in a packet of its own. TCP_CORK would save that packet,
	// and under BBR's pacing cost a third of a consumer's throughput.
	if err := w.drain(); err != nil {
		return 0, err
	}
	for sent < n && err == nil {
		step, failed := w.socket.sendFile(file, pos+int64(sent), n-sent)
		w.traffic.Sendfile.Add(int64(step))
		sent, err = sent+step, w.resume(step, failed)
	}
	return sent, err
}

func (w *Writer) copyFile(file io.ReaderAt, pos int64, n int) error {
	out := w.out
	for n > 0 {
		if len(out.scratch) == scratchBytes {
			if err := w.drain(); err != nil {
				return err
			}
		}
		out.borrowScratch()
		used, step := len(out.scratch), min(n, scratchBytes-len(out.scratch))
		out.scratch = out.scratch[:used+step]
		if got, err := file.ReadAt(out.scratch[used:], pos); got < step {
			return fmt.Errorf("read %d bytes of records at position %d: %w", step, pos, err)
		}
		w.gather(out.scratch[used:])
		w.traffic.Copy.Add(int64(step))
		pos, n = pos+int64(step), n-step
	}
	return nil
}

// gather queues p, which must not change before the next drain.
func (w *Writer) gather(p []byte) {
	if len(p) > 0 {
		w.out.vector = append(w.out.vector, p)
	}
}

// drain writes all that was gathered, by writev where the connection has it.
func (w *Writer) drain() (err error) {
	out := w.out
	all := out.vector
	if w.buffer != nil {
		out.vector, err = nil, w.writeBuffered(all)
	}
	for len(out.vector) > 0 && err == nil {
		step, failed := out.vector.WriteTo(w.conn) // consumes the slice that it is called on
		err = w.resume(int(step), failed)
	}
	clear(all)
	out.vector = all[:0]
	out.returnScratch()
	return err
}

// writeBuffered stands in for writev: any number of pieces share a system call.
func (w *Writer) writeBuffered(pieces net.Buffers) error {
	room := MaxBuffered
	for _, p := range pieces {
		for len(p) > 0 {
			n, err := w.buffer.Write(p[:min(len(p), room)])
			if p, room = p[n:], room-n-pieceOverhead; err == nil && room <= 0 {
				room, err = MaxBuffered, w.flushBuffer()
			}
			if err != nil {
				return err
			}
		}
	}
	return w.flushBuffer()
}

func (w *Writer) flushBuffer() error {
	for {
		sent, failed := w.buffer.Flush()
		if err := w.resume(sent, failed); err != nil || failed == nil {
			return err
		}
	}
}
