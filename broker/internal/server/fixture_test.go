package server

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A script is a Handler whose requests say what it is to do.
//
// A produce is answered with the checksum of its records as the base offset:
// at once, or for the topic "pending" when replicated is closed. The topic
// "refused" is an error, "silent" gets no answer, and "throttled" earns a pause. A fetch or a
// join waits for its context. Metadata takes a second, and ListOffsets two. A heartbeat is
// answered with as many bytes as its generation says, and holds twice that.
type script struct {
	replicated chan struct{}
	produces   atomic.Int32
	others     atomic.Int32
	polling    atomic.Int32
}

func (s *script) Handle(ctx context.Context, req Request) (Answer, error) {
	a := &scripted{resp: req.Body.ResponseKind()}
	switch body := req.Body.(type) {
	case *kmsg.ProduceRequest:
		s.produces.Add(1)
		sum := crc32.ChecksumIEEE(body.Topics[0].Partitions[0].Records)
		a.resp.(*kmsg.ProduceResponse).Topics = []kmsg.ProduceResponseTopic{
			{Partitions: []kmsg.ProduceResponseTopicPartition{{BaseOffset: int64(sum)}}},
		}
		switch body.Topics[0].Topic {
		case "pending":
			a.until = s.replicated
		case "silent":
			a.resp = nil
		case "throttled":
			a.pause = scriptedPause
		case "refused":
			return nil, errors.New("as asked")
		}
	case *kmsg.HeartbeatRequest:
		for range 2 {
			if err := req.Hold(int(body.Generation)); err != nil {
				return nil, err
			}
		}
		a.resp = &kmsg.SyncGroupResponse{MemberAssignment: make([]byte, body.Generation)}
	case *kmsg.FetchRequest, *kmsg.JoinGroupRequest:
		if fetch, ok := body.(*kmsg.FetchRequest); ok && fetch.MaxWaitMillis > 0 {
			a.failed = !sleep(ctx, time.Duration(fetch.MaxWaitMillis)*time.Millisecond)
			break
		}
		s.polling.Add(1)
		<-ctx.Done()
		s.polling.Add(-1)
	case *kmsg.ListOffsetsRequest:
		time.Sleep(2 * time.Second)
	case *kmsg.MetadataRequest:
		s.others.Add(1)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			a.failed = true
		}
	}
	return a, nil
}

// scriptedPause is longer than any timeout.
const scriptedPause = time.Hour

type scripted struct {
	pause  time.Duration
	resp   kmsg.Response
	until  chan struct{}
	failed bool
}

func (a *scripted) Pending() bool { return a.until != nil }
func (a *scripted) Failed() bool  { return a.failed }

func (a *scripted) Throttle() time.Duration { return a.pause }

func (a *scripted) Await(ctx context.Context) {
	select {
	case <-a.until:
	case <-ctx.Done():
		a.failed = true
	}
}

func (a *scripted) Send(w *protocol.Writer, to protocol.Header) error {
	if a.resp == nil {
		return nil
	}
	return w.Write(to, a.resp)
}

// brittleKey is a request whose decoder panics.
const brittleKey = 999

type brittle struct{ kmsg.MetadataRequest }

func (*brittle) ReadFrom([]byte) error { panic("a fault in a decoder") }

var testNetwork = config.Network{
	MaxRequestBytes: 16 << 20, MemoryBytes: 16 << 20, ResponseBytes: 4 << 20,
	IdleTimeout: 10 * time.Minute, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute,
}

type fixture struct {
	*Server
	*script
	t testing.TB
}

// newFixture returns a server with the given listeners, not yet served.
func newFixture(t testing.TB, listeners ...config.Listener) *fixture {
	table := protocol.NewTable(protocol.API{Key: brittleKey, New: func() kmsg.Request { return new(brittle) }})
	s, err := Listen(t.Context(), Config{
		Listeners: listeners, Network: testNetwork, Table: table, Descriptors: Descriptors{Connections: 1000, Lobby: 4},
		CacheStarved: func() bool { return false }, Refusals: limit.NewRefusals(slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return &fixture{Server: s, script: &script{replicated: make(chan struct{})}, t: t}
}

func (f *fixture) requestStats(key kmsg.Key) RequestStats {
	for _, r := range f.Stats().Requests {
		if r.Key == key.Int16() {
			return r
		}
	}
	f.t.Fatalf("no statistics for %s", key.Name())
	return RequestStats{}
}

// countingConn counts the calls that would be system calls.
type countingConn struct {
	net.Conn
	reads, writes atomic.Int32
}

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.reads.Add(1)
	}
	return n, err
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

// A client is the far end of a connection.
type client struct {
	net.Conn
	t      testing.TB
	served *connection
	calls  *countingConn
}

// connect serves a pipe, which unlike a socket lets synctest's clock run.
func (f *fixture) connect() *client { return f.connectTo(listener{name: "TEST"}) }

func (f *fixture) connectTo(l listener) *client {
	near, far := net.Pipe()
	c := &client{Conn: far, t: f.t, calls: &countingConn{Conn: near}}
	c.served = newConnection(f.Server, c.calls, l, f.script)
	f.welcome(c.served)
	f.t.Cleanup(func() { far.Close() })
	return c
}

// send writes the chunks one by one, in the background since a pipe has no
// buffer. What the server refuses to read is of no interest.
func (c *client) send(chunks ...[]byte) {
	go func() {
		for _, chunk := range chunks {
			_, _ = c.Write(chunk)
		}
	}()
}

// expect reads the response with the given correlation id, and returns its body.
func (c *client) expect(id int32) []byte {
	c.t.Helper()
	var head [8]byte
	if _, err := io.ReadFull(c, head[:]); err != nil {
		c.t.Fatalf("response %d: %v", id, err)
	}
	if got := int32(binary.BigEndian.Uint32(head[4:])); got != id {
		c.t.Fatalf("got response %d, want %d", got, id)
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	if _, err := io.ReadFull(c, body); err != nil {
		c.t.Fatalf("response %d: %v", id, err)
	}
	return body
}

func (c *client) expectClosed() {
	c.t.Helper()
	if rest, _ := io.ReadAll(c); len(rest) > 0 {
		c.t.Fatalf("got %d bytes before the connection closed", len(rest))
	}
}

const produceVersion = 7

func produceFrame(id int32, topic string, records []byte) []byte {
	return frame(id, &kmsg.ProduceRequest{Version: produceVersion, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}})
}

func fetchFrame(id int32) []byte    { return frame(id, &kmsg.FetchRequest{Version: 11}) }
func metadataFrame(id int32) []byte { return frame(id, &kmsg.MetadataRequest{Version: 4}) }

func frame(id int32, req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, id)
}
