package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Provider is an OAuth identity provider on loopback.
type Provider struct {
	TokenURL string // grants what Grant has left with it, for client credentials

	t      T
	url    string
	signer jose.Signer
	grants sync.Map // tokens, by "id:secret"
}

// StartProvider starts one with a new key. All providers give their keys the same id.
func StartProvider(t T) *Provider {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, "make a key", err)
	key, p := jose.JSONWebKey{Key: private, KeyID: "first", Use: "sig"}, &Provider{t: t}
	p.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	must(t, "make a signer", err)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	})
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if token, ok := p.grants.Load(id + ":" + secret); ok {
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer"}`, token)
		} else {
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.url, p.TokenURL = server.URL, server.URL+"/token"
	return p
}

// Settings are those of a broker, Firn or Kafka, that trusts p.
func (p *Provider) Settings() Settings {
	return Settings{
		"sasl.oauthbearer.jwks.endpoint.url": p.url + "/keys",
		"sasl.oauthbearer.expected.issuer":   p.url,
		"sasl.oauthbearer.expected.audience": "firn",
	}
}

// Claims returns those of a token that such a broker accepts for an hour.
func (p *Provider) Claims(user string) jwt.Claims {
	return jwt.Claims{
		Subject: user, Issuer: p.url, Audience: jwt.Audience{"firn"},
		IssuedAt: jwt.NewNumericDate(time.Now().Add(-time.Hour)), Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}
}

// Sign makes a token.
func (p *Provider) Sign(claims jwt.Claims) string {
	p.t.Helper()
	token, err := jwt.Signed(p.signer).Claims(claims).Serialize()
	must(p.t, "sign a token", err)
	return token
}

// Grant has TokenURL give a token to a client.
func (p *Provider) Grant(id, secret, token string) { p.grants.Store(id+":"+secret, token) }

// JAAS returns a value of sasl.jaas.config, with Kafka's login module for a mechanism.
func JAAS(mechanism, options string) string {
	module := "scram.Scram"
	switch mechanism {
	case "PLAIN":
		module = "plain.Plain"
	case "OAUTHBEARER":
		module = "oauthbearer.OAuthBearer"
	}
	return "org.apache.kafka.common.security." + module + "LoginModule required " + options + ";"
}

// PasswordLogin returns a client's sasl.* properties for PLAIN or SCRAM.
func PasswordLogin(mechanism, user, password string) Settings {
	return Settings{"sasl.mechanism": mechanism, "sasl.jaas.config": JAAS(mechanism, `username="`+user+`" password="`+password+`"`)}
}

// File writes s as a properties file, in ASCII as Java wants it, and returns its path.
func (s Settings) File(t T) string {
	t.Helper()
	var text strings.Builder
	for _, r := range strings.Join(s.assignments(), "\n") {
		if r < 0x80 && r != '\\' {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\u%04x`, r)
		}
	}
	path := filepath.Join(t.TempDir(), "client.properties")
	must(t, "write properties", os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}
