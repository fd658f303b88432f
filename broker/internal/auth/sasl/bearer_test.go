package sasl

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

// issuer is an identity provider with one key.
type issuer struct {
	key       crypto.Signer
	id        string
	algorithm jose.SignatureAlgorithm
}

func newIssuer(t tester) issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	return issuer{key, rand.Text(), jose.ES256}
}

func (i issuer) public() jose.JSONWebKey { return jose.JSONWebKey{Key: i.key.Public(), KeyID: i.id} }

func jwks(t tester, keys ...jose.JSONWebKey) []byte {
	document, err := json.Marshal(jose.JSONWebKeySet{Keys: append([]jose.JSONWebKey{}, keys...)})
	check(t, err)
	return document
}

func fileURL(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "a file")
	check(t, os.WriteFile(path, content, 0o600))
	return "file://" + path
}

func oauthConfig(url string) OAuthConfig {
	return OAuthConfig{JWKSURL: url, Issuer: "https://login.example", Audiences: []string{"firn", "kafka"}, ClockSkew: 5 * time.Minute}
}

func (i issuer) server(t testing.TB, change func(*OAuthConfig)) *Server {
	cfg := oauthConfig(fileURL(t, jwks(t, i.public())))
	if change != nil {
		change(&cfg)
	}
	return serve(t, Config{Mechanisms: []string{OAuthBearer}, OAuth: cfg}, nil)
}

// changes are laid over the claims of a good token. Nil takes a claim out.
type changes map[string]any

func in(d time.Duration) int64 { return time.Now().Add(d).Unix() }

func payload(t tester, changed changes) []byte {
	all := changes{"sub": "billing", "iss": "https://login.example", "aud": "firn", "iat": in(0), "exp": in(time.Hour)}
	maps.Copy(all, changed)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(all)
	check(t, err)
	return text
}

func signed(t tester, algorithm jose.SignatureAlgorithm, key jose.JSONWebKey, payload []byte) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	check(t, err)
	signature, err := signer.Sign(payload)
	check(t, err)
	token, err := signature.CompactSerialize()
	check(t, err)
	return token
}

func (i issuer) token(t tester, changed changes) string {
	return signed(t, i.algorithm, jose.JSONWebKey{Key: i.key, KeyID: i.id}, payload(t, changed))
}

// refusalOf returns why a token is refused, or "", and checks the course of a refusal.
func refusalOf(t *testing.T, s *Server, token string) string {
	t.Helper()
	e := start(t, s, OAuthBearer)
	answer, done, err := e.Step(t.Context(), []byte("n,,\x01auth=Bearer "+token+"\x01\x01"))
	check(t, err)
	pending, refused := e.Refused()
	if done && !refused && len(answer) == 0 {
		return ""
	}
	_, _, err = e.Step(t.Context(), []byte{1})
	if want := `{"status":"invalid_token"}`; done || string(answer) != want || told(t, err) != want || pending.Error() != err.Error() {
		t.Fatalf("the challenge is %q, and the error %v", answer, err)
	}
	if strings.Contains(err.Error(), token) {
		t.Errorf("the log would have the token: %v", err)
	}
	return err.Error()
}

func expectRefusal(t *testing.T, name, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: the refusal is %q, want %q", name, got, want)
	}
}

func TestATokensClaimsAreChecked(t *testing.T) {
	i := newIssuer(t)
	s := i.server(t, nil)
	for name, c := range map[string]struct {
		changed changes
		want    string
	}{
		"good":                    {nil, ""},
		"one of two audiences":    {changes{"aud": []string{"mail", "kafka"}}, ""},
		"expired within the skew": {changes{"exp": in(-time.Minute)}, ""},
		"early within the skew":   {changes{"nbf": in(time.Minute)}, ""},
		"expired":                 {changes{"exp": in(-10 * time.Minute)}, "expired at"},
		"early":                   {changes{"nbf": in(time.Hour)}, "not valid before"},
		"eternal":                 {changes{"exp": nil}, "lacks"},
		"never issued":            {changes{"iat": nil}, "lacks"},
		"expiry in words":         {changes{"exp": "tomorrow"}, "wrong type"},
		"another issuer":          {changes{"iss": "https://login.example/"}, "expected.issuer"},
		"no issuer":               {changes{"iss": nil}, "expected.issuer"},
		"another audience":        {changes{"aud": "mail"}, "expected.audience"},
		"no audience":             {changes{"aud": nil}, "expected.audience"},
		"blank subject":           {changes{"sub": " "}, "names no user"},
		"subject in capitals":     {changes{"sub": nil, "SUB": "admin"}, "names no user"},
		"numeric subject":         {changes{"sub": 7}, "wrong type"},
	} {
		expectRefusal(t, name, refusalOf(t, s, i.token(t, c.changed)), c.want)
	}

	lax := i.server(t, func(c *OAuthConfig) { c.Issuer, c.Audiences, c.AnyIssuer, c.AnyAudience = "", nil, true, true })
	expectRefusal(t, "unverified", refusalOf(t, lax, i.token(t, changes{"iss": nil, "aud": "mail"})), "")
	both := i.server(t, func(c *OAuthConfig) { c.AnyIssuer, c.AnyAudience = true, true })
	expectRefusal(t, "expected and unverified", refusalOf(t, both, i.token(t, changes{"aud": "mail"})), "expected.audience")
}

