package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// inFlight is how many requests a producer may have unanswered, by default, in Kafka's client.
	inFlight = 5

	// These versions name topics, so no metadata is needed, and have flexible headers.
	produceVersion = 11
	fetchVersion   = 12

	sizeLen           = 4
	responseHeaderLen = 5 // a correlation id and no tags
	maxFrame          = 16 * mib
	readWindow        = 128 << 10
)

// A wire is either end of a connection that carries Kafka's frames.
type wire struct {
	net.Conn
	in    *bufio.Reader
	large []byte
}

func newWire(conn net.Conn) *wire {
	return &wire{Conn: conn, in: bufio.NewReaderSize(conn, readWindow)}
}

// dial returns a connection that ends with the scope.
func dial(t harness.T, addr string) *wire {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		t.Cleanup(func() { conn.Close() })
		context.AfterFunc(t.Context(), func() { conn.Close() })
		err = conn.SetDeadline(time.Now().Add(harness.Patience))
	}
	if err != nil {
		t.Fatalf("connect to %s: %v", addr, err)
	}
	return newWire(conn)
}

// next returns the next frame, without its size. It is valid until the next call.
func (w *wire) next() ([]byte, error) {
	head, err := w.in.Peek(sizeLen)
	if err != nil {
		return nil, err
	}
	total := sizeLen + int(binary.BigEndian.Uint32(head))
	if total < sizeLen+responseHeaderLen || total > maxFrame {
		return nil, fmt.Errorf("a frame claims %d bytes", total-sizeLen)
	}
	if total > readWindow {
		w.large = slices.Grow(w.large[:0], total)[:total]
		_, err = io.ReadFull(w.in, w.large)
		return w.large[sizeLen:], err
	}
	frame, err := w.in.Peek(total)
	if err != nil {
		return nil, err
	}
	_, err = w.in.Discard(total)
	return frame[sizeLen:], err
}

// hasFrame reports whether next would return without waiting.
func (w *wire) hasFrame() bool {
	buffered, _ := w.in.Peek(w.in.Buffered())
	return len(buffered) >= sizeLen && len(buffered)-sizeLen >= int(binary.BigEndian.Uint32(buffered))
}

// receive decodes the next frame into resp, which then shares its memory.
func (w *wire) receive(resp kmsg.Response) error {
	frame, err := w.next()
	if err != nil {
		return err
	}
	return resp.ReadFrom(frame[responseHeaderLen:])
}

// exchange sends a request and receives its answer.
func (w *wire) exchange(req kmsg.Request, resp kmsg.Response) error {
	if _, err := w.Write(encode(req)); err != nil {
		return err
	}
	return w.receive(resp)
}

// encode frames a request. Answers come in order, so all share a correlation id.
func encode(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, req, 0)
}
