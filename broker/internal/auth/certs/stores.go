package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

// An identity is a private key and the chain of its certificate.
type identity struct {
	tls.Certificate
	expires time.Time // the earliest of the chain
}

func (c Config) openKey(logger *slog.Logger) (w watched[identity], err error) {
	switch inline := c.Key != "" || c.CertificateChain != ""; {
	case inline && c.KeyStore.Location != "":
		return w, errors.New("both ssl.keystore.location and PEM text give a key; remove it, or ssl.keystore.key and ssl.keystore.certificate.chain")
	case inline:
		if w.value, err = pemIdentity([]byte(c.Key+"\n"+c.CertificateChain), c.KeyPassword); err != nil {
			return w, fmt.Errorf("ssl.keystore.key with ssl.keystore.certificate.chain: %w", err)
		}
	case c.KeyStore.Location != "":
		if w, err = watch("ssl.keystore.location", c.KeyStore.Location, c.parseKeyStore, logger); err != nil {
			return w, err
		}
	default:
		return w, nil
	}
	// At the start there is nothing better to keep, and other listeners may be of use.
	w.vet = (*identity).valid
	if err := w.value.valid(); err != nil {
		logger.Warn("the other side of a TLS connection will refuse this certificate", "error", err)
	}
	return w, nil
}

func (c Config) openTrust(logger *slog.Logger) (w watched[x509.CertPool], err error) {
	switch {
	case c.TrustCertificates != "" && c.TrustStore.Location != "":
		return w, errors.New("both ssl.truststore.location and ssl.truststore.certificates are set; remove one")
	case c.TrustCertificates != "":
		if w.value, err = pemTrust([]byte(c.TrustCertificates)); err != nil {
			return w, fmt.Errorf("ssl.truststore.certificates: %w", err)
		}
	case c.TrustStore.Location != "":
		return watch("ssl.truststore.location", c.TrustStore.Location, c.parseTrustStore, logger)
	}
	return w, nil
}

func (c Config) parseKeyStore(content []byte) (*identity, error) {
	if isPEM(content) {
		return pemIdentity(content, c.KeyPassword)
	}
	key, first, rest, err := pkcs12.DecodeChain(content, c.KeyStore.Password)
	if err != nil {
		return nil, explain(content, err, "ssl.keystore.password")
	}
	return newIdentity(key, slices.Insert(rest, 0, first))
}

func (c Config) parseTrustStore(content []byte) (*x509.CertPool, error) {
	if isPEM(content) {
		return pemTrust(content)
	}
	if cert, err := x509.ParseCertificate(content); err == nil {
		return poolOf([]*x509.Certificate{cert}), nil
	}
	trusted, err := pkcs12.DecodeTrustStore(content, c.TrustStore.Password)
	if err != nil {
		// One file often serves as both stores.
		key, first, rest, notKeyStore := pkcs12.DecodeChain(content, c.TrustStore.Password)
		if notKeyStore != nil {
			return nil, explain(content, err, "ssl.truststore.password")
		}
		return keyStoreTrust(key, slices.Insert(rest, 0, first))
	}
	if len(trusted) == 0 {
		return nil, errNoCertificate
	}
	return poolOf(trusted), nil
}

// keyStoreTrust leaves out the issuers of the key, as Java does: one may be a public
// authority. The library does not say which certificates are marked as trusted, so an issuer
// counts only if it is there twice: in the key's chain, and as an entry of its own.
func keyStoreTrust(key crypto.PrivateKey, certs []*x509.Certificate) (*x509.CertPool, error) {
	id, err := newIdentity(key, slices.Clone(certs))
	if err != nil {
		return nil, err
	}
	for _, issuer := range id.Certificate.Certificate[1:] {
		at := slices.IndexFunc(certs, func(c *x509.Certificate) bool { return bytes.Equal(c.Raw, issuer) })
		certs = slices.Delete(certs, at, at+1)
	}
	return poolOf(certs), nil
}

// explain says why content did not open as PKCS#12.
func explain(content []byte, err error, passwordKey string) error {
	const derSequence = 0x30
	switch {
	case len(content) == 0:
		return errors.New("it is empty")
	case bytes.HasPrefix(content, []byte{0xfe, 0xed, 0xfe, 0xed}), bytes.HasPrefix(content, []byte{0xce, 0xce, 0xce, 0xce}):
		return errors.New("it is in Java's own format, JKS or JCEKS; convert it with keytool -importkeystore -srckeystore OLD -destkeystore NEW -deststoretype PKCS12")
	case content[0] != derSequence:
		return errors.New("it is neither PEM nor PKCS#12")
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return fmt.Errorf("%s does not open it", passwordKey)
	}
	return fmt.Errorf("%w; write it again with keytool, or as PEM", err)
}

// newIdentity picks key's certificate and those above it. A store has them in any order,
// and may hold others.
func newIdentity(key crypto.PrivateKey, certs []*x509.Certificate) (*identity, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("a key of type %T cannot sign; use RSA, ECDSA or Ed25519", key)
	}
	at := slices.IndexFunc(certs, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if at < 0 {
		return nil, errors.New("it has no certificate that belongs to the private key")
	}
	id := &identity{Certificate: tls.Certificate{PrivateKey: key, Leaf: certs[at]}, expires: certs[at].NotAfter}
	for at >= 0 {
		cert := certs[at]
		id.Certificate.Certificate = append(id.Certificate.Certificate, cert.Raw)
		if cert.NotAfter.Before(id.expires) {
			id.expires = cert.NotAfter
		}
		certs = slices.DeleteFunc(certs, cert.Equal)
		at = slices.IndexFunc(certs, func(c *x509.Certificate) bool { return cert.CheckSignatureFrom(c) == nil })
	}
	return id, nil
}

func (id *identity) valid() error {
	if leaf, now := id.Leaf, time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return fmt.Errorf("the certificate of %q is valid only from %s to %s", leaf.Subject, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}
