package cluster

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
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// certificate is one in PEM files, with its key.
type certificate struct {
	certFile, keyFile string
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
}

// issueCertificate makes one for 127.0.0.1 that is valid for that much longer.
// With no issuer, it is an authority's.
func issueCertificate(t *testing.T, issuer *certificate, name string, validFor time.Duration) *certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	dir := t.TempDir()
	c := &certificate{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem"), key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(validFor),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = c
	}
	signed, err := x509.CreateCertificate(rand.Reader, c.cert, issuer.cert, key.Public(), issuer.key)
	harness.Check(t, err)
	private, err := x509.MarshalECPrivateKey(key)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	harness.Check(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), 0o600))
	c.cert, err = x509.ParseCertificate(signed)
	harness.Check(t, err)
	return c
}

func (c *certificate) settings() harness.Settings {
	return harness.Settings{"etcd.tls.cert.file": c.certFile, "etcd.tls.key.file": c.keyFile}
}

const etcdPassword = "correct horse #battery"

// guardedEtcd asks for a client certificate and a user. Its tokens last two
// seconds. The user "firn" may read and write under /firn/, and "reader" only read.
type guardedEtcd struct {
	*harness.Etcd
	authority *certificate
	root      *clientv3.Client
	access    harness.Settings // with which a broker gets in
}

func startGuardedEtcd(t *testing.T) guardedEtcd {
	authority := issueCertificate(t, nil, "authority", time.Hour)
	server, root := issueCertificate(t, authority, "etcd", time.Hour), issueCertificate(t, authority, "root", time.Hour)
	e := guardedEtcd{authority: authority, Etcd: harness.NewEtcd(t, 1,
		"--cert-file", server.certFile, "--key-file", server.keyFile, "--client-cert-auth", "--trusted-ca-file", authority.certFile,
		"--auth-token", "jwt,sign-method=ES256,ttl=2s,priv-key="+server.keyFile, "--bcrypt-cost", "4")}
	e.TLS = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{root.cert.Raw}, PrivateKey: root.key}}}
	e.TLS.RootCAs.AddCert(authority.cert)
	e.Start(t)
	e.root = e.Client(t)
	for user, permission := range map[string]clientv3.PermissionType{
		"root": clientv3.PermissionType(clientv3.PermReadWrite), "firn": clientv3.PermissionType(clientv3.PermReadWrite),
		"reader": clientv3.PermissionType(clientv3.PermRead),
	} {
		e.addUser(t, user, permission)
	}
	_, err := e.root.AuthEnable(harness.Context(t))
	harness.Check(t, err)
	e.access = issueCertificate(t, authority, "broker", time.Hour).settings().With(harness.Settings{
		"etcd.prefix": "/firn", "etcd.tls.ca.file": authority.certFile, "etcd.username": "firn", "etcd.password": etcdPassword,
	})
	return e
}

// addUser gives the user a role of the same name.
func (e guardedEtcd) addUser(t *testing.T, user string, permission clientv3.PermissionType) {
	ctx := harness.Context(t)
	_, err := e.root.UserAdd(ctx, user, etcdPassword)
	harness.Check(t, err)
	_, err = e.root.RoleAdd(ctx, user)
	harness.Check(t, err)
	_, err = e.root.RoleGrantPermission(ctx, user, "/firn/", clientv3.GetPrefixRangeEnd("/firn/"), permission)
	harness.Check(t, err)
	_, err = e.root.UserGrantRole(ctx, user, user)
	harness.Check(t, err)
}
