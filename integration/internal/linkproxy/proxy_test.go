package linkproxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/linkproxy"
)

func TestACutOfAnyLinkHoldsTheBytesAndClosesThatCrossItUntilItHeals(t *testing.T) {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Check(t, err)
	defer listener.Close()
	links, addr := []*linkproxy.Link{{}, {}}, harness.FreeAddr(t)
	var oneWay linkproxy.Link
	proxy, err := linkproxy.Start(addr, listener.Addr().String(), func(opening io.Reader) (linkproxy.Path, error) {
		_, err := opening.Read(make([]byte, 2))
		return linkproxy.Path{Forth: links, Back: append(links, &oneWay)}, err
	})
	harness.Check(t, err)
	defer proxy.Close()

	send := func(conn net.Conn, text string) {
		t.Helper()
		_, err := io.WriteString(conn, text)
		harness.Check(t, err)
	}
	expect := func(conn net.Conn, wait time.Duration, want string, wantErr error) {
		t.Helper()
		harness.Check(t, conn.SetReadDeadline(time.Now().Add(wait)))
		got := make([]byte, max(1, len(want)))
		if n, err := io.ReadFull(conn, got); string(got[:n]) != want || !errors.Is(err, wantErr) {
			t.Fatalf("read %q, %v; want %q, %v", got[:n], err, want, wantErr)
		}
	}
	const moment = 20 * time.Millisecond

	caller, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	defer caller.Close()
	send(caller, "hello")
	server, err := listener.Accept()
	harness.Check(t, err)
	expect(server, harness.Patience, "hello", nil)

	for _, link := range links {
		link.Cut()
		send(caller, "ping")
		send(server, "pong")
		expect(server, moment, "", os.ErrDeadlineExceeded)
		expect(caller, moment, "", os.ErrDeadlineExceeded)
		link.Heal()
		expect(server, harness.Patience, "ping", nil)
		expect(caller, harness.Patience, "pong", nil)
	}

	oneWay.Cut()
	send(server, "pong")
	send(caller, "ping")
	expect(server, harness.Patience, "ping", nil)
	expect(caller, moment, "", os.ErrDeadlineExceeded)
	harness.Eventually(t, "the link holds the answer", func() error {
		if !oneWay.Holds() || links[0].Holds() {
			return errors.New("it says otherwise")
		}
		return nil
	})
	oneWay.Heal()
	expect(caller, harness.Patience, "pong", nil)

	links[0].Cut()
	server.Close()
	expect(caller, moment, "", os.ErrDeadlineExceeded)
	links[0].Heal()
	expect(caller, harness.Patience, "", io.EOF)
}
