package security

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/firn/firn/integration/internal/harness"
)

// plainUsers gives a listener the PLAIN users admin, which brokers log in as, and reader.
func plainUsers(listener string) harness.Settings {
	return harness.Settings{
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name." + strings.ToLower(listener) + ".plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`username="admin" password="admin-secret" user_admin="admin-secret" user_reader="reader-secret";`,
	}
}

func byPlain(user string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: user + "-secret"}.AsMechanism())
}

func plainToken(user, password string) []byte { return []byte("\x00" + user + "\x00" + password) }

func awaitLogged(t *testing.T, b *harness.Broker, phrases ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("a line of the log has %q", phrases), func() error {
		for line := range strings.Lines(b.Log()) {
			if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(line, phrase) }) {
				return nil
			}
		}
		return errors.New("none has")
	})
}

// A visitor is a bare connection, which may break any rule of the login. Each of its steps
// returns what came of it, in words.
type visitor struct {
	net.Conn
	t *testing.T
}

func visit(t *testing.T, addr string) visitor {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return visitor{conn, t}
}

// exchange sends bytes, and returns the next frame, or false if the server hangs up first.
func (v visitor) exchange(sent []byte) ([]byte, bool) {
	v.t.Helper()
	_ = v.SetDeadline(time.Now().Add(harness.Patience))
	_, _ = v.Write(sent) // It may have hung up already.
	var frame []byte
	var size uint32
	err := binary.Read(v, binary.BigEndian, &size)
	if err == nil {
		frame = make([]byte, min(size, 1<<20))
		_, err = io.ReadFull(v, frame)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		v.t.Fatal("the server neither answers nor hangs up")
	}
	return frame, err == nil
}

func framed(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("visitor")).AppendRequest(nil, req, 1)
}

// ask returns nil if the server hangs up.
func (v visitor) ask(req kmsg.Request) kmsg.Response {
	v.t.Helper()
	frame, ok := v.exchange(framed(req))
	if !ok {
		return nil
	}
	resp, body := req.ResponseKind(), frame[4:]
	if resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	harness.Check(v.t, resp.ReadFrom(body))
	return resp
}

func (v visitor) tell(req kmsg.Request) string {
	v.t.Helper()
	name := func(code int16) string {
		if err := kerr.TypedErrorForCode(code); err != nil {
			return err.Message
		}
		return "ok"
	}
	switch resp := v.ask(req).(type) {
	case nil:
		return "closed"
	case *kmsg.ApiVersionsResponse:
		return name(resp.ErrorCode)
	case *kmsg.SASLHandshakeResponse:
		return fmt.Sprint(name(resp.ErrorCode), " ", slices.Sorted(slices.Values(resp.SupportedMechanisms)))
	case *kmsg.SASLAuthenticateResponse:
		if resp.ErrorCode != 0 {
			return name(resp.ErrorCode) + ": " + *resp.ErrorMessage
		}
		return fmt.Sprintf("ok for %d ms", resp.SessionLifetimeMillis)
	}
	return "answered"
}

func (v visitor) versions() string { return v.tell(new(kmsg.ApiVersionsRequest)) }
func (v visitor) metadata() string { return v.tell(&kmsg.MetadataRequest{Version: 4}) }

func (v visitor) handshake(version int16, mechanism string) string {
	return v.tell(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})
}

func (v visitor) authenticate(token []byte) string {
	return v.tell(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token})
}

func (v visitor) logIn(user string) string {
	v.handshake(1, "PLAIN")
	return v.authenticate(plainToken(user, user+"-secret"))
}

func (v visitor) bareToken(token []byte) string { return v.raw(kbin.AppendBytes(nil, token)) }

func (v visitor) raw(sent []byte) string {
	if frame, ok := v.exchange(sent); ok {
		return fmt.Sprintf("%d bytes", len(frame))
	}
	return "closed"
}

// expect holds the outcomes of some steps to those in want, which has " | " between them.
func (v visitor) expect(want string, got ...string) {
	v.t.Helper()
	if got := strings.Join(got, " | "); got != want {
		v.t.Errorf("\n got: %s\nwant: %s", got, want)
	}
}
