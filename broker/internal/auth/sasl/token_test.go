package sasl

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// tokenEndpoint grants each of some tokens in turn to the client "billing".
func tokenEndpoint(t *testing.T, secret string, tokens ...string) (cfg TokenConfig, grants *atomic.Int64) {
	grants = new(atomic.Int64)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, given, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/token", http.StatusTemporaryRedirect)
		case r.URL.Path != "/token":
			fmt.Fprint(w, "<html>")
		case id != "billing" || given != secret || r.PostFormValue("grant_type") != "client_credentials" || r.PostFormValue("scope") != "read write":
			http.Error(w, `{"error":"invalid_client","error_description":"not `+given+`"}`, http.StatusUnauthorized)
		default:
			fmt.Fprintf(w, `{"access_token":%q}`, tokens[grants.Add(1)-1])
		}
	}))
	t.Cleanup(provider.Close)
	return TokenConfig{URL: provider.URL + "/token", ClientID: "billing", ClientSecret: secret, Scope: "read write"}, grants
}

func TestAGrantedTokenIsReusedUntilItIsOldOrRefused(t *testing.T) {
	i := newIssuer(t)
	s := i.server(t, nil)
	cfg, grants := tokenEndpoint(t, "a+secret", i.token(t, changes{"aud": "mail"}), i.token(t, changes{"exp": in(-time.Minute)}), i.token(t, nil))
	cfg.Extensions = map[string]string{"tenant": "one"}
	client := newClient(t, Login{Mechanism: OAuthBearer, Token: cfg})
	if _, err := logIn(t, s, client); told(t, err) != invalidToken {
		t.Fatalf("the first token: %v", err)
	}
	for _, want := range []int64{2, 3, 3} {
		if _, err := logIn(t, s, client); err != nil || grants.Load() != want {
			t.Fatalf("after %d grants, want %d: %v", grants.Load(), want, err)
		}
	}
}

func TestATokenFileIsReadForEachLogin(t *testing.T) {
	i := newIssuer(t)
	s, url := i.server(t, nil), fileURL(t, nil)
	client := newClient(t, Login{Mechanism: OAuthBearer, Token: TokenConfig{URL: url}})
	for user, form := range map[string]string{"admin": "%s", "billing": "%s\n", "reader": "\ufeff %s \r\n"} {
		check(t, os.WriteFile(strings.TrimPrefix(url, "file://"), fmt.Appendf(nil, form, i.token(t, changes{"sub": user})), 0o600))
		if e, err := logIn(t, s, client); err != nil || e.User() != user {
			t.Errorf("%q logged in as %q: %v", form, e.User(), err)
		}
	}
}

func TestAClientSaysWhyItHasNoToken(t *testing.T) {
	good, _ := tokenEndpoint(t, "a%2Bsecret", "first", "second")
	elsewhere := func(path string) string { return strings.Replace(good.URL, "/token", path, 1) }
	for name, c := range map[string]struct {
		change func(*TokenConfig)
		want   string
	}{
		"encoded":      {func(c *TokenConfig) { c.ClientSecret, c.URLEncode = "a+secret", true }, ""},
		"wrong secret": {func(c *TokenConfig) { c.ClientSecret = "wrong-secret" }, `401 Unauthorized, with the error "invalid_client"`},
		"a web page":   {func(c *TokenConfig) { c.URL = elsewhere("/") }, `no "access_token"`},
		"a redirect":   {func(c *TokenConfig) { c.URL = elsewhere("/moved") }, "answered 307"},
		"JSON on disk": {func(c *TokenConfig) { c.URL = fileURL(t, []byte(`{"access_token":"a-secret"}`)) }, "not a bearer token"},
	} {
		cfg := good
		c.change(&cfg)
		var got string
		if _, _, err := newClient(t, Login{Mechanism: OAuthBearer, Token: cfg}).Authenticate(t.Context(), ""); errors.As(err, new(*TokenError)) {
			got = err.Error()
		}
		if expectRefusal(t, name, got, c.want); strings.Contains(got, "-secret") {
			t.Errorf("%s: the error has a secret: %s", name, got)
		}
	}
}

func TestAnIncompleteLoginNamesTheSetting(t *testing.T) {
	for want, login := range map[string]Login{
		"use PLAIN":           {Mechanism: "GSSAPI"},
		"needs a username":    {Mechanism: ScramSHA512, User: "admin"},
		"token.endpoint.url":  {Mechanism: OAuthBearer},
		"credentials.client.": {Mechanism: OAuthBearer, Token: TokenConfig{URL: "https://login.example/token"}},
		"extension_":          {Mechanism: OAuthBearer, Token: TokenConfig{URL: "file:///token", Extensions: map[string]string{"a": "b\x01auth=c"}}},
	} {
		if _, err := NewClient(login); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
