package certs

import (
	"crypto/tls"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABadReplacementLeavesTheOldKeyInForceAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := issue(t, nil, "root", 24*time.Hour)
		first, second, expired := issue(t, root, "first", time.Hour), issue(t, root, "second", 2*time.Hour), issue(t, root, "expired", -time.Hour)
		path, log := file(t, first.keyPEM()+first.certPEM()), new(strings.Builder)
		s, err := OpenServer(Config{KeyStore: Store{Location: path}}, slog.New(slog.NewTextHandler(log, nil)))
		must(t, err)
		expect := func(what string, inForce *issued, stale bool, logged string) {
			t.Helper()
			for range 3 {
				time.Sleep(lookInterval)
				if stats := s.Stats(); !stats.Expires.Equal(inForce.cert.NotAfter) || stats.Stale != stale {
					t.Errorf("%s: %+v", what, stats)
				}
			}
			if strings.Count(log.String(), "\n") != min(len(logged), 1) || !strings.Contains(log.String(), logged) {
				t.Errorf("%s: the log has %q", what, log)
			}
			log.Reset()
		}
		expect("no change", first, false, "")
		whole := second.keyPEM() + second.certPEM()
		for logged, content := range map[string]string{
			"it is empty": "", "no END line": whole[:len(whole)-100], "belongs to the private key": second.keyPEM() + first.certPEM(),
			"is valid only from": expired.keyPEM() + expired.certPEM(),
		} {
			must(t, os.WriteFile(path, []byte(content), 0o600))
			expect(logged, first, true, logged)
		}
		must(t, os.Remove(path))
		expect("no file", first, true, "no such file")
		must(t, os.WriteFile(path, []byte(whole), 0o600))
		expect("a good one", second, false, "reloaded")
	})
}

func TestNoSessionOutlivesItsAuthority(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		synctest.Test(t, func(t *testing.T) {
			kept, removed := issue(t, nil, "kept", time.Hour), issue(t, nil, "removed", time.Hour)
			own, billing := issue(t, kept, "broker", time.Hour), issue(t, removed, "billing", time.Hour)
			trust := file(t, kept.certPEM()+removed.certPEM())
			s, err := OpenServer(Config{Key: own.keyPEM(), CertificateChain: own.certPEM(), TrustStore: Store{Location: trust}, ClientAuth: Required}, nil)
			must(t, err)
			c, err := OpenClient(Config{Key: billing.keyPEM(), CertificateChain: billing.certPEM(), TrustCertificates: kept.certPEM()}, nil)
			must(t, err)
			server, client := s.Server(), c.Client()
			client.SessionTicketsDisabled, client.ClientSessionCache, client.MaxVersion = false, tls.NewLRUClientSessionCache(1), version
			for range 2 {
				if state, err := shake(server, client, "localhost"); err != nil || state.DidResume {
					t.Fatalf("resumed is %v, and the error %v", state.DidResume, err)
				}
			}
			must(t, os.WriteFile(trust, []byte(kept.certPEM()), 0o600))
			time.Sleep(lookInterval)
			if _, err := shake(server, client, "localhost"); err == nil {
				t.Errorf("%s: a client of a removed authority got in", tls.VersionName(version))
			}
		})
	}
}

func TestAClientThatTakesAnyHostStillDemandsTrust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, stranger := newFamily(t), issue(t, nil, "stranger", time.Hour)
		s, err := OpenServer(Config{Key: f.leaf.keyPEM(), CertificateChain: f.leaf.certPEM() + f.middle.certPEM()}, nil)
		must(t, err)
		for _, c := range []struct {
			trusted     *issued
			anyHost, ok bool
		}{{f.root, false, false}, {f.root, true, true}, {stranger, true, false}} {
			client, err := OpenClient(Config{TrustCertificates: c.trusted.certPEM(), AnyHost: c.anyHost}, nil)
			must(t, err)
			if _, err := shake(s.Server(), client.Client(), "elsewhere.invalid"); (err == nil) != c.ok {
				t.Errorf("trusting %s, with AnyHost %v: %v", c.trusted.cert.Subject, c.anyHost, err)
			}
		}
	})
}

func TestCipherSuitesDecideTheVersion(t *testing.T) {
	root := issue(t, nil, "root", time.Hour)
	client, err := OpenClient(Config{TrustCertificates: root.certPEM()}, nil)
	must(t, err)
	s, err := OpenServer(Config{Key: root.keyPEM(), CertificateChain: root.certPEM(), CipherSuites: []string{"tls_ecdhe_ecdsa_with_aes_256_gcm_sha384 "}}, nil)
	must(t, err)
	if state, err := shake(s.Server(), client.Client(), "localhost"); err != nil || state.CipherSuite != tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 {
		t.Errorf("got %s: %v", tls.CipherSuiteName(state.CipherSuite), err)
	}
}
