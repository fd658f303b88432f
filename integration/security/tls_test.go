package security

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// visitTLS returns a visitor whose handshake is still to come.
func visitTLS(t *testing.T, addr string, config *tls.Config) visitor {
	config = config.Clone()
	config.ServerName = "localhost"
	return visitor{tls.Client(visit(t, addr), config), t}
}

func TestRecordsCrossEveryKindOfListenerOfOneBroker(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	b := harness.NewBroker(t, plainUsers("SASL_PLAINTEXT"), plainUsers("SASL_SSL"), ca.Settings(ca.Issue("broker")), harness.Settings{
		"listener.name.ssl.ssl.keystore.type": "PKCS12", "listener.name.ssl.ssl.keystore.location": ca.Issue("broker").StoreFile,
		"listener.name.ssl.ssl.keystore.password": harness.StorePassword, "listener.name.ssl.ssl.enabled.protocols": "TLSv1.2",
	})
	secure := kgo.DialTLSConfig(ca.TLS(nil))
	overTLS := []*harness.Endpoint{b.Listen("SSL", secure), b.Listen("SASL_SSL", secure, byPlain("reader"))}
	inClear := b.Listen("SASL_PLAINTEXT", byPlain("reader"))
	b.Start()

	ledger := b.NewTopic("orders", 2, harness.SegmentPerBatch())
	for _, e := range append(overTLS, inClear) {
		ledger.Produce(t, e.Client(), harness.Load{Batches: 1, Records: 9, Size: 100 << 10})
		ledger.Produce(t, e.Client(), harness.Load{Batches: 2, Records: 3, Size: 10})
	}
	sent := func(path string) float64 { return b.Metric("firn_fetch_bytes_total", fmt.Sprintf("path=%q", path)) }
	for _, e := range overTLS {
		e.Verify(ledger)
	}
	if sent("sendfile") > 0 {
		t.Error("records went around TLS")
	}
	if inClear.Verify(ledger); sent("sendfile") == 0 {
		t.Error("SASL alone has cost a listener its sendfile")
	}
	b.MakeCold("orders")
	for _, e := range overTLS {
		e.Verify(ledger)
	}

	only13 := ca.TLS(nil)
	only13.MinVersion = tls.VersionTLS13
	v := visitTLS(t, overTLS[0].Addr, only13)
	v.expect("closed | ok", v.versions(), visitTLS(t, overTLS[1].Addr, only13).versions())

	// Either side's mistake is named.
	v.expect("closed", visit(t, overTLS[0].Addr).versions())
	awaitLogged(t, b, "a login failed", "listener=SSL", "does not look like a TLS handshake")
	v.expect("closed", visitTLS(t, inClear.Addr, ca.TLS(nil)).versions())
	awaitLogged(t, b, "the client speaks TLS, and this listener does not")
}

func TestACertificateNamesItsClient(t *testing.T) {
	t.Parallel()
	ca, stranger := harness.NewAuthority(t), harness.NewAuthority(t)
	b := harness.NewBroker(t, plainUsers("SASL_SSL"), ca.Settings(ca.Issue("broker")), harness.Settings{
		"ssl.client.auth": "requested", "listener.name.sasl_ssl.ssl.client.auth": "required",
		"ssl.principal.mapping.rules": "RULE:^CN=(.*)-team$/$1/L",
		"authorizer.class.name":       "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin",
	})
	b.Secure("SSL")
	both := b.Listen("SASL_SSL")
	b.Start()

	admin := ca.Issue("Admin-team")
	for name, c := range map[string]struct {
		client *kgo.Client
		want   error
	}{
		"a super user's":    {b.Client(kgo.DialTLSConfig(ca.TLS(admin))), nil},
		"another":           {b.Client(kgo.DialTLSConfig(ca.TLS(ca.Issue("billing-team")))), kerr.TopicAuthorizationFailed},
		"none":              {b.Client(kgo.DialTLSConfig(ca.TLS(nil))), kerr.TopicAuthorizationFailed},
		"one beside a user": {both.Client(kgo.DialTLSConfig(ca.TLS(admin)), byPlain("reader")), kerr.TopicAuthorizationFailed},
	} {
		if _, err := kadm.NewClient(c.client).CreateTopic(harness.Context(t), 1, 1, nil, "orders"); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	for why, v := range map[string]visitor{
		"unknown authority":                      visitTLS(t, b.Addr, ca.TLS(stranger.Issue("admin-team"))),
		"no rule of ssl.principal.mapping.rules": visitTLS(t, b.Addr, ca.TLS(ca.Issue("admin"))),
		"didn't provide a certificate":           visitTLS(t, both.Addr, ca.TLS(nil)),
	} {
		v.expect("closed", v.versions())
		awaitLogged(t, b, "a login failed", why)
	}
}

func TestKeysAndTrustAreReloadedWithoutARestart(t *testing.T) {
	t.Parallel()
	old, fresh := harness.NewAuthority(t), harness.NewAuthority(t)
	keys, trust := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "trust")
	put := func(to, from string, part int) {
		content, err := os.ReadFile(from)
		harness.Check(t, err)
		harness.Check(t, os.WriteFile(to+".new", content[:len(content)/part], 0o600))
		harness.Check(t, os.Rename(to+".new", to))
	}
	put(keys, old.Issue("broker").StoreFile, 1)
	put(trust, old.CertFile, 1)
	b := harness.NewBroker(t, harness.Settings{
		"ssl.keystore.location": keys, "ssl.keystore.password": harness.StorePassword,
		"ssl.truststore.location": trust, "ssl.truststore.type": "PEM", "ssl.client.auth": "required",
	})
	b.Secure("SSL")
	b.Start()
	await := func(what string, config *tls.Config, done func(outcome string) bool) {
		harness.Eventually(t, what, func() error {
			v := visitTLS(t, b.Addr, config)
			defer v.Close()
			if outcome := v.metadata(); !done(outcome) {
				return errors.New(outcome)
			}
			return nil
		})
	}
	veteran := old.TLS(old.Issue("billing"))
	veteran.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	open := visitTLS(t, b.Addr, veteran)
	open.expect("answered", open.metadata())

	// The trust changes while the key store is half written.
	const complaint = "a TLS file cannot be used"
	replacement := fresh.Issue("broker")
	put(keys, replacement.StoreFile, 2)
	put(trust, fresh.CertFile, 1)
	await("the old key serves a client of the new authority", old.TLS(fresh.Issue("billing")), func(outcome string) bool {
		return outcome == "answered" && strings.Contains(b.Log(), complaint)
	})
	open.expect("closed", visitTLS(t, b.Addr, veteran).metadata())

	put(keys, replacement.StoreFile, 1)
	await("the new key is in use", fresh.TLS(fresh.Issue("billing")), func(outcome string) bool { return outcome == "answered" })
	open.expect("answered", open.metadata())
	if n := strings.Count(b.Log(), complaint); n != 1 {
		t.Errorf("the half-written file was logged %d times", n)
	}
}
