package peer

import (
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// serveTwice answers two heartbeats with a code, and hangs up.
func serveTwice(conn net.Conn, code int32) {
	defer conn.Close()
	for range 2 {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		_, _ = conn.Write(append(append([]byte{0, 0, 0, 6}, frame[4:8]...), 0, byte(code)))
	}
}

func TestAPoolKeepsAConnectionUntilItOrItsBrokerIsGone(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	var accepted atomic.Int32
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go serveTwice(conn, accepted.Add(1))
		}
	}()
	p := NewPool(Dialer{Listener: "PEERS", Timeout: time.Minute})
	defer p.Close()
	at := map[string]meta.Endpoint{"PEERS": {Host: "127.0.0.1", Port: int32(l.Addr().(*net.TCPAddr).Port)}}
	for i, c := range []struct {
		start      int64
		connection int16
	}{{1, 1}, {1, 1}, {1, 2}, {2, 3}, {2, 3}} {
		var resp kmsg.HeartbeatResponse
		err := p.Do(t.Context(), &meta.Broker{ID: 2, Start: c.start, Endpoints: at}, &kmsg.HeartbeatRequest{}, &resp)
		if err != nil || resp.ErrorCode != c.connection {
			t.Fatalf("request %d went on connection %d, want %d: %v", i, resp.ErrorCode, c.connection, err)
		}
	}
}
