package security

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firn/firn/integration/internal/harness"
)

// A viewer asks a broker's HTTP listener over TLS, on a new connection each time.
type viewer struct {
	addr           string
	trusts         *harness.Authority
	name, password string
}

func (v viewer) try(t *testing.T, path string) (status int, header http.Header, body string, err error) {
	req, err := http.NewRequestWithContext(harness.Context(t), http.MethodGet, "https://"+v.addr+path, nil)
	harness.Check(t, err)
	if v.name != "" {
		req.SetBasicAuth(v.name, v.password)
	}
	resp, err := (&http.Transport{TLSClientConfig: v.trusts.TLS(nil), DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, nil, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, resp.Header, string(text), err
}

func (v viewer) get(t *testing.T, path string, status int) string {
	t.Helper()
	got, header, body, err := v.try(t, path)
	harness.Check(t, err)
	if challenged := header.Get("WWW-Authenticate") != ""; got != status || challenged != (status == http.StatusUnauthorized) {
		t.Errorf("%s as %q: got %d with %v, want %d", path, v.name, got, header, status)
	}
	return body
}

func TestTheHTTPListenerOfASecuredBroker(t *testing.T) {
	t.Parallel()
	ca, renewed := harness.NewAuthority(t), harness.NewAuthority(t)
	id, own := ca.Issue("broker"), ca.Issue("console")
	b := harness.NewBroker(t, ca.Settings(id), harness.Settings{
		"sasl.enabled.mechanisms": "SCRAM-SHA-256", "sasl.scram.initial.username": "admin", "sasl.scram.initial.password": "first",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin",
		"http.tls.enable": "true", "listener.name.http.ssl.keystore.location": own.PEMFile, "http.username": "viewer", "http.password": "só: secret",
		"http.pprof.enable": "true", "connection.failed.authentication.delay.ms": "1", "offsets.topic.num.partitions": "1",
	})
	b.Secure("SASL_SSL")
	stranger := b.Listen("SSL", kgo.DialTLSConfig(ca.TLS(nil)))
	b.Use(kgo.DialTLSConfig(ca.TLS(nil)), kgo.SASL(scram.Auth{User: "admin", Pass: "first"}.AsSha256Mechanism()))
	b.Start()
	nobody, known := viewer{b.HTTPAddr, ca, "", ""}, viewer{b.HTTPAddr, ca, "viewer", "só: secret"}

	t.Run("only the probes are open", func(t *testing.T) {
		nobody.get(t, "/healthz", http.StatusOK)
		nobody.get(t, "/readyz", http.StatusOK)
		for _, path := range []string{"/", "/api/v1/cluster", "/console.css", "/metrics", "/debug/pprof/"} {
			for _, wrong := range []viewer{nobody, {b.HTTPAddr, ca, "admin", known.password}, {b.HTTPAddr, ca, known.name, "só"}} {
				wrong.get(t, path, http.StatusUnauthorized)
			}
			known.get(t, path, http.StatusOK)
		}
		nobody.get(t, "/healthz/metrics", http.StatusUnauthorized)
		if status, _ := b.Get("/healthz"); status != http.StatusBadRequest || strings.Contains(b.Log(), "handshake") {
			t.Errorf("plain HTTP gets %d, and the log has:\n%s", status, b.Log())
		}
	})

	t.Run("the console shows groups though the broker has no login", func(t *testing.T) {
		b.CreateTopic("orders", 1)
		var offsets kadm.Offsets
		offsets.AddOffset("orders", 0, 0, -1)
		harness.Check(t, b.Admin().CommitAllOffsets(harness.Context(t), "billing", offsets))
		harness.Eventually(t, "the group is shown", func() error {
			if page := known.get(t, "/api/v1/groups", http.StatusOK); !strings.Contains(page, `"billing"`) || !strings.Contains(page, `"orders"`) {
				return fmt.Errorf("it has %s", page)
			}
			return nil
		})
	})

	t.Run("the metrics count logins and denials", func(t *testing.T) {
		guess := kgo.SASL(scram.Auth{User: "admin", Pass: "wrong"}.AsSha256Mechanism())
		if harness.NewEndpoint(t, b.Addr, 1).Client(kgo.DialTLSConfig(ca.TLS(nil)), guess).Ping(harness.Context(t)) == nil {
			t.Error("a wrong password logs in")
		}
		if _, err := stranger.Admin().DeleteTopic(harness.Context(t), "orders"); err == nil {
			t.Error("a stranger deletes a topic")
		}
		page := known.get(t, "/metrics", http.StatusOK)
		for _, series := range []string{
			`logins_total{listener="SASL_SSL",mechanism="SCRAM-SHA-256",result="succeeded"} [1-9]`,
			`logins_total{listener="SASL_SSL",mechanism="SCRAM-SHA-256",result="failed"} [1-9]`,
			`logins_total{listener="SSL",mechanism="SSL",result="failed"} 0$`,
			`acl_denials_total{resource="topic"} [1-9]`, `acl_denials_total{resource="group"} 0$`,
			`quota_throttles_total{quota="producer_byte_rate"} 0$`, `http_logins_failed_total 10$`,
		} {
			harness.ExpectMatches(t, page, `(?m)^firn_`+series, 1)
		}
		if want := fmt.Sprintf(`firn_certificate_expiry_timestamp_seconds{listener="SSL"} %g`, float64(id.Leaf.NotAfter.Unix())); !strings.Contains(page, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	})

	t.Run("it follows its key store", func(t *testing.T) {
		awaitStale := func(v viewer, stale int) {
			harness.Eventually(t, "the file is read", func() error {
				_, _, page, err := v.try(t, "/metrics")
				if want := fmt.Sprintf(`firn_certificate_stale{listener="http"} %d`, stale); err == nil && !strings.Contains(page, want) {
					return fmt.Errorf("the metrics lack %s", want)
				}
				return err
			})
		}
		harness.Check(t, os.WriteFile(own.PEMFile, []byte("half written"), 0o600))
		awaitStale(known, 1)
		harness.Check(t, os.Rename(renewed.Issue("console").PEMFile, own.PEMFile))
		known.trusts = renewed
		awaitStale(known, 0)
	})
}
