package sasl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/firn/firn/broker/internal/auth/certs"
)

// TokenConfig says where an OAUTHBEARER client gets its tokens.
type TokenConfig struct {
	// URL is sasl.oauthbearer.token.endpoint.url: a provider that grants tokens for
	// client credentials, or a file that holds one, which is read for each login.
	URL string
	TLS certs.Config // for https

	ClientID, ClientSecret, Scope string
	URLEncode                     bool              // sasl.oauthbearer.header.urlencode
	Extensions                    map[string]string // sent to the broker with the token
}

var (
	wholeToken     = regexp.MustCompile(`^` + bearerToken + `$`)
	wholeExtension = regexp.MustCompile(`^` + extensionKey + `\x01` + extensionValue + `$`)
)

func (c TokenConfig) check() error {
	if c.URL == "" {
		return errors.New("sasl.oauthbearer.token.endpoint.url: OAUTHBEARER needs it; set it to the identity provider's token endpoint, or to file:///path of a token")
	}
	source, err := parseEndpoint(c.URL)
	if err != nil {
		return fmt.Errorf("sasl.oauthbearer.token.endpoint.url: %w", err)
	}
	if !source.isFile() && (c.ClientID == "" || c.ClientSecret == "") {
		return errors.New("sasl.oauthbearer.token.endpoint.url: the provider needs sasl.oauthbearer.client.credentials.client.id and .client.secret, " +
			"or clientId and clientSecret in sasl.jaas.config")
	}
	for key, value := range c.Extensions {
		if key == "auth" || !wholeExtension.MatchString(key+bearerSeparator+value) {
			return errors.New(`sasl.jaas.config: the name after extension_ has only letters and is not "auth", and its value is ASCII text`)
		}
	}
	return nil
}

// TokenError is a client's failure to get a token, before any broker has seen it.
type TokenError struct {
	source endpoint
	err    error
}

func (e *TokenError) Error() string {
	return fmt.Sprintf("cannot get a token from %s: %v", e.source, e.err)
}
func (e *TokenError) Unwrap() error { return e.err }

// tokenSource reuses a provider's token for most of its life.
type tokenSource struct {
	cfg    TokenConfig
	source endpoint
	turn   chan struct{} // held while asking the provider, so that many logins make one call
	held   atomic.Pointer[grant]
}

type grant struct {
	token string
	stale time.Time
}

func newTokenSource(cfg TokenConfig) (*tokenSource, error) {
	source, err := openEndpoint(cfg.URL, cfg.TLS)
	return &tokenSource{cfg: cfg, source: source, turn: make(chan struct{}, 1)}, err
}

func (s *tokenSource) token(ctx context.Context) (string, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", &TokenError{s.source, ctx.Err()}
	}
	if held := s.held.Load(); held != nil && time.Now().Before(held.stale) {
		return held.token, nil
	}
	obtain := s.ask
	if s.source.isFile() {
		obtain = s.read
	}
	fresh, err := obtain(ctx)
	if err == nil && !wholeToken.MatchString(fresh.token) {
		err = errors.New("what it holds is not a bearer token, which is one word of letters, digits and dots")
	}
	if err != nil {
		return "", &TokenError{s.source, err}
	}
	s.held.Store(&fresh)
	return fresh.token, nil
}

// forget has the next login get another token, if the provider has not already
// replaced this one.
func (s *tokenSource) forget(token string) {
	if held := s.held.Load(); held != nil && held.token == token {
		s.held.CompareAndSwap(held, nil)
	}
}

func (s *tokenSource) read(ctx context.Context) (grant, error) {
	text, err := s.source.get(ctx)
	return grant{token: strings.TrimSpace(string(trimBOM(text)))}, err
}

// ask makes the client credentials grant of RFC 6749.
func (s *tokenSource) ask(ctx context.Context) (grant, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if s.cfg.Scope != "" {
		form.Set("scope", s.cfg.Scope)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.cfg.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return grant{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.cfg.URLEncode {
		req.SetBasicAuth(url.QueryEscape(s.cfg.ClientID), url.QueryEscape(s.cfg.ClientSecret))
	} else {
		req.SetBasicAuth(s.cfg.ClientID, s.cfg.ClientSecret)
	}

	asked := time.Now()
	body, err := s.source.send(req)
	var answer struct {
		Token string `json:"access_token"`
		Error string `json:"error"` // a code; its description might repeat what was sent
	}
	_ = json.Unmarshal(body, &answer) // what is not JSON has no token
	switch {
	case err != nil && answer.Error != "":
		return grant{}, fmt.Errorf("%w, with the error %s; check the client's id, secret and scope", err, quote(answer.Error))
	case err != nil:
		return grant{}, err
	case answer.Token == "":
		return grant{}, errors.New(`its answer has no "access_token"; is it the provider's token endpoint?`)
	}
	return grant{answer.Token, asked.Add(lifeLeft(answer.Token, asked) / 5 * 4)}, nil
}

// lifeLeft is zero for a token that does not say.
func lifeLeft(token string, now time.Time) time.Duration {
	var claims jwt.Claims
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil || claims.Expiry == nil {
		return 0
	}
	return claims.Expiry.Time().Sub(now)
}
