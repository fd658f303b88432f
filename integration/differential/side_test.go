package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// A side is the cluster of Firn or that of Kafka, spoken to over bare
// connections: unlike a client it sends just what it is told, and retries nothing.
type side struct {
	aliases
	name   string
	addrs  map[int32]string // by broker id
	idle   map[int32][]net.Conn
	oldest map[kmsg.Key]int16 // the first version that it takes
}

func newSide(name string) *side {
	return &side{
		aliases: newAliases(), name: name,
		addrs: map[int32]string{}, idle: map[int32][]net.Conn{}, oldest: map[kmsg.Key]int16{},
	}
}

func (s *side) close() {
	for _, conns := range s.idle {
		for _, conn := range conns {
			conn.Close()
		}
	}
}

// A call is a request on its way. It has its connection to itself, since a
// coordinator may hold the answer back until other requests have come.
type call struct {
	side   *side
	broker int32
	conn   net.Conn

	done chan struct{} // closed once the rest is set
	resp kmsg.Response // nil if the broker hung up
	err  error
}

func (s *side) post(broker int32, client string, req kmsg.Request) *call {
	c := &call{side: s, broker: broker, done: make(chan struct{})}
	if idle := s.idle[broker]; len(idle) > 0 {
		c.conn, s.idle[broker] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	go func() {
		defer close(c.done)
		if c.conn == nil {
			c.conn, c.err = net.Dial("tcp", s.addrs[broker])
			if c.err == nil && broker == guestDoor {
				c.err = logInAsGuest(c.conn)
			}
		}
		if c.err == nil {
			c.resp, c.err = roundTrip(c.conn, client, req)
		}
	}()
	return c
}

func (c *call) answered() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// wait returns the answer, or nil if the broker hung up. Call it once.
func (c *call) wait() (kmsg.Response, error) {
	<-c.done
	if c.resp != nil {
		c.side.idle[c.broker] = append(c.side.idle[c.broker], c.conn)
	} else if c.conn != nil {
		c.conn.Close()
	}
	return c.resp, c.err
}

// query asks a broker, in its own terms, what the test needs to know.
func query[Resp kmsg.Response](s *side, broker int32, req kmsg.Request) (Resp, error) {
	got, err := s.post(broker, "test", req).wait()
	resp, ok := got.(Resp)
	if err == nil && !ok {
		err = fmt.Errorf("%s's broker %d hung up on %s", s.name, broker, kmsg.NameForKey(req.Key()))
	}
	return resp, err
}

func roundTrip(conn net.Conn, client string, req kmsg.Request) (kmsg.Response, error) {
	const correlationID = 7
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID(client))
	frames, resp := format.AppendRequest(nil, req, correlationID), req.ResponseKind()
	produce, _ := req.(*kmsg.ProduceRequest)
	silent := produce != nil && produce.Acks == 0
	if silent { // The answer to a second request shows that the connection lives.
		frames = append(frames, format.AppendRequest(nil, new(kmsg.ApiVersionsRequest), correlationID)...)
	}
	frame, err := sendAndReceive(conn, frames)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errors.New("the broker neither answers nor hangs up")
	case err != nil:
		return nil, nil
	case binary.BigEndian.Uint32(frame) != correlationID:
		return nil, errors.New("the answer is to another request")
	case silent:
		return resp, nil
	case resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16():
		return resp, resp.ReadFrom(frame[5:]) // after an empty list of tags
	default:
		return resp, resp.ReadFrom(frame[4:])
	}
}

func sendAndReceive(conn net.Conn, frames []byte) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(frames); err != nil {
		return nil, err
	}
	var size [4]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(conn, frame)
	return frame, err
}