func TestATokenNamesTheUserAndEndsTheSession(t *testing.T) {
	i := newIssuer(t)
	s := i.server(t, func(c *OAuthConfig) { c.SubjectClaim = "client_id" })
	future, past := in(time.Hour), in(-time.Minute)
	for exp, want := range map[int64]int64{future: future, past: past + 300} {
		token := i.token(t, changes{"client_id": "reader", "exp": exp})
		e, err := logIn(t, s, oauth.Auth{Zid: "reader", Token: token, Extensions: map[string]string{"tenant": "a b"}}.AsMechanism())
		if err != nil || e.User() != "reader" || e.Expiry().Unix() != want {
			t.Errorf("logged in as %q until %d, want %d: %v", e.User(), e.Expiry().Unix(), want, err)
		}
	}

	_, err := logIn(t, s, oauth.Auth{Zid: "admin", Token: i.token(t, changes{"client_id": "reader"})}.AsMechanism())
	if want := "Authentication failed: Client requested an authorization id (admin) that is different from the token's principal name (reader)"; told(t, err) != want {
		t.Errorf("a client that would act as another is told %q", told(t, err))
	}
}

func TestSubjectsThatDifferInSpacesAreDifferentUsers(t *testing.T) {
	for _, subject := range []string{" admin", "admin\n", "admin\u00a0", "\u3000admin"} {
		if user, _, err := oauthConfig("").accept(payload(t, changes{"sub": subject}), time.Now()); user != subject {
			t.Errorf("%q is the user %q: %v", subject, user, err)
		}
	}
}

func TestOnlyTheProvidersSignatureCounts(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	weakKey, err := rsa.GenerateKey(rand.Reader, 1024)
	check(t, err)
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	var (
		byRSA, weak, byEd    = issuer{rsaKey, "rsa", jose.RS256}, issuer{weakKey, "weak", jose.RS256}, issuer{edKey, "ed", jose.EdDSA}
		byEC, sealer, forger = newIssuer(t), newIssuer(t), newIssuer(t)
		secret               = jose.JSONWebKey{Key: []byte(strings.Repeat("s", 32)), KeyID: "shared"}
	)
	onlyRS256, forEncryption := byRSA.public(), sealer.public()
	onlyRS256.Algorithm, forEncryption.Use = "RS256", "enc"
	document := jwks(t, onlyRS256, weak.public(), byEd.public(), byEC.public(), forEncryption, secret)
	document = []byte("\ufeff" + strings.Replace(string(document), "[", "[{\"kty\":\"future\"},\r\n", 1))
	s := serve(t, Config{Mechanisms: []string{OAuthBearer}, OAuth: oauthConfig(fileURL(t, document))}, nil)

	encode := base64.RawURLEncoding.EncodeToString
	published, err := x509.MarshalPKIXPublicKey(rsaKey.Public())
	check(t, err)
	good := strings.Split(byEC.token(t, nil), ".")
	ownKey, err := json.Marshal(forger.public())
	check(t, err)
	for name, c := range map[string]struct{ token, want string }{
		"RSA":                  {byRSA.token(t, nil), ""},
		"Ed25519":              {byEd.token(t, nil), ""},
		"no key id":            {issuer{byEC.key, "", jose.ES256}.token(t, nil), ""},
		"unsigned":             {encode([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", `algorithm is "none"`},
		"public key as secret": {signed(t, jose.HS256, jose.JSONWebKey{Key: published, KeyID: "rsa"}, payload(t, nil)), `algorithm is "HS256"`},
		"published secret":     {signed(t, jose.HS256, secret, payload(t, nil)), `algorithm is "HS256"`},
		"another algorithm":    {issuer{rsaKey, "rsa", jose.PS256}.token(t, nil), "signature is wrong"},
		"another's key id":     {issuer{forger.key, byEC.id, jose.ES256}.token(t, nil), "signature is wrong"},
		"a key of its own":     {encode([]byte(`{"alg":"ES256","jwk":`+string(ownKey)+`}`)) + "." + good[1] + "." + good[2], "signature is wrong"},
		"changed claims":       {good[0] + "." + encode(payload(t, changes{"sub": "admin"})) + "." + good[2], "signature is wrong"},
		"no signature":         {good[0] + "." + good[1] + ".", "signature is wrong"},
		"unknown key":          {forger.token(t, nil), "not in the JWKS"},
		"short key":            {weak.token(t, nil), "not in the JWKS"},
		"key for encryption":   {sealer.token(t, nil), "not in the JWKS"},
		"opaque":               {"2YotnFZFEjr1", "not a signed JWT"},
	} {
		expectRefusal(t, name, refusalOf(t, s, c.token), c.want)
	}
}

func TestAMalformedBearerMessageFailsWithoutAChallenge(t *testing.T) {
	i := newIssuer(t)
	s, token := i.server(t, nil), i.token(t, nil)
	for message, good := range map[string]bool{
		"n,,\x01host=h\x01auth=bearer  TOKEN\x01port=1\x01\x01": true,
		"n,,\x01auth=Basic TOKEN\x01\x01":                       false,
		"n,,\x01oauth=Bearer TOKEN\x01\x01":                     false,
		"n,,\x01auth=Bearer TOKEN\x01":                          false,
		"y,,\x01auth=Bearer TOKEN\x01\x01":                      false,
		"\x01":                                                  false,
	} {
		_, done, err := start(t, s, OAuthBearer).Step(t.Context(), []byte(strings.Replace(message, "TOKEN", token, 1)))
		if done != good || !good && !strings.HasSuffix(told(t, err), "invalid credentials with SASL mechanism OAUTHBEARER") {
			t.Errorf("%q: done %t, error %v", message, done, err)
		}
	}
}

func FuzzClaims(f *testing.F) {
	f.Add(payload(f, nil))
	f.Add([]byte(`{"sub":"a","exp":1e300,"iat":-1,"aud":[1],"nbf":null}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		now := time.Now()
		if user, expiry, err := oauthConfig("").accept(payload, now); err == nil && (user == "" || !expiry.After(now)) {
			t.Fatalf("accepted %q until %v", user, expiry)
		}
	})
}
