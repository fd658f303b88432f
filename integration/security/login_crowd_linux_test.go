package security

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// deaf is a connection on which a TLS client gets no further than its hello.
type deaf struct{ net.Conn }

func (deaf) Read([]byte) (int, error) { return 0, os.ErrDeadlineExceeded }

// loginLimits are what a stranger may send, and the KiB that it may then hold: between the steps
// of a login in the clear, inside one, and at any point with TLS.
type loginLimits struct {
	frameBytes, helloBytes       int
	restingKiB, clearKiB, tlsKiB int
}

func TestAConnectionCostsLittleBeforeItsLogin(t *testing.T) {
	t.Parallel()
	t.Run("with passwords", func(t *testing.T) {
		t.Parallel()
		weighStrangers(t, loginLimits{2 << 10, 6 << 10, 11, 14, 52}, nil)
	})
	t.Run("with room for tokens and certificates", func(t *testing.T) {
		t.Parallel()
		weighStrangers(t, loginLimits{16 << 10, 16 << 10, 11, 32, 100},
			harness.Settings{"sasl.server.max.receive.size": "16384", "listener.name.sasl_ssl.ssl.client.auth": "requested"})
	})
}

// Memory is what the heap and the stacks hold after a collection, which a heap profile asks for.
func weighStrangers(t *testing.T, most loginLimits, settings harness.Settings) {
	t.Helper()
	ca := harness.NewAuthority(t)
	b := harness.NewBroker(t, plainUsers("SASL_PLAINTEXT"), plainUsers("SASL_SSL"), ca.Settings(ca.Issue("broker")), settings,
		harness.Settings{"http.pprof.enable": "true", "connection.authentication.timeout.ms": "600000"})
	inClear, secure := b.Listen("SASL_PLAINTEXT"), b.Listen("SASL_SSL")
	b.Start()
	config := ca.TLS(nil)
	config.ServerName = "localhost"
	memory := func() int {
		b.Get("/debug/pprof/heap?gc=1")
		b.Get("/debug/pprof/heap?gc=1") // The second empties the pools.
		return int(b.Metric("go_memstats_heap_alloc_bytes") + b.Metric("go_memstats_stack_inuse_bytes"))
	}
	awaitLoggingIn := func(want int) {
		harness.Eventually(t, "the crowd has come or gone", func() error {
			if got := int(b.Metric("firn_connections_logging_in")); got != want {
				return fmt.Errorf("%d are logging in, not %d", got, want)
			}
			return nil
		})
	}
	almostAFrame := func(v visitor) {
		v.handshake(1, "PLAIN")
		_, _ = v.Write(binary.BigEndian.AppendUint32(nil, uint32(most.frameBytes)))
		_, _ = v.Write(make([]byte, most.frameBytes-1))
	}
	record := func(kind byte, size int) []byte {
		return binary.BigEndian.AppendUint16([]byte{kind, 3, 3}, uint16(size))
	}
	// The largest record but a byte, of a hello that claims 64 KiB.
	almostAHello := slices.Concat(record(22, most.helloBytes-5), []byte{1, 0, 0xff, 0xff}, make([]byte, most.helloBytes-10))
	halfAHandshake := func(config *tls.Config) func(visitor) {
		return func(v visitor) { _ = tls.Client(deaf{v}, config).Handshake(); _, _ = v.Read(make([]byte, 1)) }
	}
	// A hello has some 1,600 bytes of its own. The server keeps all of it until the handshake ends.
	padded := config.Clone()
	padded.NextProtos = slices.Repeat([]string{strings.Repeat("x", 255)}, (most.helloBytes-1600)/256)

	crowd := harness.Size(100, 1500)
	for _, c := range []struct {
		name    string
		to      *harness.Endpoint
		mostKiB int
		act     func(visitor)
	}{
		{"silent", inClear, most.restingKiB, func(visitor) {}},
		{"a size alone", inClear, most.restingKiB, func(v visitor) { _, _ = v.Write(binary.BigEndian.AppendUint32(nil, uint32(most.frameBytes))) }},
		{"versions and a handshake", inClear, most.restingKiB, func(v visitor) { v.versions(); v.handshake(1, "PLAIN") }},
		{"the largest frame but a byte", inClear, most.clearKiB, almostAFrame},
		{"silent before TLS", secure, 20, func(visitor) {}},
		{"the largest hello but a byte", secure, most.tlsKiB, func(v visitor) { _, _ = v.Write(almostAHello) }},
		{"half a TLS handshake", secure, 36, halfAHandshake(config)},
		{"half the largest TLS handshake", secure, most.tlsKiB, halfAHandshake(padded)},
		{"TLS, versions and a handshake", secure, 20, func(v visitor) { v.Conn = tls.Client(v.Conn, config); v.versions(); v.handshake(1, "PLAIN") }},
		{"TLS and the largest frame", secure, most.tlsKiB, func(v visitor) { almostAFrame(visitor{tls.Client(v, config), t}) }},
	} {
		before, visitors := memory(), make([]visitor, crowd)
		for i := range visitors {
			visitors[i] = visit(t, c.to.Addr)
			c.act(visitors[i])
		}
		awaitLoggingIn(crowd)
		each := (memory() - before) / crowd
		t.Logf("%s: %.1f KiB each", c.name, float64(each)/1024)
		if each > c.mostKiB<<10 && !harness.Race() {
			t.Errorf("%s: that is more than %d KiB", c.name, c.mostKiB)
		}
		for _, v := range visitors {
			v.Close()
		}
		awaitLoggingIn(0)
	}

	// One byte more, and there is no wait for the timeout.
	v := visit(t, inClear.Addr)
	v.expect("closed", v.raw(binary.BigEndian.AppendUint32(nil, uint32(most.frameBytes+1))))
	v = visit(t, secure.Addr)
	v.expect("closed", v.raw(record(22, most.helloBytes-4)))
	for _, kind := range []byte{23, 24} { // data, and no kind at all
		v = visit(t, secure.Addr)
		harness.Check(t, tls.Client(v, config).Handshake())
		v.expect("closed", v.raw(record(kind, most.frameBytes+1<<10)))
	}
	v = visit(t, inClear.Addr)
	v.handshake(1, "PLAIN")
	largest := &kmsg.SASLAuthenticateRequest{Version: 1}
	largest.SASLAuthBytes = plainToken("reader", string(bytes.Repeat([]byte("x"), most.frameBytes+4-len(framed(largest))-len(plainToken("reader", "")))))
	v.expect("SASL_AUTHENTICATION_FAILED: Authentication failed: Invalid username or password", v.tell(largest))
	if got := b.Metric("firn_limit_refusals_total", `limit="sasl.server.max.receive.size"`); got != 4 {
		t.Errorf("%v connections were refused for their size", got)
	}
}

func TestACrowdThatNeverLogsInIsTimedOutAndDisplacesNobody(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	// The inter-broker listener of a broker that has several is the one that may displace.
	b := harness.NewBroker(t, plainUsers("SASL_SSL"), ca.Settings(ca.Issue("broker")),
		harness.Settings{"max.connections": "2", "inter.broker.listener.name": "SASL_SSL", "connection.authentication.timeout.ms": "500"})
	secure := b.Listen("SASL_SSL", kgo.DialTLSConfig(ca.TLS(nil)), byPlain("reader"))
	b.Start()
	first, second := visit(t, b.Addr), visit(t, b.Addr)
	first.expect("answered | answered", first.metadata(), second.metadata())

	visitors := make([]visitor, 50)
	for i := range visitors {
		visitors[i] = visit(t, secure.Addr)
	}
	for _, v := range visitors {
		v.expect("closed", v.raw(nil))
	}
	first.expect("answered | answered", first.metadata(), second.metadata())
	awaitLogged(t, b, "limit=connection.authentication.timeout.ms")
	harness.Eventually(t, "a client logs in", func() error { return secure.Client().Ping(harness.Context(t)) })
}
