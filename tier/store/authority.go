package store

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
)

// maxAuthorityBytes is several times a system's whole bundle.
const maxAuthorityBytes = 1 << 20

// trusting returns the TLS settings for [Config.CAFile], or nil for the system's.
func trusting(path string) (*tls.Config, error) {
	if path == "" {
		return nil, nil
	}
	roots, err := readAuthorities(path)
	if err != nil {
		return nil, fmt.Errorf("remote.storage.tls.ca.file cannot be used: name a PEM file with the certificate of the store's authority (%w)", err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxAuthorityBytes+1))
	if err != nil {
		return nil, err
	}
	roots, err := parseAuthorities(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return roots, nil
}

// parseAuthorities refuses a damaged certificate, which AppendCertsFromPEM would pass over.
func parseAuthorities(text []byte) (*x509.CertPool, error) {
	if len(text) > maxAuthorityBytes {
		return nil, errors.New("is larger than 1 MiB")
	}
	begin := []byte("-----BEGIN CERTIFICATE-----")
	// What precedes each certificate is of no account, be it a byte order mark or an indent.
	pieces := bytes.Split(text, begin)[1:]
	if len(pieces) == 0 {
		return nil, errors.New("holds no certificate in PEM form")
	}
	roots := x509.NewCertPool()
	for i, piece := range pieces {
		block, _ := pem.Decode(append(bytes.Clone(begin), unindent(piece)...))
		if block == nil {
			block = &pem.Block{}
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("is damaged at certificate %d", i+1)
		}
		roots.AddCert(certificate)
	}
	return roots, nil
}

func unindent(text []byte) (plain []byte) {
	for line := range bytes.Lines(text) {
		plain = append(append(plain, bytes.TrimSpace(line)...), '\n')
	}
	return plain
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// diagnoseCertificate says why the server's certificate was refused.
func (b *Bucket) diagnoseCertificate(err error, server string) string {
	_, otherName := errors.AsType[x509.HostnameError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	advice := "name its authority's PEM file in remote.storage.tls.ca.file, or change remote.storage.endpoint"
	switch {
	case otherName:
		advice = "it is for another name, so change remote.storage.endpoint or remote.storage.path.style"
	case invalid.Reason == x509.Expired:
		advice = "it or its authority's has expired or is not valid yet, so renew it or correct this machine's clock"
	case b.cfg.CAFile != "":
		advice = "no authority in " + b.cfg.CAFile + " signed it, so change remote.storage.tls.ca.file or remote.storage.endpoint"
	}
	return "the certificate of " + server + " is not trusted: " + advice
}
