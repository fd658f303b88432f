package config

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"slices"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inSecretsDir moves the test to a directory of key stores, each of which is its own
// trust store too. Their certificates are CN=broker's, for localhost.
func inSecretsDir(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	files := map[string][]byte{"java.jks": {0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2}}
	for name, spoil := range map[string]func(*x509.Certificate){
		"good":    func(*x509.Certificate) {},
		"other":   func(*x509.Certificate) {},
		"expired": func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) },
		"server":  func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} },
	} {
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "broker"}, DNSNames: []string{"localhost"},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		}
		spoil(template)
		der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
		files[name+".key"] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
		files[name+".crt"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		files[name+".pem"] = slices.Concat(files[name+".key"], files[name+".crt"])
		files[name+".p12"] = must(pkcs12.Modern2023.Encode(key, must(x509.ParseCertificate(der)), nil, "hunter2"))
	}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
