package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/auth"
)

// lookInterval is the least time between two readings of the files.
const lookInterval = time.Second

// A Source gives each new connection the key and the trust that its files hold by then. It
// is safe for concurrent use, and has no goroutine.
type Source struct {
	base    *tls.Config
	anyHost bool
	rules   rules
	current atomic.Pointer[generation]

	// looking guards the rest. Nobody waits for it, so a slow disk holds up one handshake.
	looking sync.Mutex
	looked  time.Time
	key     watched[identity]
	trust   watched[x509.CertPool]
}

// A generation is what the files held at one time.
type generation struct {
	tls   *tls.Config
	stats Stats
}

// Stats is the state of a Source's files.
type Stats struct {
	// Expires is when the first certificate of the key's chain does. It is zero without a key.
	Expires time.Time
	// Stale is set while a file holds something that cannot be used.
	Stale bool
}

// OpenServer reads the files of a side that accepts connections. A nil logger discards
// what it has to say of them later.
func OpenServer(cfg Config, logger *slog.Logger) (*Source, error) {
	s, err := OpenClient(cfg, logger)
	switch {
	case err != nil:
		return nil, err
	case s.key.value == nil:
		return nil, errors.New("TLS needs a private key and a certificate; set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	case s.base.ClientAuth != tls.NoClientCert && s.trust.value == nil:
		// The system's authorities would vouch for anyone who owns a domain.
		return nil, fmt.Errorf("ssl.client.auth is %s, and no authority is trusted; set ssl.truststore.location or ssl.truststore.certificates", cfg.ClientAuth)
	}
	return s, nil
}

// OpenClient is OpenServer for a side that makes connections, and so needs no key.
func OpenClient(cfg Config, logger *slog.Logger) (s *Source, err error) {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	s = &Source{anyHost: cfg.AnyHost, looked: time.Now()}
	if s.base, err = cfg.base(); err != nil {
		return nil, err
	}
	if s.rules, err = parseRules(cfg.MappingRules); err != nil {
		return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
	}
	if s.key, err = cfg.openKey(logger); err != nil {
		return nil, err
	}
	if s.trust, err = cfg.openTrust(logger); err != nil {
		return nil, err
	}
	s.publish()
	return s, nil
}

func (s *Source) publish() {
	g := &generation{tls: s.base.Clone(), stats: Stats{Stale: s.key.fault != "" || s.trust.fault != ""}}
	if id := s.key.value; id != nil {
		g.tls.Certificates, g.stats.Expires = []tls.Certificate{id.Certificate}, id.expires
	}
	g.tls.RootCAs, g.tls.ClientCAs = s.trust.value, s.trust.value
	s.current.Store(g)
}

// look reloads the key and the trust each by itself, so that a bad key store does not keep
// a removed authority in force.
func (s *Source) look() *generation {
	if s.looking.TryLock() {
		defer s.looking.Unlock()
		if time.Since(s.looked) >= lookInterval {
			s.key.reload()
			s.trust.reload()
			s.publish()
			s.looked = time.Now()
		}
	}
	return s.current.Load()
}

// Server returns a configuration for any number of connections, which follows the files.
func (s *Source) Server() *tls.Config {
	outer := s.base.Clone()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.look().tls, nil }
	return outer
}

// Client returns a configuration with what the files hold now. The caller sets ServerName.
func (s *Source) Client() *tls.Config {
	cfg := s.look().tls.Clone()
	if s.anyHost {
		// Go has no switch for the host alone.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: cfg.RootCAs, Intermediates: poolOf(state.PeerCertificates[1:])}
			_, err := state.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return cfg
}

// Principal returns who the client of a finished handshake is.
func (s *Source) Principal(state tls.ConnectionState) (auth.Principal, error) {
	if len(state.VerifiedChains) == 0 {
		return auth.Anonymous, nil
	}
	return s.name(state.VerifiedChains[0][0])
}

// Self returns who a server with the same rules takes this side for, if it asks.
func (s *Source) Self() (auth.Principal, error) {
	own := s.look().tls.Certificates
	if len(own) == 0 {
		return auth.Anonymous, nil
	}
	return s.name(own[0].Leaf)
}

func (s *Source) name(cert *x509.Certificate) (auth.Principal, error) {
	subject, err := distinguishedName(cert.RawSubject)
	if err != nil {
		return "", err
	}
	name, ok := s.rules.apply(subject)
	if !ok {
		return "", fmt.Errorf("no rule of ssl.principal.mapping.rules applies to %q", subject)
	}
	return auth.User(name), nil
}

// Stats returns the state of the files.
func (s *Source) Stats() Stats { return s.look().stats }
