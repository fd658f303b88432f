package store

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// issued is a server's certificate and key, and the certificate of an authority of its own, in PEM.
type issued struct{ authority, certificate, key []byte }

func issue(t testing.TB, ip string, lifetime time.Duration) issued {
	t.Helper()
	check := func(der []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	caKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	now := time.Now()
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{NotBefore: ca.NotBefore, NotAfter: now.Add(lifetime), IPAddresses: []net.IP{net.ParseIP(ip)}}
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return issued{
		encode("CERTIFICATE", check(x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey))),
		encode("CERTIFICATE", check(x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey))),
		encode("PRIVATE KEY", check(x509.MarshalPKCS8PrivateKey(key))),
	}
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func withTLS(t *testing.T, m *minioServer) {
	own, dir := issue(t, "127.0.0.1", time.Hour), filepath.Join(m.dir, ".minio", "certs")
	must(t, os.MkdirAll(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "public.crt"), own.certificate, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "private.key"), own.key, 0o600))
	m.caFile = save(t, own.authority)
}

func serveTLS(t *testing.T, own issued) string {
	pair, err := tls.X509KeyPair(own.certificate, own.key)
	must(t, err)
	server := httptest.NewUnstartedServer(newFakeStore(t))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func trustsOnlyItsAuthority(t *testing.T, cfg Config) {
	must(t, open(t, cfg).Probe(t.Context()))
	cfg.CAFile = ""
	wantComplaint(t, cfg, "is not trusted", "PEM file in remote.storage.tls.ca.file")
	cfg.CAFile = save(t, issue(t, "127.0.0.1", time.Hour).authority)
	wantComplaint(t, cfg, "no authority in "+cfg.CAFile, "change remote.storage.tls.ca.file")
}

func TestCertificateOfATrustedAuthorityIsStillChecked(t *testing.T) {
	for phrase, own := range map[string]issued{
		"is for another name": issue(t, "127.0.0.2", time.Hour),
		"has expired":         issue(t, "127.0.0.1", -time.Minute),
	} {
		for _, scheme := range serviceSchemes {
			cfg := serviceConfig(scheme, serveTLS(t, own))
			cfg.CAFile = save(t, own.authority)
			wantComplaint(t, cfg, "is not trusted", phrase)
		}
	}
}

func TestAuthorityFileIsReadHoweverItWasSaved(t *testing.T) {
	own := issue(t, "127.0.0.1", time.Hour)
	cfg, text := serviceConfig("s3", serveTLS(t, own)), string(own.authority)
	for name, saved := range map[string]string{
		"on Windows":       "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"indented":         "  " + strings.ReplaceAll(text, "\n", " \n\t"),
		"with no last end": strings.TrimSpace(text),
		"in a bundle":      "# Roots\n" + strings.TrimSpace(string(issue(t, "127.0.0.1", time.Hour).authority)) + text + string(own.key),
	} {
		cfg.CAFile = save(t, []byte(saved))
		if err := open(t, cfg).Probe(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnusableAuthorityFileIsRefused(t *testing.T) {
	own := issue(t, "127.0.0.1", time.Hour)
	der, _ := pem.Decode(own.authority)
	for _, c := range []struct{ path, phrase string }{
		{filepath.Join(t.TempDir(), "absent"), "no such file"},
		{t.TempDir(), "is a directory"},
		{save(t, nil), "holds no certificate"},
		{save(t, own.key), "holds no certificate"},
		{save(t, der.Bytes), "in PEM form"},
		{save(t, slices.Concat(own.authority, own.authority[:200], own.authority)), "damaged at certificate 2"},
		{save(t, make([]byte, maxAuthorityBytes+1)), "larger than 1 MiB"},
	} {
		_, err := Open(Config{URL: "s3://bucket", Endpoint: "https://127.0.0.1:1", CAFile: c.path})
		wantError(t, err, "remote.storage.tls.ca.file", c.path, c.phrase)
	}
}

// Line ends make no difference, and no file is taken that trusts nobody.
func FuzzAuthorities(f *testing.F) {
	f.Add(issue(f, "127.0.0.1", time.Hour).authority)
	f.Fuzz(func(t *testing.T, text []byte) {
		roots, err := parseAuthorities(text)
		other, _ := parseAuthorities(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
		if len(text) < maxAuthorityBytes/2 && !roots.Equal(other) || err == nil && roots.Equal(x509.NewCertPool()) {
			t.Fatalf("%q is misread", text)
		}
	})
}
