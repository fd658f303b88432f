package certs

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const pemBegin = "-----BEGIN "

var (
	errNoCertificate = errors.New("it has no certificate")

	// A properties file or a variable loses PEM's line ends, or spells them out, and
	// encoding/pem needs them. It also passes over a block that is cut short.
	pemBlock = regexp.MustCompile(`(?s)` + pemBegin + `([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
	pemSpace = regexp.MustCompile(`\s|\\[rn]`)
)

type block struct {
	kind string
	der  []byte
}

func isPEM(content []byte) bool { return bytes.Contains(content, []byte(pemBegin)) }

// parsePEM returns the certificates in text, and its private keys still encoded.
func parsePEM(text []byte) (certs []*x509.Certificate, keys []block, err error) {
	matches := pemBlock.FindAllSubmatch(text, -1)
	if len(matches) != bytes.Count(text, []byte(pemBegin)) {
		return nil, nil, errors.New("a PEM block has no END line")
	}
	for _, m := range matches {
		b := block{kind: string(m[1])}
		if bytes.Contains(m[2], []byte("DEK-Info:")) {
			return nil, nil, errors.New("its key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
		}
		if b.der, err = base64.StdEncoding.AppendDecode(nil, pemSpace.ReplaceAll(m[2], nil)); err != nil {
			return nil, nil, fmt.Errorf("its %s is not in base64", b.kind)
		}
		switch {
		case b.kind == "CERTIFICATE":
			cert, err := x509.ParseCertificate(b.der)
			if err != nil {
				return nil, nil, fmt.Errorf("certificate %d: %w", len(certs)+1, err)
			}
			certs = append(certs, cert)
		case strings.HasSuffix(b.kind, "PRIVATE KEY"):
			keys = append(keys, b)
		}
	}
	if len(certs) == 0 {
		return nil, nil, errNoCertificate
	}
	return certs, keys, nil
}

func pemTrust(text []byte) (*x509.CertPool, error) {
	certs, _, err := parsePEM(text)
	if err != nil {
		return nil, err
	}
	return poolOf(certs), nil
}

func pemIdentity(text []byte, password string) (*identity, error) {
	certs, keys, err := parsePEM(text)
	if err != nil {
		return nil, err
	}
	if len(keys) != 1 {
		return nil, fmt.Errorf("it has %d private keys, and needs one beside the certificates", len(keys))
	}
	key, err := keys[0].privateKey(password)
	if err != nil {
		return nil, err
	}
	return newIdentity(key, certs)
}

func (b block) privateKey(password string) (crypto.PrivateKey, error) {
	switch b.kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(b.der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(b.der)
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(b.der, password)
	default:
		return x509.ParsePKCS8PrivateKey(b.der)
	}
}
