package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

type issued struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue signs a certificate for localhost that may sign others. A nil issuer makes a root.
func issue(t testing.TB, issuer *issued, name string, life time.Duration) *issued {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(life),
	}
	if issuer == nil {
		issuer = &issued{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &issued{cert, key}
}

func (i *issued) certPEM() string { return encode("CERTIFICATE", i.cert.Raw) }

func (i *issued) keyPEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(i.key) // which fails only for an unknown kind of key
	return encode("PRIVATE KEY", der)
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func file(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "store")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// shake returns what the server knows after a handshake and a first byte each way.
func shake(server, client *tls.Config, host string) (tls.ConnectionState, error) {
	near, far := net.Pipe()
	defer near.Close()
	client.ServerName = host
	refused := make(chan error, 1)
	go func() {
		defer far.Close()
		_, err := tls.Client(far, client).Read(make([]byte, 1))
		refused <- err
	}()
	conn := tls.Server(near, server)
	_ = near.SetWriteDeadline(time.Now().Add(time.Minute)) // Both sides of a pipe may be writing.
	_, err := conn.Write([]byte{1})
	near.Close()
	return conn.ConnectionState(), errors.Join(err, <-refused)
}

// tool returns what runs a program in dir. Java's run only at full size.
func tool(t *testing.T, name, dir string) func(args ...string) string {
	t.Helper()
	if name != "openssl" && os.Getenv("FIRN_TEST_FULL") != "1" {
		t.Skip("runs only at full size: set FIRN_TEST_FULL=1")
	}
	if _, err := exec.LookPath(name); err != nil && os.Getenv("FIRN_TEST_NO_SKIP") != "1" {
		t.Skipf("needs %s: %v", name, err)
	}
	return func(args ...string) string {
		t.Helper()
		cmd := exec.Command(name, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
