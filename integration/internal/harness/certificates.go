package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

// StorePassword opens every PKCS#12 file that the harness writes.
const StorePassword = "store-password-of-a-test"

// Authority is a certificate authority that lasts for one test.
type Authority struct {
	CertFile  string // PEM
	StoreFile string // a PKCS#12 trust store

	t    T
	self tls.Certificate
}

// Identity is a key and its certificate, which is good for a client and for a server on
// 127.0.0.1 or localhost.
type Identity struct {
	tls.Certificate
	CertFile, KeyFile string // PEM
	PEMFile           string // both in one, as Kafka's PEM key store has them
	StoreFile         string // a PKCS#12 key store
}

// NewAuthority makes an authority that no other vouches for.
func NewAuthority(t T) *Authority {
	t.Helper()
	a := &Authority{t: t}
	a.self = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority " + rand.Text()[:6]},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	store, err := pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{a.self.Leaf}, StorePassword)
	must(t, "make a trust store", err)
	dir := t.TempDir()
	a.CertFile, a.StoreFile = a.write(dir, "ca.pem", certificatePEM(a.self)), a.write(dir, "trust.p12", store)
	return a
}

// Issue makes an identity whose principal is User:CN=name.
func (a *Authority) Issue(name string) *Identity {
	a.t.Helper()
	id := &Identity{Certificate: a.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: name},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})}
	der, err := x509.MarshalPKCS8PrivateKey(id.PrivateKey)
	must(a.t, "encode a key", err)
	store, err := pkcs12.Modern2023.Encode(id.PrivateKey, id.Leaf, []*x509.Certificate{a.self.Leaf}, StorePassword)
	must(a.t, "make a key store", err)

	dir, key, cert := a.t.TempDir(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), certificatePEM(id.Certificate)
	id.CertFile, id.KeyFile = a.write(dir, "cert.pem", cert), a.write(dir, "key.pem", key)
	id.PEMFile, id.StoreFile = a.write(dir, "both.pem", append(key, cert...)), a.write(dir, "keys.p12", store)
	return id
}

// Settings are the ssl.* keys, of Firn or Kafka, broker or client, that trust a and present
// id. That may be nil.
func (a *Authority) Settings(id *Identity) Settings {
	s := Settings{"ssl.truststore.type": "PEM", "ssl.truststore.location": a.CertFile}
	if id != nil {
		s["ssl.keystore.type"], s["ssl.keystore.location"] = "PEM", id.PEMFile
	}
	return s
}

// TLS is Settings for a client in Go.
func (a *Authority) TLS(id *Identity) *tls.Config {
	cfg := &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.RootCAs.AddCert(a.self.Leaf)
	if id != nil {
		// Left to itself, Go withholds a certificate that the server would refuse.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.Certificate, nil }
	}
	return cfg
}

// sign gives a new key the certificate. The first that an authority signs is its own.
func (a *Authority) sign(template *x509.Certificate) tls.Certificate {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(a.t, "make a key", err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 90)
	issuer := a.self
	if issuer.Leaf == nil {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(a.t, "sign a certificate", err)
	leaf, err := x509.ParseCertificate(der)
	must(a.t, "read a certificate", err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func (a *Authority) write(dir, name string, content []byte) string {
	a.t.Helper()
	path := filepath.Join(dir, name)
	must(a.t, "write "+name, os.WriteFile(path, content, 0o600))
	return path
}

func certificatePEM(c tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})
}
