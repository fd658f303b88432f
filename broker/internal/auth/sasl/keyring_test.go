package sasl

import (
	"context"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// shelf is a JWKS that takes a second to read.
type shelf struct {
	document atomic.Pointer[[]byte] // nil while it is down
	readings atomic.Int64
}

func (s *shelf) hold(t tester, keys ...jose.JSONWebKey) { s.document.Store(new(jwks(t, keys...))) }

func (s *shelf) read(ctx context.Context) ([]byte, error) {
	s.readings.Add(1)
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	if document := s.document.Load(); document != nil {
		return *document, nil
	}
	return nil, errors.New("down")
}

// withKeyring runs a test in virtual time, on a keyring that has read one key.
func withKeyring(t *testing.T, test func(t *testing.T, s *shelf, first issuer, has func(issuer) bool)) {
	synctest.Test(t, func(t *testing.T) {
		s, first := new(shelf), newIssuer(t)
		s.hold(t, first.public())
		k, err := openKeyring(t.Context(), s.read, time.Hour, slog.New(slog.DiscardHandler))
		check(t, err)
		defer k.close()
		test(t, s, first, func(i issuer) bool { return len(k.find(t.Context(), i.id)) == 1 })
	})
}

func TestANewKeyServesItsFirstLoginsWithOneReading(t *testing.T) {
	withKeyring(t, func(t *testing.T, s *shelf, first issuer, has func(issuer) bool) {
		second := newIssuer(t)
		s.hold(t, first.public(), second.public())
		var logins sync.WaitGroup
		for range 50 {
			logins.Go(func() {
				if !has(second) {
					t.Error("the new key was not found")
				}
			})
		}
		logins.Wait()
		time.Sleep(time.Minute)
		if n := s.readings.Load(); n != 2 {
			t.Errorf("the JWKS was read %d times, want twice", n)
		}
	})
}

func TestUnknownKeysCauseFewReadingsAndDelayNoGoodToken(t *testing.T) {
	withKeyring(t, func(t *testing.T, s *shelf, first issuer, has func(issuer) bool) {
		var strangers sync.WaitGroup
		for range 1000 { // in 100 seconds
			strangers.Go(func() { has(issuer{id: "unknown"}) })
			time.Sleep(100 * time.Millisecond)
			if began := time.Now(); !has(first) || time.Since(began) > 0 {
				t.Fatal("a known key was not found at once")
			}
		}
		strangers.Wait()
		if n := s.readings.Load(); n < 5 || n > 11 {
			t.Errorf("the JWKS was read %d times", n)
		}
	})
}

func TestAWithdrawnKeyGoesAtTheNextRefreshThatWorks(t *testing.T) {
	withKeyring(t, func(t *testing.T, s *shelf, first issuer, has func(issuer) bool) {
		for _, broken := range []*[]byte{nil, new([]byte("<html>"))} {
			s.document.Store(broken)
			time.Sleep(2 * time.Hour)
			if !has(first) {
				t.Error("the key went while the provider was down")
			}
		}
		s.hold(t)
		time.Sleep(2 * keyPause)
		if has(first) {
			t.Error("the key outlived its withdrawal")
		}
	})
}

func TestAStartSaysWhyItHasNoKeys(t *testing.T) {
	i := newIssuer(t)
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/keys": string(jwks(t, i.public())), "/none": `{"keys":[]}`, "/discovery": `{"jwks_uri":"/keys"}`,
		"/huge": strings.Repeat(" ", maxDocument+1), "/many": `{"keys":[` + strings.Repeat("{},", maxKeys) + `{}]}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) })
	}
	mux.Handle("/moved", http.RedirectHandler("/keys", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	provider := httptest.NewServer(mux)
	defer provider.Close()

	for url, want := range map[string]string{
		provider.URL + "/keys":      "",
		provider.URL + "/moved":     "",
		provider.URL + "/none":      "no public key",
		provider.URL + "/discovery": "not a JWKS",
		provider.URL + "/huge":      "larger than 1 MiB",
		provider.URL + "/many":      "more than 100 keys",
		provider.URL + "/loop":      "redirects more than",
		strings.Replace(provider.URL, "//", "//user:secret@", 1) + "/typo?key=secret": "/typo: it answered 404",
		"file://" + t.TempDir() + "/missing":                                          "no such file",
		"file://etc/keys.json":                                                        "file:///path",
		"/etc/keys.json":                                                              "file:///path",
		"http://user:secret@[":                                                        "must be a URL",
		"":                                                                            "needs it",
	} {
		got := startFault(t, oauthConfig(url))
		if expectRefusal(t, url, got, want); strings.Contains(got, "secret") {
			t.Errorf("the error has a secret: %s", got)
		}
	}

	err := OAuthConfig{JWKSURL: provider.URL}.Check()
	if err == nil || !strings.Contains(err.Error(), "expected.issuer") || !strings.Contains(err.Error(), "expected.audience") {
		t.Errorf("without an issuer or audience, the error is %v", err)
	}
}

func TestKeysComeByHTTPSOnlyFromATrustedProvider(t *testing.T) {
	keys := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(jwks(t, newIssuer(t).public())) })
	plain := httptest.NewServer(keys)
	defer plain.Close()
	mux := http.NewServeMux()
	mux.Handle("/keys", keys)
	mux.Handle("/clear", http.RedirectHandler(plain.URL, http.StatusFound))
	provider := httptest.NewUnstartedServer(mux)
	provider.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	provider.StartTLS()
	defer provider.Close()
	store := strings.TrimPrefix(fileURL(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})), "file://")

	for _, c := range []struct{ path, store, want string }{
		{"/keys", store, ""},
		{"/keys", "", "add the option ssl.truststore.location"},
		{"/keys", store + ".missing", "no such file"},
		{"/clear", store, "from https to http"},
	} {
		jaas, err := ParseJAAS(`m required ssl.truststore.location="` + c.store + `";`)
		check(t, err)
		cfg := oauthConfig(provider.URL + c.path)
		cfg.TLS = jaas.TLS()
		expectRefusal(t, c.path, startFault(t, cfg), c.want)
	}
}

func startFault(t *testing.T, cfg OAuthConfig) string {
	s, err := NewServer(t.Context(), Config{Mechanisms: []string{OAuthBearer}, OAuth: cfg}, nil, slog.Default())
	if err != nil {
		return err.Error()
	}
	s.Close()
	return ""
}

func FuzzKeys(f *testing.F) {
	f.Add(jwks(f, newIssuer(f).public()))
	f.Add([]byte(`{"keys":[{"kty":"oct","k":"AA"},{"kty":"RSA","n":"AQ","e":"AQAB"},{"kty":"OKP","crv":"Ed25519","x":""},null]}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		keys, _ := parseKeys(document)
		for _, key := range keys {
			if !key.IsPublic() {
				t.Fatalf("kept a %T", key.Key)
			}
		}
	})
}
