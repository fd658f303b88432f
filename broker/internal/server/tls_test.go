package server

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

// halting is a connection that rests in the middle of each write, and so of each record.
type halting struct {
	net.Conn
	rest time.Duration
}

func (h *halting) Write(p []byte) (int, error) {
	n, err := h.Conn.Write(p[:len(p)/2])
	if err != nil {
		return n, err
	}
	time.Sleep(h.rest)
	m, err := h.Conn.Write(p[n:])
	return n + m, err
}

// connectTLS returns a client that has shaken hands, and what lies below its TLS.
func (f *fixture) connectTLS() (*client, *halting) {
	f.t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().AddDate(1, 0, 0)}
	cert, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key) // A fault shows in guarded.
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	chain, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)

	c := f.connectTo(f.guarded(config.Listener{TLS: &certs.Config{
		Key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), CertificateChain: string(chain),
	}}))
	below := &halting{Conn: c.Conn}
	c.Conn = tls.Client(below, &tls.Config{RootCAs: roots, ServerName: "localhost"})
	return c.ping(), below
}

func askForBytes(id, size int32) []byte { return frame(id, &kmsg.HeartbeatRequest{Generation: size}) }

func TestTLSSendsManyRecordsInOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batches = 4
		c, _ := newFixture(t).connectTLS()
		before := c.calls.writes.Load()
		c.send(askForBytes(2, batches*protocol.MaxBuffered-1000))
		c.expect(2)
		synctest.Wait()
		if writes := c.calls.writes.Load() - before; writes != batches || c.served.tls.Buffered() != 0 {
			t.Errorf("it took %d writes, and has kept %d bytes", writes, c.served.tls.Buffered())
		}
	})
}

func TestAnAnswerOverTLSOutlastsAReaderThatRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		f := newFixture(t)
		c, _ := f.connectTLS()
		c.send(askForBytes(2, size))
		for range 8 {
			time.Sleep(3 * time.Second)
			if held := f.Stats().HeldBytes; held < size+batchBytes-allowance {
				t.Errorf("the unread answer counts for %d bytes", held)
			}
			if _, err := io.CopyN(io.Discard, c, size/9); err != nil {
				t.Fatal(err)
			}
		}
		rest := make([]byte, size-8*(size/9)+4+4+2+4) // size, correlation id, error code, length
		if _, err := io.ReadFull(c, rest); err != nil || !bytes.Equal(rest, make([]byte, len(rest))) {
			t.Fatalf("the rest is damaged: %v", err)
		}

		c.ping().send(askForBytes(3, size))
		time.Sleep(testNetwork.WriteTimeout + time.Second)
		f.expectRefusals(limit.WriteTimeout, 1)
		if stats := f.Stats(); stats.HeldBytes != 0 || stats.Connections != 0 {
			t.Errorf("%d connections hold %d bytes", stats.Connections, stats.HeldBytes)
		}
	})
}

func TestRequestsOverTLSOutlastTheReadersDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c, below := f.connectTLS()
		c.send(frame(2, &kmsg.ListOffsetsRequest{Version: 1})) // a poll, whose watcher is interrupted
		c.expect(2)
		below.rest = stallGrace + time.Second
		for _, size := range []int{10, 2 * headSize, 2 * maxSmall} {
			c.send(produceFrame(3, "ready", make([]byte, size)))
			c.expect(3)
		}

		below.rest = 0
		c.send(fetchFrame(4))
		time.Sleep(2 * hangUpDelay)
		below.Close()
		if synctest.Wait(); f.polling.Load() != 0 {
			t.Error("a poll goes on after its client has gone")
		}
	})
}

// TLS answers each request for new keys by itself, and those answers wait for the next response.
func TestNoBatchIsLentBeforeALogin(t *testing.T) {
	const sent = 16 << 10
	c := newTLSConn(nil, nil, helloBytes)
	c.wire.direct = false
	if _, err := c.wire.Write(make([]byte, sent)); err != nil || c.Buffered() > 2*sent {
		t.Errorf("%d bytes take %d, and the error is %v", sent, c.Buffered(), err)
	}
}
