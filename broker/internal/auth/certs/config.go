// Package certs turns Kafka's ssl.* settings into TLS configurations that follow their
// files, and clients' certificates into principals.
package certs

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config is one side of a TLS connection. The zero value is a client that trusts the
// system's authorities.
type Config struct {
	// KeyStore holds a private key and its certificates. Key and CertificateChain, which
	// are PEM text, stand in for it. KeyPassword opens an encrypted PEM key.
	KeyStore              Store
	Key, CertificateChain string
	KeyPassword           string

	// TrustStore holds the authorities that may vouch for the other side.
	// TrustCertificates, which is PEM text, stands in for it.
	TrustStore        Store
	TrustCertificates string

	// Protocols and CipherSuites have Java's names. Empty is all that are sound.
	Protocols, CipherSuites []string

	// ClientAuth and MappingRules, which is ssl.principal.mapping.rules, are for a server.
	ClientAuth   ClientAuth
	MappingRules string

	// AnyHost has a client take a trusted certificate whichever host it names, as an empty
	// ssl.endpoint.identification.algorithm does.
	AnyHost bool
}

// A Store is a file in PEM or PKCS#12. Its content tells which.
type Store struct {
	Location, Password string
}

// ClientAuth is a value of ssl.client.auth. The zero value is None.
type ClientAuth string

// What a server asks of its clients' certificates.
const (
	None      ClientAuth = "none"
	Requested ClientAuth = "requested"
	Required  ClientAuth = "required"
)

var clientAuths = map[ClientAuth]tls.ClientAuthType{
	"": tls.NoClientCert, None: tls.NoClientCert, Requested: tls.VerifyClientCertIfGiven, Required: tls.RequireAndVerifyClientCert,
}

// String keeps the secrets out of whatever prints a Config.
func (c Config) String() string {
	return fmt.Sprintf("TLS with key store %q and trust store %q", c.KeyStore.Location, c.TrustStore.Location)
}

// base returns what does not depend on the files.
//
// No session is ever resumed. Kafka's connections are few and long, and a ticket would
// carry a client past the removal of its authority.
func (c Config) base() (*tls.Config, error) {
	clientAuth, ok := clientAuths[c.ClientAuth]
	if !ok {
		return nil, fmt.Errorf("ssl.client.auth is %q; write none, requested or required", c.ClientAuth)
	}
	base := &tls.Config{ClientAuth: clientAuth, SessionTicketsDisabled: true}
	versions, err := c.versions()
	if err != nil {
		return nil, err
	}
	if len(c.CipherSuites) > 0 {
		if base.CipherSuites, versions, err = c.suites(versions); err != nil {
			return nil, err
		}
	}
	base.MinVersion, base.MaxVersion = slices.Min(versions), slices.Max(versions)
	return base, nil
}

// versions passes over those before 1.2, which Java too has turned off.
func (c Config) versions() (versions []uint16, err error) {
	if len(c.Protocols) == 0 {
		return []uint16{tls.VersionTLS12, tls.VersionTLS13}, nil
	}
	for _, name := range c.Protocols {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "tlsv1.2":
			versions = append(versions, tls.VersionTLS12)
		case "tlsv1.3":
			versions = append(versions, tls.VersionTLS13)
		case "tlsv1", "tlsv1.1":
		default:
			return nil, fmt.Errorf("ssl.enabled.protocols names %q; write TLSv1.2, TLSv1.3 or both", name)
		}
	}
	if len(versions) == 0 {
		return nil, fmt.Errorf("ssl.enabled.protocols names only obsolete versions, %s; write TLSv1.2, TLSv1.3 or both", strings.Join(c.Protocols, " and "))
	}
	return versions, nil
}

// suites returns the suites that are named, and those of the versions that have one. Go
// does not let TLS 1.3's be chosen among, so any of them turns on all three.
func (c Config) suites(versions []uint16) (ids, usable []uint16, err error) {
	known := map[string]*tls.CipherSuite{}
	for _, suite := range tls.CipherSuites() {
		known[suite.Name] = suite
	}
	for _, name := range c.CipherSuites {
		suite, ok := known[strings.ToUpper(strings.TrimSpace(name))]
		if !ok {
			return nil, nil, fmt.Errorf("ssl.cipher.suites names %q, which is unknown or unsound; choose among %s",
				name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		ids = append(ids, suite.ID)
		for _, version := range suite.SupportedVersions {
			if slices.Contains(versions, version) {
				usable = append(usable, version)
			}
		}
	}
	if len(usable) == 0 {
		return nil, nil, fmt.Errorf("ssl.cipher.suites names no suite of %s; add one, or change ssl.enabled.protocols", tls.VersionName(versions[0]))
	}
	return ids, usable, nil
}
